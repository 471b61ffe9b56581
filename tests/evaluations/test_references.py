"""Where an evaluation file reads its variables and the process's."""

import pytest

from tests.support.service import Service, openai_reply

CANARY = "canary-7f3a91"


@pytest.fixture
def echo():
    with Service(lambda request: openai_reply(request.prompt)) as service:
        yield service


def test_testpions_spelling_reads_the_environment_but_never_in_data(project, echo, monkeypatch):
    for name, value in {"BASE": echo.url, "SHOP": "Acme", "PIN": CANARY}.items():
        monkeypatch.setenv(name, value)
    project.write(
        "e.yaml",
        {
            "model": {"name": "openai/m", "baseUrl": "{{$env.BASE}}", "apiKey": "{{$secret.PIN}}"},
            "prompt": "{{ $env.SHOP }} ${SHOP} {{$secret.PIN}} {{message}}",
            "dataset": [{"message": "{{$env.SHOP}}"}],
            "vars": {"shop": "${SHOP}"},
            "evaluators": [
                {"type": "regex", "pattern": p} for p in ("^{{$env.SHOP}}", "^{{shop}}")
            ],
        },
    )

    assert project("run", "e.yaml").code == 0
    assert echo.requests[0].prompt == f"Acme ${{SHOP}} {CANARY} {{{{$env.SHOP}}}}"
    assert echo.requests[0].headers["authorization"] == f"Bearer {CANARY}"
    assert CANARY not in str([project.sql(f"from {view}") for view in ("trials", "variants")])


@pytest.mark.parametrize(
    ("model", "prompt", "message"),
    [
        ({}, "{{$env.NOT_SET}}", "the environment variable NOT_SET is not set"),
        ({"api_key": "{{kye}}"}, "hi", 'unknown variable "{{kye}}". Did you mean "key"?'),
    ],
)
def test_a_reference_to_nothing_is_refused_before_a_call(project, echo, model, prompt, message):
    variant = {"model": "openai/m", "base_url": echo.url, "prompt": prompt, **model}
    document = {"dataset": [{"input": "x"}], "variants": {"v": variant}, "vars": {"key": "k"}}
    project.write("e.yaml", document)

    output = project("run", "e.yaml")

    assert (output.code, echo.requests) == (2, [])
    assert message in output.err


def test_an_environment_chooses_the_model_its_address_and_the_dataset(project, echo):
    project.write("eu.jsonl", [{"input": "hi", "expected": "hi"}])
    model = {"model": "openai/{{llm}}", "base_url": "{{base}}", "api_key": "{{key}}"}
    project.write(
        "e.yaml",
        {
            "model": model | {"params": {"seed": 1}},
            "dataset": "{{region}}.jsonl",
            "environments": {
                "empty": None,
                "staging": {"llm": "small", "base": echo.url, "key": CANARY, "region": "eu"},
            },
        },
    )

    assert project("run", "e.yaml", "-e", "staging").code == 0
    (sent,) = echo.requests
    assert (sent.json["model"], sent.json["seed"]) == ("small", 1)
    assert sent.headers["authorization"] == f"Bearer {CANARY}"
    assert project.sql("select model from variants") == [{"model": "openai/small"}]


def test_a_key_that_the_users_function_reads_for_itself_is_masked(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "own-9b2c44e1")
    project.write("bot.py", "import os\ndef reply(m): raise OSError(os.environ['SHOP_API_KEY'])")
    document = {"dataset": [{"input": "x"}], "variants": {"v": {"python": "bot.py:reply"}}}
    project.write("e.yaml", document)

    project("run", "e.yaml")

    assert "[redacted SHOP_API_KEY]" in project.sql("from trials")[0]["error"]


def test_a_rag_model_is_shown_the_ids_that_it_is_to_cite(project, echo):
    record = {"question": "Why?", "contexts": ["One.", {"id": "faq", "text": "Two."}]}
    model = {"name": "openai/m", "base_url": echo.url}
    project.write("e.yaml", {"type": "rag", "model": model, "dataset": [record]})

    project("run", "e.yaml")

    assert "[doc-1] One.\n[faq] Two." in echo.requests[0].prompt


def test_a_cost_limit_needs_the_price_of_the_customer_too(project, echo):
    model = {"model": "openai/m", "base_url": echo.url}
    document = {
        "dataset": [{"input": "hi", "customer": {"goal": "A refund"}}],
        "variants": {"v": model | {"price": {"input": 1}}},
        "customer_model": model,
    }
    project.write("e.yaml", document)

    output = project("run", "e.yaml", "--max-cost", 1)

    assert (output.code, echo.requests) == (2, [])
    assert "customer_model.model: a cost limit needs the price" in output.err
