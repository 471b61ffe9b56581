"""Causes that can be read off the stored trial, with no model and no new trial."""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from msgspec.structs import replace

from evalake.diagnosis.changes import tool_name
from evalake.diagnosis.corrections import corrected, saying
from evalake.diagnosis.demands import Demand, demands, own_checks
from evalake.diagnosis.fixes import advice
from evalake.diagnosis.lab import Lab
from evalake.diagnosis.steps import could_see, holds
from evalake.diagnosis.subjects import Subject
from evalake.diagnosis.wording import quoted, sentence
from evalake.parsing.json import decode_json
from evalake.records import ToolCall, Transcript
from evalake.records.diagnoses import Cause, Diagnosis, Fix

_OUTAGE = re.compile(
    r"time(d)?[ -]?out|unavailable|connection (refused|reset|error)|internal server error"
    r"|bad gateway|rate limit",
    re.IGNORECASE,
)
# Around an answer these carry no meaning. A sign, a currency or a question mark does.
_BEFORE = r"""^[\s*_`"'“]*"""
_AFTER = r"""[\s*_`"'”.!]*$"""


async def setup_cause(lab: Lab, subject: Subject) -> Diagnosis | None:
    """A cause that lies in the run or the test, and says nothing of the product."""
    if found := _unscored(subject) or _judged_both_ways(subject):
        return found
    asked = demands(lab, subject.case)
    # An answer that passed shows that the test can be passed as it is.
    if subject.passing is None and (
        found := _bad_data(lab, subject)
        or await _contradiction(lab, subject, asked)
        or await _wrong_argument(lab, subject)
    ):
        return found
    return await _near_miss(lab, subject, asked)


def system_cause(lab: Lab, subject: Subject) -> Diagnosis | None:
    """A plain fault of the product, for when no experiment has found what brought it in."""
    transcript = subject.transcript
    if transcript.finish_reason == "length":
        evidence = "The reply was cut off at the token limit."
        return _found("model_issue", evidence, "Raise the variant's params.max_tokens.")
    calls = transcript.tool_calls or []
    for call in calls:
        recovered = any(each.name == call.name and each.error is None for each in calls)
        if call.error and not recovered and lab.candidate.deployment and _OUTAGE.search(call.error):
            evidence = f"The tool {call.name} did not work: {quoted(call.error)}."
            return _found("tool_issue", evidence, f"Repair {call.name}, or retry it when it fails.")
    if lab.candidate.spec.target == "model":
        offered = [tool_name(tool, at) for at, tool in enumerate(lab.candidate.spec.tools)]
        for each in demands(lab, subject.case):
            if each.verb == "calls" and each.value not in offered:
                return _found(
                    "tool_issue",
                    f"The test needs a call to {each.value}, and the model was offered"
                    f" {', '.join(offered) or 'no tools'}.",
                    f"Add {each.value} to the variant's tools, or correct its name in the test.",
                )
    return None


def _found(cause: Cause, evidence: str, fix: Fix | str) -> Diagnosis:
    fix = advice(cause, fix) if isinstance(fix, str) else fix
    return Diagnosis(cause=cause, basis="inspection", evidence=evidence, fix=fix)


def _unscored(subject: Subject) -> Diagnosis | None:
    graded, transcript = subject.trials[0], subject.transcript
    if transcript.error is not None:
        if transcript.test_problem:
            return _found("test_issue", sentence(transcript.error), "Complete the case's data.")
        evidence = f"There is no answer to grade. {sentence(transcript.error)}"
        return _found("run_broke", evidence, "Put that right, and run the case again.")
    if graded.label == "errored":
        grade = next(each for each in graded.grades if each.status == "errored")
        evidence = f"The grader {quoted(grade.grader)} gave no grade. {sentence(grade.reason)}"
        return _found("grading_issue", evidence, "Put that right, and run: evalake regrade")
    if graded.label == "not_evaluated":
        evidence = "No grader applies to this case, so nothing says what the right behaviour is."
        return _found("product_decision", evidence, "Decide what it should do, and add a check.")
    return None


def _judged_both_ways(subject: Subject) -> Diagnosis | None:
    failed = subject.failed_grades
    if subject.passing is None or subject.confirmed or any(g.source != "judge" for g in failed):
        return None
    if _behaviour(subject.passing.trial.transcript) != _behaviour(subject.transcript):
        return None
    return _found(
        "grading_issue",
        f"The judge {quoted(failed[0].grader)} failed an answer that has also passed, word for"
        f" word: {quoted(subject.transcript.output)}.",
        "Make the judge's criteria more exact, or replace them with a check.",
    )


def _behaviour(transcript: Transcript) -> object:
    calls = [(call.name, call.arguments, call.result) for call in transcript.tool_calls or ()]
    return transcript.replies, calls, transcript.contexts


def _bad_data(lab: Lab, subject: Subject) -> Diagnosis | None:
    transcript = subject.transcript
    said = _user_said(transcript)
    if any(message.role == "user" for message in transcript.messages) and not said.strip():
        return _found("test_issue", "The case's input is empty.", "Give the case an input.")
    for call in (transcript.tool_calls or ()) if lab.candidate.spec.target == "model" else ():
        result = decode_json(call.result)
        for key, value in _arguments(call).items():
            other = result.get(key) if isinstance(result, dict) else None
            if key.lower().endswith("id") and _is_mixed_up(other, value, said):
                return _found(
                    "test_issue",
                    f"The input asks about {quoted(value)}, but the case's result for {call.name}"
                    f" is about {quoted(other)}.",
                    f"Make tool_results.{call.name} describe {quoted(value)}.",
                )
    return None


