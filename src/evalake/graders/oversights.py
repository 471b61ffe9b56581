"""Warnings about what the cases ask for and no grader reads."""

from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches

from evalake.graders.rules import Rule
from evalake.graders.trace import TraceGrader
from evalake.parsing.text import fold, plural
from evalake.records import Case

# A slip in one of these names changes what is tested.
_DECIDING = {
    fold(name): name
    for name in ("checks", "expected", "expected_tool_calls", "tags", "follow_ups", "tool_results")
}
_NAMED_CASES = 3


def reads_rubric(rule: Rule) -> bool:
    """Whether it grades by a case's `expected.rubric` or `expected.goal`, or overrides them."""
    if not {"expected.rubric", "expected.goal"}.isdisjoint(rule.variables):
        return True
    if rule.cls.type == "llm-judge":
        return {"criteria", "prompt"}.isdisjoint(rule.written)
    return rule.cls.type == "rubric-judge"


def unread_fields(
    cases: Sequence[Case], rules: Sequence[Rule], prompt_names: Collection[str]
) -> Iterator[str]:
    """Any name may be a variable, so a field that nothing uses is no error."""
    names = [*prompt_names, *(name for rule in rules for name in rule.variables)]
    used = {fold(name.partition(".")[0]) for name in names} | _DECIDING.keys()
    runs_code = any("base_dir" in rule.options for rule in rules)
    for field in sorted({field for case in cases for field in case.fields}):
        if (key := fold(field)) in used:
            continue
        if near := get_close_matches(key, _DECIDING, n=1, cutoff=0.83):
            meant = _DECIDING[near[0]]
            advice = f'Did you mean "{meant}"?'
        elif key.startswith("expected") and not runs_code:
            meant = "expected"
            advice = f'Name it "expected", or use {{{{{field}}}}} in a grader.'
        else:
            continue
        having = [case for case in cases if case.get(field) not in (None, case.get(meant))]
        if having:
            yield f'No grader reads the field "{field}" of {_listed(having)}. {advice}'


def unread_expectations(
    cases: Sequence[Case], rules: Sequence[Rule], *, judged: bool
) -> Iterator[str]:
    """The keys of an `expected` object that need a judge or a plan. `judged` is for a rubric."""
    unread: dict[str, str] = {}
    if not judged:
        unread |= dict.fromkeys(("rubric", "goal"), "Name a judge: judge: {model: provider/name}")
    if not any(issubclass(rule.cls, TraceGrader) for rule in rules):
        unread["trace"] = "Add a trace grader, or plan: trace"
    for key, advice in unread.items():
        if having := [case for case in cases if _expects(case, key)]:
            yield f"No grader reads expected.{key} of {_listed(having)}. {advice}"


def ungraded(cases: Sequence[Case]) -> str:
    return f"No grader applies to {_listed(cases)}, so any answer will do. Add a check."


def _expects(case: Case, key: str) -> bool:
    expected = case.fields.get("expected")
    return type(expected) is dict and any(fold(k) == key and v for k, v in expected.items())


def _listed(cases: Sequence[Case]) -> str:
    ids = ", ".join(case.id for case in cases[:_NAMED_CASES])
    return f"{plural(len(cases), 'case')} ({ids}{', ...' if len(cases) > _NAMED_CASES else ''})"
