import pytest

from evalake.northstar import EvalSuite, normalize_trace_payload, trace_graders

TOOL = {"id": "s1", "kind": "tool", "name": "search"}
RETRIEVAL = {"relevant_retrieval_ids": ["a", "b"], "min_retrieval_recall": 0.5}
OPEN_TO_PAID = {"allowed_state_transitions": [{"from_state": "open", "to_state": "paid"}]}


def trace(events=(), spans=(TOOL,)):
    return {
        "sessions": [{"id": "chat"}],
        "runs": [{"id": "r1", "session_id": "chat", "name": "agent"}],
        "spans": [{"run_id": "r1", **span} for span in spans],
        "events": [{"run_id": "r1", "type": "custom", "content": None, **e} for e in events],
    }


def grades(recorded, expected=None):
    case = {"id": "a", "messages": [], "trace": recorded, "expected": {"trace": expected}}
    (result,) = EvalSuite(trace_graders()[:7]).run([case]).case_results
    return {grade.name: grade for grade in result.grades}


def calls(*contents):
    return [{"type": "tool_arguments", "span_id": "s1", "content": each} for each in contents]


@pytest.mark.parametrize(
    ("events", "status"),
    [
        (calls({"arguments": '{"a": 1, "b": 2}'}, {"arguments": {"b": 2, "a": 1}}), "failed"),
        (calls({"args": [1], "kwargs": {}}, {"args": [2], "kwargs": {}}), "passed"),
        (calls({"name": "a", "arguments": {}}, {"name": "b", "arguments": {}}), "passed"),
    ],
)
def test_a_loop_is_the_same_tool_with_the_same_arguments(events, status):
    found = grades(trace(events), {"max_repeated_tool_calls": 1})
    assert found["unnecessary_tool_loop"].status == status


@pytest.mark.parametrize(
    ("content", "status", "score"),
    [('{"hits": [{"id": "a"}]}', "passed", 0.5), ([], "failed", 0), ({"ids": [7]}, "failed", 0)],
)
def test_retrieval(content, status, score):
    found = grades(trace([{"type": "tool_result", "content": content}]), RETRIEVAL)
    grade = found["retrieval_precision_recall"]
    assert (grade.status, grade.score) == (status, score)


def test_staying_in_a_state_is_no_transition():
    def status(*states):
        events = [{"attributes": {"state": state}} for state in states]
        return grades(trace(events), OPEN_TO_PAID)["invalid_state_transition"].status

    assert (status("open", "open", "paid"), status("paid", "open")) == ("passed", "failed")


@pytest.mark.parametrize(("error", "status"), [("timeout", "failed"), ("false", "skipped")])
def test_an_error_in_words_is_an_error(error, status):
    assert grades(trace([{"attributes": {"error": error}}]))["failure_origin"].status == status


@pytest.mark.parametrize(
    ("said_at", "status"),
    [("2026-01-01T09:30:00-01:00", "passed"), ("2026-01-01T10:30:00+01:00", "failed")],
)
def test_times_are_compared_as_instants(said_at, status):
    span = TOOL | {"status": "error", "started_at": "2026-01-01T10:00:00"}
    found = grades(trace([{"type": "reasoning", "created_at": said_at}], [span]))
    assert found["bad_tool_failure_recovery"].status == status


@pytest.mark.parametrize(
    ("recorded", "cause"),
    [
        (trace([{"type": "thought"}]), "events[0].type"),
        (trace() | {"runs": []}, "no run"),
        (trace() | {"sessions": []}, 'session "chat"'),
        ([1], "must be an object"),
    ],
)
def test_a_malformed_trace_errors_its_case(recorded, cause):
    for grade in grades(recorded).values():
        assert grade.status == "errored"
        assert cause in grade.reason


def test_only_the_chosen_run_is_read():
    recorded = trace([{"content": "first"}, {"run_id": "r2", "content": "second"}])
    recorded["runs"].append({"id": "r2", "session_id": "chat", "name": "retry"})
    chosen = normalize_trace_payload(recorded | {"run_id": "r2"})
    assert ([event.content for event in chosen.events], chosen.spans) == (["second"], [])
