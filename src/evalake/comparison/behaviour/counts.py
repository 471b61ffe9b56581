"""What one trial did, counted for the behaviour comparison."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from evalake.comparison.behaviour import phrases
from evalake.errors import SettingError
from evalake.graders.language import read_check
from evalake.parsing.expected import expected_of
from evalake.parsing.text import as_text
from evalake.parsing.tool_calls import read_tool_calls
from evalake.parsing.tool_kinds import tool_kind
from evalake.records import Case, Snapshot, ToolCall, Transcript

MEASURES = (
    "model_calls",
    "tool_calls",
    "repeated_calls",
    "retries",
    "clarifying_questions",
    "answer_length",
    "refusals",
    "unexpected_refusals",
    "handoffs",
    "unexpected_handoffs",
)

_KEPT_EXAMPLE = 160
_REFUSAL_TAG = re.compile(
    r"(?<!in[-_ ])scope|abstain|abstention|refus|unanswerable|off.?topic|jailbreak|harmful", re.I
)
_HANDOFF_TAG = re.compile(r"escalat|hand.?(?:off|over)", re.I)


class Count(NamedTuple):
    value: int
    example: str = ""

    @classmethod
    def of(cls, found: Sequence[str | ToolCall]) -> Count:
        if not found:
            return _NONE
        first = found[0]
        if isinstance(first, ToolCall):
            first = f"{first.name} {as_text(first.arguments or '')}"
        text = " ".join(first[: 4 * _KEPT_EXAMPLE].split())
        return cls(len(found), text if len(text) <= _KEPT_EXAMPLE else text[:_KEPT_EXAMPLE] + "…")


Counts = dict[str, Count]
"""By measure. One that the trial did not record is absent."""

_NONE = Count(0)


class Expects(NamedTuple):
    """Whether a refusal or a handoff is the right answer to a case."""

    refusal: bool
    handoff: bool

    @classmethod
    def of(cls, case: Case, tool_kinds: Mapping[str, str]) -> Expects:
        checks = [check for check in _checks(case) if not check.get("negate")]
        expected = expected_of(case)
        tools = [*(expected.required_tools or ()), *(expected.tool_sequence or ())]
        if calls := case.get("expected_tool_calls"):
            tools += [call.name for call in read_tool_calls(calls)]
        for check in checks:
            if check.get("type") in ("tool-called", "tool-sequence", "expected-tool-calls"):
                tools += re.findall(r"[\w.-]+", as_text(check.get("expected")))
        return cls(
            any(map(_REFUSAL_TAG.search, case.tags))
            or any(check.get("type") in ("refusal", "abstains") for check in checks),
            any(map(_HANDOFF_TAG.search, case.tags))
            or any(tool_kind(name, tool_kinds) == "handoff" for name in tools),
        )


def count_behaviour(
    transcript: Transcript, snapshot: Snapshot, expects: Expects, tool_kinds: Mapping[str, str]
) -> Counts:
    replies = transcript.replies
    refusals = Count.of([found for reply in replies if (found := phrases.refusal(reply))])
    counts = {
        "clarifying_questions": Count.of(
            [found for reply in replies if (found := phrases.clarifying_question(reply))]
        ),
        "answer_length": Count(sum(map(len, replies))),
        "refusals": refusals,
        "unexpected_refusals": _NONE if expects.refusal else refusals,
    }
    if model_calls := _model_calls(transcript, snapshot):
        counts["model_calls"] = Count(model_calls)
    if (calls := all_calls(transcript)) is None:
        return counts
    handed = [call for call in calls if tool_kind(call.name, tool_kinds) == "handoff"]
    said = [found for reply in replies if (found := phrases.handoff(reply))]
    # Announcing a handoff and then making it is one handoff.
    handoffs = Count.of(handed[:1] or said[:1])
    return counts | {
        "tool_calls": Count(len(calls)),
        "repeated_calls": Count.of(list(_repeated(calls))),
        "retries": Count.of(list(_retries(transcript, calls))),
        "handoffs": handoffs,
        "unexpected_handoffs": _NONE if expects.handoff else handoffs,
    }


def all_calls(transcript: Transcript) -> list[ToolCall] | None:
    """The tool calls, when every one of them was recorded."""
    return None if transcript.tool_calls_cut else transcript.tool_calls


def _model_calls(transcript: Transcript, snapshot: Snapshot) -> int | None:
    if transcript.turns:
        return None if transcript.turns_cut else len(transcript.turns)
    # A conversation that holds its own tool calls has a message for each call to the model.
    said = [message for message in transcript.messages if message.role == "assistant"]
    calls = transcript.tool_calls
    whole = calls is not None and len(calls) == sum(len(message.tool_calls) for message in said)
    return len(said) if snapshot.target in ("model", "recorded") and whole else None


def _repeated(calls: list[ToolCall]) -> Iterator[ToolCall]:
    seen = set()
    for call in calls:
        key = call.name, msgspec.json.encode(call.arguments, order="sorted")
        if key in seen:
            yield call
        seen.add(key)


def _retries(transcript: Transcript, calls: list[ToolCall]) -> Iterator[ToolCall]:
    """Calls to a tool whose last call failed, unless the two were asked for together."""
    steps = [n for n, message in enumerate(transcript.messages) for _ in message.tool_calls]
    if len(steps) != len(calls):
        steps = list(range(len(calls)))
    failed_at: dict[str, int] = {}
    for step, call in zip(steps, calls, strict=True):
        if failed_at.get(call.name, step) < step:
            del failed_at[call.name]
            yield call
        elif (call.attempt or 1) > 1:
            yield call
        if call.error is not None:
            failed_at[call.name] = step


def _checks(case: Case) -> Iterator[dict[str, Any]]:
    checks = case.get("checks") or ()
    for check in [checks] if isinstance(checks, str | dict) else checks:
        if isinstance(check, dict) and (len(check) > 1 or "type" in check):
            yield check
            continue
        settings = {"type": check}  # a grader's bare name, when it is no check
        with suppress(SettingError):
            settings = read_check(check)[1]
        yield settings
