"""What the user's grading code is given, and how its answer becomes a grade."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from evalake.parsing.json import encode_json
from evalake.parsing.secrets import redact
from evalake.records import Case, Grade, Message, Transcript

MAX_RESULT_BYTES = 64_000

_FORMS = 'Return true, false or {"passed": true, "reason": "...", "score": 0.9}'
_KEYS = ("passed", "status", "score", "reason", "feedback", "metadata")


def arguments_for(case: Case, transcript: Transcript) -> dict[str, Any]:
    """The `output`, `case` and `run` of `validate`."""
    fields = {"metadata": {}, **case.fields, "id": case.id, "tags": list(case.tags)}
    return {"output": transcript.output, "case": fields, "run": run_of(case, transcript)}


def with_views(grade: Callable[..., Any]) -> Callable[..., Any]:
    """An object's `grade(case, run)` as a `validate`."""
    from evalake.graders.views import views_of

    return lambda output, case, run: grade(*views_of(case, run))


def run_of(case: Case, transcript: Transcript) -> dict[str, Any]:
    """A transcript as plain JSON."""
    messages = [_message(message) for message in transcript.messages]
    calls, interactions = [], []
    for each in transcript.tool_calls or ():
        call = {"id": each.id, "name": each.name, "arguments": each.arguments}
        content = each.result if each.error is None else each.error
        output = {"tool_call_id": each.id, "name": each.name, "content": content}
        calls.append(call)
        interactions.append(
            {"call": call, "output": None if content is None else output, "error": each.error}
        )
    names = {call["id"]: call["name"] for call in calls}
    outputs: list[Any] = [
        {
            "tool_call_id": m.tool_call_id,
            "name": m.name or names.get(m.tool_call_id),
            "content": m.content,
        }
        for m in transcript.messages
        if m.role == "tool"
    ] or [each["output"] for each in interactions if each["output"]]
    # Calls that were not recorded are null, so that code cannot take them for no calls.
    recorded, contexts = transcript.tool_calls is not None, transcript.contexts
    return {
        "messages": messages,
        "system_prompts": [m["content"] for m in messages if m["role"] == "system"],
        "user_messages": [m for m in messages if m["role"] == "user"],
        "assistant_messages": [m for m in messages if m["role"] == "assistant"],
        "final_response": transcript.output,
        "tool_calls": calls if recorded else None,
        "tool_calls_cut": transcript.tool_calls_cut,
        "tool_outputs": outputs if recorded else None,
        "tool_interactions": interactions if recorded else None,
        "contexts": contexts and [{"id": each.id, "text": each.text} for each in contexts],
        "trace": transcript.trace,
        "metrics": {
            "latency_ms": transcript.latency_ms,
            "cost_usd": transcript.cost_usd,
            "input_tokens": transcript.input_tokens,
            "output_tokens": transcript.output_tokens,
        },
        "metadata": case.get("metadata") or {},
    }


def _message(message: Message) -> dict[str, Any]:
    return {"content": "", **msgspec.to_builtins(message, enc_hook=str)}


def grade_of(result: Any) -> Grade:
    """A Grade, a boolean, or keys or attributes with `passed` or `status`. All else is an error."""
    if isinstance(result, Grade):
        try:
            encode_json(result.details, _encodable)
        except ValueError as error:
            return _unstorable(error)
        return msgspec.structs.replace(result)
    if isinstance(result := _plain(result), bool):
        return Grade.of(result, f"the grader returned {str(result).lower()}")
    given = {
        key: _plain(result.get(key) if isinstance(result, Mapping) else getattr(result, key, None))
        for key in _KEYS
    }
    status, score = getattr(given["status"], "value", given["status"]), given["score"]
    if isinstance(given["passed"], bool) and status not in ("skipped", "errored"):
        status = "passed" if given["passed"] else "failed"
    reason = str(given["reason"] or given["feedback"] or f"the grader said {status}")
    if status in ("skipped", "errored"):
        return Grade(status, None, reason)
    if status not in ("passed", "failed"):
        return Grade.errored(f"the grader returned {repr(result)[:200]}. {_FORMS}")
    if score is not None and not (isinstance(score, int | float) and 0 <= score <= 1):
        return Grade.errored(f"the grader gave the score {score!r}, which is not from 0 to 1")
    details = {key: given[key] for key in ("feedback", "metadata") if given[key]}
    try:
        encoded = encode_json(details, _encodable)
    except ValueError as error:
        return _unstorable(error)
    if len(encoded) + len(reason) > MAX_RESULT_BYTES:
        return Grade.errored(f"the grader's result is over {MAX_RESULT_BYTES:,} bytes")
    grade = Grade.of(status == "passed", reason, None if score is None else float(score))
    grade.details = msgspec.json.decode(encoded) or None
    return redact(grade)


def _unstorable(error: ValueError) -> Grade:
    return Grade.errored(f"the grader's result cannot be stored: {error}")


def _encodable(value: Any) -> Any:
    return _plain(value, str)


def _plain(value: Any, otherwise: Any = lambda value: value) -> Any:
    """NumPy's booleans and numbers as Python's."""
    return value.tolist() if hasattr(value, "tolist") else otherwise(value)
