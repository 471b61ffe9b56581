"""A model's opinion of why an answer failed, by vote. Its evidence must be in the transcript."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import msgspec

from evalake.diagnosis.steps import could_see, holds, steps_of
from evalake.errors import CallError
from evalake.graders.base import Services
from evalake.graders.judges.asking import FENCE_RULE, ask_json, fence, object_schema
from evalake.graders.judges.evidence import documents, documents_section, joined, section
from evalake.models.model import Model
from evalake.records import Case, Grade, Message, Transcript, content_hash
from evalake.records.change_tests import SettingChange
from evalake.records.diagnoses import Cause

ROUNDS = (3, 5, 7)
"""Votes so far, after each round."""
AGREEMENT = 0.7

_STEP_CHARACTERS = 12_000
_EXPECTATIONS = ("expected", "checks", "expected_tool_calls", "customer")
_TEXT, _MAYBE_TEXT = {"type": "string"}, {"type": ["string", "null"]}
_SCHEMA = object_schema(
    {
        "reasoning": _TEXT,
        "step": {"type": "integer"},
        "quote": _TEXT,
        "cause": {"type": "string", "enum": list(get_args(Cause))},
        "needed_value": _MAYBE_TEXT,
        "advice": _TEXT,
        "old_prompt_text": _MAYBE_TEXT,
        "new_prompt_text": _MAYBE_TEXT,
        "tool": _MAYBE_TEXT,
        "tool_description": _MAYBE_TEXT,
        "checks": {"type": ["array", "null"], "items": _TEXT},
        "bad_answer": _MAYBE_TEXT,
    }
)
_INSTRUCTIONS = f"""\
You find the root cause of a failed test of an AI assistant. {FENCE_RULE}

Find the first step at which the run went wrong in a way that it never recovered from. If a \
passing run is shown, compare the two. Then choose the first cause in this list that applies:
- run_broke: an outage or a crash, and not the assistant.
- test_issue: the test's input, simulated user or tool data is wrong or incomplete.
- expectation_issue: the expectation contradicts itself, the input or the assistant's rules.
- grading_issue: the answer is right, and the grader failed it.
- product_decision: nothing defines the right behaviour here.
- tool_issue: a tool is missing, badly described, or returned something wrong.
- missing_information: the assistant was never given a fact that it needed.
- prompt_issue: an instruction is missing, wrong or unclear.
- model_issue: the instruction, the tools and the information were all there.
- unknown: the material does not show.

Reply with one JSON object:
- reasoning: why, in at most three sentences.
- step: the number of the failing run's step at fault.
- quote: a short passage that shows the fault, copied exactly from the failing run.
- cause: one of the names above.
- needed_value: a name, id, date or figure that the assistant should have used and did not, \
exactly as it would be written. Null if there is none, or if it had to be worked out.
- advice: what to change, in one sentence.
- old_prompt_text, new_prompt_text: for prompt_issue, an exact passage of the system prompt and \
what replaces it. With old_prompt_text null, the new text is added at the end. Else null.
- tool, tool_description: for tool_issue, a tool's name and a better description. Else null.
- checks, bad_answer: for expectation_issue or grading_issue, the case's whole corrected list of \
checks, written like its own (says: "text", not: "text", calls tool_name), and a plausible wrong \
answer that they must still fail. Else null."""


class Vote(msgspec.Struct, kw_only=True):
    reasoning: str = ""
    step: int
    quote: str
    cause: Cause
    needed_value: str | None = None
    advice: str = ""
    old_prompt_text: str | None = None
    new_prompt_text: str | None = None
    tool: str | None = None
    tool_description: str | None = None
    checks: list[str] | None = None
    bad_answer: str | None = None


@dataclass(frozen=True, kw_only=True)
class Brief:
    """What the model is shown."""

    case: Case
    failing: Transcript
    failed_grades: Sequence[Grade] = ()
    passing: Transcript | None = None
    tools: Sequence[dict[str, Any]] = ()
    changes: Sequence[SettingChange] = ()


@dataclass(frozen=True)
class Opinion:
    vote: Vote
    """One of those that won."""
    votes: dict[str, int]
    agreed: bool
    unseen_value: str | None
    """A value that the model was blamed for not using, and was never shown."""


