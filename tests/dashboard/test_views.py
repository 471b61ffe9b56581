"""Every view, drawn without a browser."""

import pytest

from evalake.api.common import open_store
from evalake.dashboards import context, widgets
from evalake.errors import InputError
from evalake.records import Context, Message, ToolCall, Turn
from evalake.records.nights import Night
from tests.support.pages import html
from tests.support.stored import TIMEOUT, answer, store_run


@pytest.mark.parametrize("name", ["overview", "matrix", "run", "case", "test"])
def test_an_empty_workspace_says_what_would_fill_the_page(view, name):
    assert "<pre>evalake " in html(view(name))


def test_errors_and_missing_cases_are_shown_as_such_in_every_view(project, view):
    store_run(
        project.root, {"v1": {"a": 1, "gone": 1}}, environment="live", production_environment=True
    )
    store_run(
        project.root,
        {"v1": {"a": TIMEOUT, "added": answer()}},
        environment="live",
        production_environment=True,
    )
    night = Night(
        night_id="n", evaluation="support", environment="live", verdict="broken", summary="No key."
    )
    open_store(project.root).append(night)

    overview = html(view("overview"))
    assert "No key." in overview
    assert 'class="production"' in overview
    grid = html(view("matrix", baseline="run-1"))
    assert all(cell in grid for cell in ("! errored", "missing</a>", "not evaluated (new)"))
    assert "timed out after 60 s" in html(view("run", filter="errored"))
    assert "undecided" in html(view("run", tab="compare"))
    assert "This case is new" in html(view("case", case="added"))
    for tab in ("conversation", "trace", "trials", "history", "fields"):
        assert "not compared" in html(view("case", case="a", tab=tab))


def test_the_trace_shows_retries_sub_agents_and_parameters(project, view):
    traced = answer(
        1,
        messages=[Message("user", "Hi", simulated=True)],
        tool_calls=[ToolCall("refund", {"id": 7}, attempt=2, agent="billing", parent="triage")],
        turns=[Turn("small", [Message("user", "Hi")], params={"temperature": 0}, wait_ms=40)],
        contexts=[Context("doc-1", "Refunds take a week.")],
        session_id="session-9",
    )
    store_run(project.root, {"v1": {"a": traced}})

    trace, conversation = html(view("case", tab="trace")), html(view("case"))

    for shown in ("retry, attempt 2", "agent billing, from triage", "temperature", "session-9"):
        assert shown in trace
    assert "simulated customer" in conversation
    assert "Refunds take a week." in conversation


def test_a_link_with_nonsense_in_it_falls_back_to_the_defaults(project, view):
    store_run(project.root, {"v1": {"a": 1}})
    names = ("page", "threshold", "filter", "sort", "tag", "column", "trial", "tab", "span")

    for name in ("overview", "matrix", "run", "case"):
        for nonsense in ("nan", "-3", "regressed"):
            assert "<h1>" in html(view(name, **dict.fromkeys(names, nonsense)))


def test_a_run_is_saved_as_a_baseline(project, view):
    store_run(project.root, {"v1": {"a": 1}})
    app = view("run")

    next(each for each in app.text_input if each.label == "Name").set_value("main")
    next(each for each in app.button if each.label == "Save").click().run()

    assert project.sql("select name, run_id from baselines") == [
        {"name": "main", "run_id": "run-1"}
    ]


def test_a_failing_case_is_diagnosed_on_demand(project, view):
    project("demo")
    run_id = project("run", "support", "--json").json["run_id"]
    app = view("case", run=run_id, case="cancel-shipped")

    next(each for each in app.button if each.label == "Diagnose it").click().run()

    assert "prompt issue (shown by experiment)" in html(app)


def test_the_fresh_trials_that_confirmed_a_regression_can_be_read(project, view):
    test = project("demo", "--json").json
    suspect = test["regressions"][0]

    shown = html(view("case", run=test["run_id"], case=suspect["case_id"], tab="trials"))

    production, candidate = shown.partition("Fresh trials")[2].split(">candidate<")
    assert production.count('"pill pass"') == suspect["production"]["passed"] > 0
    assert candidate.count('"pill fail"') == suspect["candidate"]["failed"] > 0


def test_a_read_only_dashboard_writes_nothing(project, view):
    store_run(project.root, {"v1": {"a": 1}})
    app = view("run", read_only=True)

    assert all(each.disabled for each in app.button if each.label in ("Good", "Bad"))
    next(each for each in app.text_input if each.label == "Name").set_value("main")
    next(each for each in app.button if each.label == "Save").click().run()

    assert "read-only" in html(app)
    assert project.sql("from baselines") == []
    with pytest.raises(InputError, match="read-only"):
        context.writable_workspace()


def test_a_label_keeps_streamlits_own_markup_inert():
    shown = widgets.label(":red[x] :smile: ![a](b) $x$").replace("\u2060", "|")

    assert shown == r":|red\[x\] :|smile: !\[a\](b) \$x\$"


@pytest.mark.parametrize("name", ["matrix", "case"])
def test_a_click_within_a_run_does_not_list_the_store_again(project, view, monkeypatch, name):
    store_run(project.root, {"v1": {"a": 1, "b": 1}})
    store_run(project.root, {"v1": {"a": 1, "b": answer(0.1, output="Go away.")}})
    app = view(name, run="run-2", baseline="run-1:v1", case="a")
    monkeypatch.setattr(type(open_store()), "runs", None)

    app.query_params.update(case="b", filter="regressed")
    app.run()

    assert not app.exception
    assert "regressed" in html(app)
