"""Corrected tests. One stands only if stored answers pass it and deliberately bad ones fail."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml
from msgspec.structs import replace

from evalake.datasets import DatasetSpec
from evalake.diagnosis import lines
from evalake.diagnosis.demands import demands
from evalake.diagnosis.fixes import file_hash
from evalake.diagnosis.lab import Lab
from evalake.diagnosis.steps import holds
from evalake.diagnosis.subjects import Subject
from evalake.diagnosis.wording import quoted
from evalake.errors import InputError
from evalake.parsing.secrets import redact
from evalake.parsing.text import plural
from evalake.parsing.yaml import plain
from evalake.records import PASSING, Case, Message, Transcript
from evalake.records.diagnoses import OWNERS, Edit, Fix

_OFF_TOPIC = "Bananas are yellow, and the weather on Mars is cold."


async def corrected(
    lab: Lab, subject: Subject, fields: Mapping[str, Any], summary: str, bad: Sequence[Transcript]
) -> Fix | None:
    """The fix that gives the case these fields, or None if it does not stand.

    `bad` are wrong answers that this particular correction might let through.
    """
    case = subject.case
    fixed = replace(case, fields={**case.fields, **fields})
    stored = [each.trial for each in (subject.trials[0], subject.passing) if each]
    wrong = [replace(stored[0], transcript=each) for each in (*_bad_answers(lab, subject), *bad)]
    try:
        lab.linked.grading.graders_of(fixed)
    except InputError:
        return None
    graded = await lab.linked.grade(stored, {case.id: fixed})
    if not all(each.label in PASSING for each in graded):
        return None
    if any(each.label != "fail" for each in await lab.linked.grade(wrong, {case.id: fixed})):
        return None
    return Fix(
        kind="test",
        owner=OWNERS["test_issue"],
        summary=summary,
        status="confirmed",
        detail=f"The corrected test passes {plural(len(stored), 'stored answer')} and fails"
        f" {plural(len(wrong), 'deliberately bad one')}.",
        patch=lines.patch(f"case {quoted(case.id)}", _shown(case, fields), _shown(fixed, fields)),
        edits=_edits(lab, case, fields),
    )


def saying(transcript: Transcript, reply: str, *, calls: bool = True) -> Transcript:
    """The transcript with one reply in place of all that the assistant said."""
    asked = [message for message in transcript.messages if message.role in ("system", "user")]
    return replace(
        transcript,
        messages=[*asked, Message("assistant", reply)],
        output=reply,
        tool_calls=transcript.tool_calls if calls or transcript.tool_calls is None else [],
    )


def _bad_answers(lab: Lab, subject: Subject) -> Iterator[Transcript]:
    """One for each way in which the test, as it is, can catch a wrong answer."""
    transcript, asked = subject.transcript, demands(lab, subject.case)
    reply, verbs = transcript.output or "", {each.verb for each in asked}
    yield saying(transcript, "", calls=False)
    yield saying(transcript, _OFF_TOPIC, calls=False)
    if transcript.tool_calls and verbs & {"says", "equals"}:
        yield saying(transcript, _OFF_TOPIC)
    if transcript.tool_calls and "calls" in verbs:
        yield saying(transcript, reply, calls=False)
    for each in asked:
        if each.verb == "never says" and not holds(reply, each.value):
            yield saying(transcript, f"{reply} {each.value}")


def _edits(lab: Lab, case: Case, fields: Mapping[str, Any]) -> list[Edit]:
    evaluation = lab.evaluation
    today = next((each for each in evaluation.cases if each.id == case.id), None)
    dataset = evaluation.spec.dataset
    named = dataset.path if isinstance(dataset, DatasetSpec) else dataset
    path = evaluation.context.base_dir / named if isinstance(named, str) else evaluation.path
    if today is None or today.content_hash != case.content_hash or not path.is_file():
        return []
    # What is stored has its secrets masked, and must not be written over them.
    if any(redact(today.get(name)) != today.get(name) for name in fields):
        return []
    file, digest = evaluation.workspace.relative(path), file_hash(path)
    return [Edit(file=file, file_hash=digest, setting=k, value=v) for k, v in fields.items()]


def _shown(case: Case, names: Mapping[str, Any]) -> str:
    fields = plain({name: case.get(name) for name in names})
    return yaml.safe_dump(fields, allow_unicode=True, sort_keys=False, width=200)
