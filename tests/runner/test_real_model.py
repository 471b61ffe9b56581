import os

import pytest

URL = os.environ.get("EVALAKE_TEST_MODEL_URL")


@pytest.mark.skipif(
    not URL, reason="needs a real model: set EVALAKE_TEST_MODEL_URL to llama-server's /v1"
)
def test_a_run_against_a_real_server_and_model(project):
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo"}
    variant = {
        "model": "openai/smol",
        "base_url": URL,
        "params": {"temperature": 0, "max_tokens": 24},
    }
    project.write(
        "e.yaml",
        {
            "dataset": [
                {"country": country, "capital": capital} for country, capital in capitals.items()
            ],
            "prompt": "What is the capital of {{country}}?",
            "variants": {"smol": variant},
            "graders": [{"type": "contains", "expected": "{{capital}}"}],
        },
    )

    [summary] = project("run", "e.yaml", "--json").json["variants"]

    assert summary["errored"] == 0
    assert summary["passed"] >= 2
    for trial in project.sql("from trials"):
        assert min(trial["input_tokens"], trial["output_tokens"], trial["latency_ms"]) > 0
        assert trial["cost_usd"] is None