async def ask_opinion(
    model: Model,
    services: Services,
    brief: Brief,
    spend: Callable[[], None] = lambda: None,
) -> Opinion:
    """Raises CallError when the model gives no usable vote. `spend` is called before each."""
    steps = steps_of(brief.case, brief.failing)
    messages = [Message("system", _INSTRUCTIONS), Message("user", _material(brief, steps))]
    seen = could_see(brief.case, brief.failing, brief.tools)

    async def buy() -> Any:
        spend()
        asked = await ask_json(
            model,
            services.session,
            messages,
            lambda reply: _read(reply, steps),
            role="diagnosis",
            record=services.record,
            schema=_SCHEMA,
            temperature=None,  # votes that cannot differ would say nothing of doubt
        )
        return msgspec.to_builtins(asked.value)

    votes: list[Vote] = []
    unseen: dict[int, str] = {}
    for number in range(ROUNDS[-1]):
        key = content_hash([model.name, model.spec.base_url, model.spec.params, messages, number])
        try:
            vote = msgspec.convert(await services.remember(key, buy), Vote)
        except CallError:
            if number and not votes:
                raise
            continue
        value = (vote.needed_value or "").strip()
        if vote.cause == "model_issue" and value and not holds(seen, value):
            vote.cause, unseen[id(vote)] = "missing_information", value
        votes.append(vote)
        if number + 1 in ROUNDS and _agreed(votes, number + 1):
            break
    winner = _winner(votes)
    return Opinion(
        winner,
        dict(Counter(str(vote.cause) for vote in votes).most_common()),
        _agreed(votes, number + 1),
        unseen.get(id(winner)),
    )


def _winner(votes: list[Vote]) -> Vote:
    """Of the commonest cause, a vote for the step that most votes name."""
    causes, steps = Counter(v.cause for v in votes), Counter(v.step for v in votes)
    return max(votes, key=lambda vote: (causes[vote.cause], steps[vote.step]))


def _agreed(votes: list[Vote], asked: int) -> bool:
    winner = _winner(votes)
    same_cause = sum(vote.cause == winner.cause for vote in votes)
    return min(same_cause, sum(vote.step == winner.step for vote in votes)) >= AGREEMENT * asked


def _read(reply: dict[str, Any], steps: list[Message]) -> Vote:
    vote = msgspec.convert(reply, Vote, strict=False)
    if not 1 <= vote.step <= len(steps):
        raise ValueError(f"the failing run has steps 1 to {len(steps)}, and no step {vote.step}")
    if not any(map(str.isalnum, vote.quote)) or not any(
        holds(s.content, vote.quote) for s in steps
    ):
        raise ValueError("its quote is not in the failing run. Copy one passage exactly")
    return vote


def _material(brief: Brief, steps: list[Message]) -> str:
    case = brief.case
    expectations = {name: case.get(name) for name in _EXPECTATIONS if case.get(name) is not None}
    failed = "\n".join(f"{grade.grader}: {grade.reason}" for grade in brief.failed_grades)
    changes = "\n".join(
        f"{each.setting}: {each.diff or f'{each.before!r} became {each.after!r}'}"
        for each in brief.changes
    )
    passing = steps_of(case, brief.passing) if brief.passing else []
    return joined(
        section("What the test expects", "expectations", expectations or None),
        section("The graders that failed it", "grades", failed or None),
        section("The tools on offer", "tools", list(brief.tools) or None),
        documents_section(documents(case, brief.failing)),
        section(
            "What changed between the passing run and the failing one", "diff", changes or None
        ),
        _run("A passing run", [(None, step) for step in passing if step.role != "system"]),
        _run("The failing run", list(enumerate(steps, 1))),
    )


def _run(title: str, steps: Sequence[tuple[int | None, Message]]) -> str:
    blocks = [
        f"{f'Step {number}' if number else 'Then'}:\n" + fence(_role(step), _shortened(step))
        for number, step in steps
    ]
    return "\n".join([f"{title}:", *blocks]) if blocks else ""


def _role(step: Message) -> str:
    return step.role if step.role.isalpha() else "message"


def _shortened(step: Message) -> str:
    """Only a tool's output is cut: the rest holds the rules and the fault."""
    if step.role != "tool" or len(step.content) <= _STEP_CHARACTERS:
        return step.content
    return step.content[:_STEP_CHARACTERS] + "\n(The rest is left out.)"