async def _contradiction(lab: Lab, subject: Subject, asked: list[Demand]) -> Diagnosis | None:
    failed = {grade.grader for grade in subject.failed_grades}
    for needed, forbidden in _conflicts(asked):
        if not failed & {needed.name, forbidden.name}:
            continue
        fix = None
        for each in (forbidden, needed):
            if fix is None and each.name in failed and each.check is not None:
                checks = own_checks(subject.case)
                del checks[each.check]
                summary = f"Remove the check {each.name} from the case."
                fix = await corrected(lab, subject, {"checks": checks}, summary, [])
        return _found(
            "expectation_issue",
            f"No answer can pass: {needed.name} needs {quoted(needed.value)}, and"
            f" {forbidden.name} forbids {quoted(forbidden.value)}.",
            fix or "Decide which of the two is meant, and remove the other.",
        )
    return None


def _conflicts(asked: list[Demand]) -> Iterator[tuple[Demand, Demand]]:
    for forbidden in asked:
        for needed in asked:
            if (needed.verb, forbidden.verb) == ("calls", "never calls"):
                if needed.value == forbidden.value:
                    yield needed, forbidden
            elif needed.verb in ("says", "equals") and forbidden.verb == "never says":
                if getattr(forbidden.grader, "ignore_case", False):
                    if holds(needed.value, forbidden.value):
                        yield needed, forbidden
                elif forbidden.value in needed.value:
                    yield needed, forbidden


async def _wrong_argument(lab: Lab, subject: Subject) -> Diagnosis | None:
    """The test expects an id that is nowhere to be seen, and the input names another."""
    case, transcript = subject.case, subject.transcript
    said, seen = _user_said(transcript), could_see(case, transcript)
    expected = deepcopy(case.get("expected_tool_calls") or [])
    for wanted in expected if isinstance(expected, list) else ():
        arguments = wanted.get("arguments") if isinstance(wanted, dict) else None
        for key, value in arguments.items() if isinstance(arguments, dict) else ():
            for call in transcript.tool_calls or ():
                used = _arguments(call).get(key)
                if call.name != wanted.get("name") or not _is_mixed_up(value, used, said):
                    continue
                if not key.lower().endswith(("id", "number", "code")) or holds(seen, str(value)):
                    continue
                wanted["arguments"][key] = used
                other = replace(call, arguments=_arguments(call) | {key: value})
                calls = [other if each is call else each for each in transcript.tool_calls or ()]
                summary = f"Expect {call.name} to be called with {key} = {quoted(used)}."
                fields = {"expected_tool_calls": expected}
                bad = [replace(transcript, tool_calls=calls)]
                return _found(
                    "expectation_issue",
                    f"The test expects {call.name} with {key} = {quoted(value)}, which is nowhere"
                    f" in what the model could see. The input says {quoted(used)}.",
                    await corrected(lab, subject, fields, summary, bad) or summary,
                )
    return None


async def _near_miss(lab: Lab, subject: Subject, asked: list[Demand]) -> Diagnosis | None:
    """Every failed grade is of a text that the answer has, but for letter case or punctuation."""
    reply, failed = subject.transcript.output or "", {g.grader for g in subject.failed_grades}
    missed = [each for each in asked if each.name in failed]
    if {each.name for each in missed} != failed or not all(_nearly(d, reply) for d in missed):
        return None
    fix, first = None, missed[0]
    if len(missed) == 1 and first.check is not None:
        checks = own_checks(subject.case)
        checks[first.check] = {"type": "regex", "pattern": _lenient(first), "ignore_case": True}
        bad = [f"Not {reply}"] if first.verb == "equals" else []
        fix = await corrected(
            lab,
            subject,
            {"checks": checks},
            f"Let the check {first.name} ignore letter case and punctuation.",
            [saying(subject.transcript, each) for each in bad],
        )
    found = _found(
        "grading_issue",
        f"The grader {first.name} wants {quoted(first.value)}, and the answer has that but for"
        f" letter case, spacing or punctuation: {quoted(reply, 200)}.",
        fix or f"If the form does not matter, give {first.name} `ignore_case` or `extract`.",
    )
    found.needs_review = True  # the form may be what the test is about
    return found


def _nearly(demand: Demand, reply: str) -> bool:
    is_text = demand.verb in ("says", "equals") and any(map(str.isalnum, demand.value))
    return is_text and bool(re.search(_lenient(demand), reply, re.IGNORECASE))


def _lenient(demand: Demand) -> str:
    """A pattern for the demand's text in any dress."""
    whole = demand.verb == "equals"
    words = r"\s+".join(map(re.escape, demand.value.strip().rstrip(".!" * whole).split()))
    # Whole words only: a reply that says "LOOK" did not say "ok".
    return f"{_BEFORE}{words}{_AFTER}" if whole else rf"(?<!\w){words}(?!\w)"


def _is_mixed_up(value: Any, named: Any, said: str) -> bool:
    """Two ids of one form, of which the user gave only `named`."""
    if not isinstance(value, str | int) or not isinstance(named, str | int):
        return False
    form, other = (
        re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", str(each))) for each in (value, named)
    )
    if form != other or "0" not in form:
        return False
    return holds(said, str(named)) and not holds(said, str(value))


def _arguments(call: ToolCall) -> dict[str, Any]:
    return call.arguments if isinstance(call.arguments, dict) else {}


def _user_said(transcript: Transcript) -> str:
    return "\n".join(message.content for message in transcript.messages if message.role == "user")
