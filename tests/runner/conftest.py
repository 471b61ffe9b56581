import pytest

from tests.support.service import Service, openai_reply


@pytest.fixture
def model():
    """A model that repeats the question. Replace `model.handler` to script it."""
    with Service(lambda request: openai_reply(f"You asked: {request.prompt}")) as service:
        yield service


@pytest.fixture
def evaluation(project, model):
    """Writes `e.yaml` over `cases.jsonl`; each call costs $0.01."""

    def write(cases=10, variants=("v1",), **settings):
        rows = [{"id": f"c{i}", "input": f"q{i}.", "expected": f"q{i}."} for i in range(cases)]
        project.write("cases.jsonl", rows)
        price = {"input": 1000, "output": 0}
        document = {
            "name": "e",
            "dataset": "cases.jsonl",
            "variants": {
                name: {"model": f"openai/{name}", "base_url": model.url, "price": dict(price)}
                for name in variants
            },
            "graders": [{"type": "contains", "expected": "{{expected}}"}],
        }
        project.write("e.yaml", document | settings)
        return rows

    return write
