"""What a case's graders ask of an answer, as far as that can be read from their options."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from evalake.diagnosis.lab import Lab
from evalake.graders.base import Grader
from evalake.graders.text import Contains, Equals
from evalake.graders.tools import ExpectedToolCalls, ToolCalled, ToolNotCalled, ToolSequence
from evalake.records import Case

Verb = Literal["says", "equals", "never says", "calls", "never calls"]


@dataclass(frozen=True)
class Demand:
    verb: Verb
    value: str
    name: str
    """That of its grade."""
    grader: Grader
    check: int | None
    """Its position in the case's own `checks`, if it is one of them."""


def own_checks(case: Case) -> list[object]:
    checks = case.get("checks") or []
    return list(checks) if isinstance(checks, list) else [checks]


def demands(lab: Lab, case: Case) -> list[Demand]:
    shared, own = len(lab.evaluation.grader_places), len(own_checks(case))
    return [
        Demand(verb, value, bound.name, bound.grader, at if 0 <= at < own else None)
        for at, bound in enumerate(lab.linked.grading.graders_of(case), -shared)
        for verb, value in _read(bound.grader)
    ]


def _read(grader: Grader) -> Iterator[tuple[Verb, str]]:
    if isinstance(grader, Contains | Equals):
        if grader.extract is not None or grader.path is not None or grader.replies is not None:
            return
        texts = grader.expected if isinstance(grader, Contains) else [grader.expected]
        texts = [text for text in texts if isinstance(text, str)]
        if isinstance(grader, Equals):
            yield from (("equals", text) for text in texts if not grader.negate)
        elif not grader.negate and (grader.forbids or not grader.any or len(grader.expected) == 1):
            yield from (("never says" if grader.forbids else "says", text) for text in texts)
        elif grader.negate and not grader.forbids and (grader.any or len(grader.expected) == 1):
            yield from (("never says", text) for text in texts)
    elif grader.negate:
        return
    elif isinstance(grader, ToolCalled | ToolSequence):
        yield from (("calls", name) for name in grader.expected)
    elif isinstance(grader, ToolNotCalled):
        yield from (("never calls", name) for name in grader.expected)
    elif isinstance(grader, ExpectedToolCalls) and not grader.writes_only:
        yield from (("calls", call.name) for call in grader.expected)
