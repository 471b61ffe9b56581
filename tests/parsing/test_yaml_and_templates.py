import random

import pytest

from evalake.errors import InputError
from evalake.parsing.templates import MissingVariable, fill, fill_text, placeholders
from evalake.parsing.yaml import load_yaml, plain


def test_what_looks_like_a_number_or_a_date_stays_as_typed():
    loaded = load_yaml("[007, no, 1:30, 2024-01-05, 1_000, 1.50, 2, 0.5, true]", "f")

    assert plain(loaded, as_text=True) == [
        "007",
        "no",
        "1:30",
        "2024-01-05",
        "1_000",
        "1.50",
        2,
        0.5,
        True,
    ]
    assert plain(loaded)[5] == 1.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * 500, "levels deep"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "aliases",
        ),
        ("&a [*a]", "aliases"),
        ("a: !!python/object:os.system x", "constructor"),
    ],
    ids=["nesting", "doubling", "cycle", "code"],
)
def test_bombs_and_code_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        load_yaml(text, "f")


def test_data_is_never_read_as_a_template():
    message = "My mail says Dear {{first_name}} and {#42 ${HOME}"

    assert (
        fill_text("Q: {{ Message }}", {"message": message, "first_name": "Ann"}) == f"Q: {message}"
    )


def test_one_placeholder_keeps_its_type_and_dots_walk_into_values():
    fields = {"order": '{"items": [{"n": 2}]}', "Best Answer": "é"}

    assert fill(
        {"a": "{{order.items.0.n}}", "b": ["{{best_answer}}: {{order.items}}"]}, fields
    ) == {
        "a": 2,
        "b": ['é: [{"n": 2}]'],
    }
    with pytest.raises(MissingVariable):
        fill_text("{{order.total}}", fields)


def test_a_json_example_is_not_a_placeholder():
    assert placeholders('Reply like {{"a": {"b": 1}}} to {{input}}') == {"input"}


def test_any_text_comes_through_a_template_unchanged():
    chance = random.Random(0)
    for _ in range(2_000):
        value = "".join(
            chance.choices(["{{", "}}", "{", "a", "b", " ", ".", "\n", "\\1", "$"], k=8)
        )
        assert fill_text("<{{a}}|{{b}}>", {"a": value, "b": "x"}) == f"<{value}|x>"


def test_aliases_count_toward_the_limit_of_nesting():
    def chain(links):
        nested = (f"a{i + 1}: &a{i + 1} {'[' * 33}*a{i}, x{']' * 33}" for i in range(links))
        return "\n".join(["a0: &a0 x", *nested])

    assert len(load_yaml(chain(3), "a.yaml")) == 4
    with pytest.raises(InputError, match=r"line 5: .* more than 100 levels"):
        load_yaml(chain(40), "a.yaml")
