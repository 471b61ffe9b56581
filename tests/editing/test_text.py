import json
import random

import pytest

from evalake.errors import InputError
from evalake.evaluations.editing.text import rewrite_json, rewrite_yaml
from evalake.evaluations.editing.values import with_value
from evalake.parsing.yaml import load_yaml

FILE = """\
# Support bot — é 😀
name:   support   # shown everywhere
dataset: cases.csv

variants:
    v1: { model: openai/a, params: {temperature: 1.50} }   # old
    v2:
        model: openai/b
        system: |
            Be brief.

graders:
- 'not: "007"'   # why
- type: contains
  expected: no
gate:
  minScore: 0.8  # agreed
empty:
"""


def changed(text, *changes):
    old = new = load_yaml(text, "e.yaml")
    for key, value in changes:
        new = with_value(new, tuple(key.split(".")), value)
    return rewrite_yaml(text, old, new, "e.yaml")


@pytest.mark.parametrize(
    ("key", "value", "before", "after"),
    [
        ("gate.min_score", 0.9, "0.8  #", "0.9  #"),
        ("gate.confirm", False, "# agreed\n", "# agreed\n  confirm: false\n"),
        ("variants.v1.model", "openai/c", "openai/a", "openai/c"),
        ("variants.v1.params.seed", 1, "1.50}", "1.50, seed: 1}"),
        ("variants.v1.model", None, "model: openai/a, ", ""),
        ("graders.0", None, "- 'not: \"007\"'   # why\n", ""),
        ("graders.1.type", None, "type: contains\n  ", ""),
        ("graders.2", "calls x", "expected: no\n", "expected: no\n- calls x\n"),
        ("variants.v2.system", "Hi", "|\n            Be brief.", "Hi"),
        ("name", "a\nb", "   support   # shown everywhere", " |- # shown everywhere\n  a\n  b"),
        ("empty", "12", "empty:", "empty: '12'"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_changed_value_is_rewritten(key, value, before, after, newline):
    result = changed(FILE.replace("\n", newline), (key, value))

    assert result == FILE.replace(before, after).replace("\n", newline)


def test_a_value_that_an_anchor_shares_is_never_changed_twice():
    text = "a: &base {model: x}\nb:\n  <<: *base\n"

    assert changed(text, ("b.model", "y")) == text + "  model: y\n"
    with pytest.raises(InputError, match="anchor"):
        changed(text, ("a.model", "y"))


TEXTS = ["", " a", "007", "1.50", "no", "null", "a: b", "# x", "{{q}}", "é😀", "a\nb", "a\n\n",
         "- x", "http://h/?a", "'\"", "\t", "\x85", "a \nb", "<<", "~", "1e3", ":a"]  # fmt: skip


def any_value(rng, depth=0):
    kind = rng.randrange(4 if depth < 3 else 2)
    if kind == 2:
        return [any_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        keys = rng.sample(["a", "b", "c d", "1", "e:f"], rng.randrange(4))
        return {key: any_value(rng, depth + 1) for key in keys}
    return rng.choice(TEXTS if kind else [0, -3, 0.5, True, None])


def mutated(rng, value):
    if isinstance(value, dict) and rng.random() < 0.9:
        kept = {k: mutated(rng, v) for k, v in value.items() if rng.random() < 0.8}
        return kept | ({"new": any_value(rng, 1)} if rng.random() < 0.3 else {})
    if isinstance(value, list) and rng.random() < 0.9:
        items = [mutated(rng, item) for item in value if rng.random() < 0.8]
        if rng.random() < 0.4:
            items.insert(rng.randint(0, len(items)), any_value(rng, 1))
        return items
    return any_value(rng, 1) if rng.random() < 0.3 else value


@pytest.mark.parametrize("seed", range(3))
def test_any_change_to_any_document_reads_back(seed):
    import yaml

    rng = random.Random(seed)
    for _ in range(60):
        made = {key: any_value(rng) for key in "xyz"}
        style = rng.choice([False, None, True])
        text = yaml.safe_dump(made, default_flow_style=style, indent=rng.choice([2, 4]))
        old = load_yaml(text, "e.yaml")
        new = {key: mutated(rng, value) for key, value in old.items()}
        assert load_yaml(rewrite_yaml(text, old, new, "e.yaml"), "e.yaml") == new
        text = json.dumps(old, indent=rng.choice([None, 2, "\t"]))
        assert json.loads(rewrite_json(text, old, new, "e.json", json.loads)) == new
