"""The Evaluations and Set-up pages, drawn without a browser."""

import pytest

from evalake.dashboards.views.evaluations import TABS
from tests.support.pages import html

KEY = "canary-7f3a91"
FILES = {
    "variants": {
        "dataset": [{"input": "Hi", "n": 1.5, "checks": [{"type": "is-json"}], "tags": ["a"]}],
        "variants": {
            "gpt-4.1": "openai/gpt-4.1",
            "shop": {"endpoint": {"url": "http://127.0.0.1:1", "headers": {"X-Key": KEY}}},
        },
        "judge": {"model": "openai/gpt-4o", "api_key": KEY},
        "graders": 'not: "x"',
        "gate": {"tags": {"a": {"min_score": 0.5}}, "stages": {"a": {}}},
    },
    "one case": {
        "model": {"provider": "openai", "name": "gpt-4o"},
        "input": "Hi",
        "evaluators": [{"type": "is-json"}],
    },
    "no cases": {"dataset": [], "variants": {"v1": "openai/gpt-4o"}},
    "broken": "dataset: [",
}


@pytest.mark.parametrize("shape", FILES)
def test_every_tab_draws_every_shape_of_file(project, view, shape):
    project.write("bot.yaml", FILES[shape])

    for app in (*(view("evaluations", tab=tab) for tab in TABS), view("setup", tab="playground")):
        assert "Something went wrong" not in html(app)
    assert ("cannot read the YAML" in html(view("evaluations"))) == (shape == "broken")


@pytest.mark.parametrize("tab", TABS)
def test_a_read_only_dashboard_offers_no_change_and_shows_no_key(project, view, tab):
    project.write("bot.yaml", FILES["variants"])

    app = view("evaluations", read_only=True, tab=tab)

    assert [each.label for each in (*app.button, *app.text_area) if not each.disabled] == []
    assert KEY not in html(app) + str([each.value for each in (*app.text_area, *app.text_input)])
    assert list(view("setup", read_only=True).button) == []


def test_a_python_function_can_be_tried(project, view):
    project.write("bot.py", "def reply(message):\n    return 'Hello from the shop'\n")
    app = view("setup")

    app.button_group(key="target").set_value("python").run()
    app.text_input(key="-function").set_value("bot.py:reply").run()
    next(each for each in app.button if each.label == "Try it").click().run()

    assert "Hello from the shop" in html(app)
    app.button_group(key="target").set_value("model").run()
    assert "Hello from the shop" not in html(app) and app.text_input(key="model-model").value == ""
