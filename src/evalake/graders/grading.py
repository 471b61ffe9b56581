"""An evaluation's graders, applied to each case."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evalake.errors import EvalakeError, InputError, SettingError, Stopped, StoreError
from evalake.graders import oversights
from evalake.graders.base import Grader, Services
from evalake.graders.naming import names_of, unused_name
from evalake.graders.rules import Rule, Setting, Skip
from evalake.parsing.expected import is_expected
from evalake.parsing.functions import describe_error
from evalake.parsing.secrets import redact, revealed
from evalake.parsing.settings import build
from evalake.parsing.templates import require_known
from evalake.parsing.tool_kinds import ToolKind
from evalake.records import Case, Grade, GradeSource, Transcript, content_hash

if TYPE_CHECKING:
    from evalake.graders.judges.panel import Panel
    from evalake.graders.judges.spec import JudgeSpec
    from evalake.models.model import Model

_KEPT_CASES = 20_000


class Bound(NamedTuple):
    """A grader with a case's values filled in."""

    grader: Grader
    name: str
    hash: str
    source: GradeSource


class Grading:
    """Grades trials with the evaluation's graders, and with those that each case names."""

    def __init__(
        self,
        specs: Iterable[Any],
        *,
        base_dir: Path,
        plan: str | None = None,
        judge: JudgeSpec | None = None,
        variables: Mapping[str, Any] | None = None,
        tool_kinds: Mapping[str, str] | None = None,
        tested_models: Sequence[Model] = (),
        prompt_names: Collection[str] = (),
    ) -> None:
        kinds = build(dict[str, ToolKind], dict(tool_kinds or {}), ("tool_kinds",))
        defaults = {"base_dir": str(base_dir), "tool_kinds": kinds}
        self._setting = Setting(variables or {}, defaults, self._attach_model)
        self._plan, self._judge, self._tested = plan, judge, tested_models
        self._panel: Panel | None = None
        self._rules: list[Rule] = []
        for index, spec in enumerate(specs):
            try:
                self._rules.append(Rule(spec, self._setting))
            except SettingError as error:
                raise error.under(index) from None
        self._names = names_of(self._rules)
        self._grades_calls = any("expected_tool_calls" in rule.variables for rule in self._rules)
        self._reads_rubric = any(map(oversights.reads_rubric, self._rules))
        self._prompt_names = prompt_names
        self._oversights: list[str] = []
        self._own_rules: dict[str, Rule] = {}
        self._own_hashes: dict[tuple[str, str], str] = {}
        self._cases: dict[str, tuple[Case, list[Bound]]] = {}
        self.waits = any(rule.fixed.waits for rule in self._rules if rule.fixed)
        """Whether `grade_later` must be used. It covers the cases that `check` has seen."""
        judged_by = judge and [judge.model, judge.base_url, judge.params]
        self.hash = content_hash(
            [sorted(rule.identity for rule in self._rules), plan, kinds, judged_by]
        )

    @property
    def warnings(self) -> list[str]:
        return [*(self._panel.warnings if self._panel else ()), *self._oversights]

    @property
    def models(self) -> list[Model]:
        return self._panel.models if self._panel else []

    def check(self, cases: Sequence[Case], *, calls: bool = True) -> None:
        """Refuse what would go wrong later. With `calls`, also load code and look for keys."""
        for index, rule in enumerate(self._rules):
            try:
                _check_variables(rule, cases)
                rule.settle(cases)
                if calls and rule.fixed:
                    rule.fixed.check()
            except SettingError as error:
                raise error.under(index) from None
        ungraded = []
        for case in cases:
            bound = self.graders_of(case)
            self.waits = self.waits or any(each.grader.waits for each in bound)
            if all(type(each.grader) is Skip for each in bound):
                ungraded.append(case)
        self._oversights = list(self._overlooked(cases, ungraded))
        if calls:
            for model in self.models:
                model.check()

    def grade(self, case: Case, transcript: Transcript) -> list[Grade]:
        """One grade per grader, or none when the attempt itself broke."""
        if transcript.error is not None:
            return []
        return [_graded(bound, case, transcript) for bound in self.graders_of(case)]

    def tools_named(self, case: Case) -> list[str]:
        """The tools that the case's graders require, allow or forbid."""
        return [
            str(getattr(tool, "name", tool))
            for bound in self.graders_of(case)
            if "tool" in bound.grader.type
            and isinstance(tools := getattr(bound.grader, "expected", None), list)
            for tool in tools
        ]

    def correct_for_masks(self, case: Case, transcript: Transcript, grades: list[Grade]) -> None:
        """Masking a secret in an answer must not change what a rule finds in it.

        Only the finding is taken from the unmasked answer, since a reason may quote it. Judges
        and programs never see a secret, and a mask is what `no-leak` looks for.
        """
        as_said = revealed(transcript, transcript.masks)
        for grade, bound in zip(grades, self.graders_of(case), strict=True):
            if bound.grader.waits or bound.grader.type == "no-leak":
                continue
            true = _graded(bound, case, as_said)
            if (true.status, true.score) != (grade.status, grade.score):
                grade.status, grade.score = true.status, true.score
                grade.reason = f"{true.status} on the answer as it was before a secret was masked"

    async def grade_later(
        self, case: Case, transcript: Transcript, services: Services
    ) -> list[Grade]:
        """The same, with the graders that wait running side by side."""
        if transcript.error is not None:
            return []

        async def one(bound: Bound) -> Grade:
            try:
                grade = await bound.grader.grade_later(case, transcript, services)
            except Stopped, StoreError:  # a full disk says nothing about the answer
                raise
            except Exception as error:
                grade = crashed(error)
            return finish(grade, bound)

        graders = self.graders_of(case)
        if sum(bound.grader.waits for bound in graders) <= 1:
            return [await one(bound) for bound in graders]
        # Each is let finish, so that a stop loses no verdict that was being paid for.
        outcomes = await asyncio.gather(*map(one, graders), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return [outcome for outcome in outcomes if isinstance(outcome, Grade)]

    def estimate(self, case: Case) -> tuple[int, float | None]:
        """The paid calls that grading one trial of the case makes, and their cost if known."""
        estimates = [bound.grader.estimate(case) for bound in self.graders_of(case)]
        costs = [cost for _, cost in estimates if cost is not None]
        return sum(n for n, _ in estimates), sum(costs) if len(costs) == len(estimates) else None

    def graders_of(self, case: Case) -> Sequence[Bound]:
        """The evaluation's, then those of the case's `checks` in order, then its others."""
        kept = self._cases.get(case.id)
        if kept is not None and kept[0] is case:
            return kept[1]
        bound = []
        for index, rule in enumerate(self._rules):
            try:
                grader = rule.bind(case)
            except SettingError as error:
                raise SettingError(f"{error.cause} ({_place(case)})", (index, *error.at)) from None
            bound.append(Bound(grader, self._names[index], rule.hash, rule.cls.source))
        try:
            own = self._own_graders(case)
        except InputError as error:
            raise InputError(f"{_place(case)}: {error}" if case.id else str(error)) from None
        if own:
            taken = set(self._names)
            bound += [each._replace(name=unused_name(each.name, taken)) for each in own]
        if len(self._cases) >= _KEPT_CASES:
            self._cases.clear()
        self._cases[case.id] = case, bound
        return bound

    def _overlooked(self, cases: Sequence[Case], ungraded: list[Case]) -> Iterator[str]:
        yield from oversights.unread_fields(cases, self._rules, self._prompt_names)
        if self._plan is None:  # a plan is a choice of what to grade
            judged = self._reads_rubric or self._judge is not None
            yield from oversights.unread_expectations(cases, self._rules, judged=judged)
        if 0 < len(ungraded) < len(cases):  # with no grader at all, answers are only collected
            yield oversights.ungraded(ungraded)

    def _attach_model(self, grader: Grader) -> Grader:
        if not hasattr(grader, "with_model"):
            return grader
        if self._panel is None:
            from evalake.graders.judges.panel import Panel

            self._panel = Panel(self._judge, self._tested, self._setting.variables)
        return self._panel.bind(grader)

    def _own_graders(self, case: Case) -> list[Bound]:
        """Those of the case's `checks`, `expected_tool_calls` and `expected`."""
        rules, own = [], []
        checks = case.fields.get("checks") or ()
        for index, spec in enumerate([checks] if isinstance(checks, str | dict) else checks):
            try:
                rules.append(self._own_rule(spec))
                own.append(_bound(rules[-1], case))
            except SettingError as error:
                raise error.under("checks", index) from None
        if not self._grades_calls and case.get("expected_tool_calls") is not None:
            own.append(_bound(self._own_rule({"type": "expected-tool-calls"}), case))
        expected = case.get("expected")
        if self._plan is not None or isinstance(expected, dict):
            from evalake.graders.expectations import graders_for

            is_read = self._reads_rubric or any(map(oversights.reads_rubric, rules))
            judged = self._judge is not None and not is_read
            own += map(self._expectation, graders_for(case, self._plan, judged=judged))
            expected = None if is_expected(expected) else expected
        if expected is not None and not self._rules and not own:
            own.append(_bound(self._own_rule({"type": "exact-match", "ignore_case": True}), case))
        return own

    def _own_rule(self, spec: Any) -> Rule:
        key = repr(spec)
        if key not in self._own_rules:
            self._own_rules[key] = Rule(spec, self._setting, from_case=True)
        return self._own_rules[key]

    def _expectation(self, grader: Grader) -> Bound:
        """The values that it holds are the case's, and so are covered by the case's own hash."""
        grader = self._attach_model(grader)
        name = grader.name or grader.type
        key = name, repr(getattr(grader, "judge", None))
        if key not in self._own_hashes:
            self._own_hashes[key] = content_hash([*key, grader.depends_on()])
        return Bound(grader, name, self._own_hashes[key], grader.source)


def _bound(rule: Rule, case: Case) -> Bound:
    grader = rule.bind(case)
    return Bound(grader, rule.options.get("name") or rule.label, rule.hash, rule.cls.source)


def _graded(bound: Bound, case: Case, transcript: Transcript) -> Grade:
    try:
        grade = bound.grader.grade(case, transcript)
    except Exception as error:
        grade = crashed(error)
    return finish(grade, bound)


def finish(grade: Grade, bound: Bound) -> Grade:
    grader, grade.grader, grade.grader_hash, source = bound
    if source != "deterministic" and grade.source == "deterministic":
        grade.source = source
    if grade.score is not None:
        if not 0.0 <= grade.score <= 1.0:
            grade.reason = f"the grader gave the score {grade.score}, which is not from 0 to 1"
            grade.status, grade.score = "errored", None
        elif grader.negate and not (grade.details or {}).get("missing"):
            passed = grade.status == "failed"
            grade.status = "passed" if passed else "failed"
            graded = grade.source != "deterministic"
            grade.score = round(1.0 - grade.score, 9) if graded else float(passed)
            grade.reason += " (negated)"
    return grade


def crashed(error: Exception) -> Grade:
    if isinstance(error, TimeoutError):
        return Grade.errored(f"the grader ran out of time: {error}")
    known = isinstance(error, EvalakeError)
    return Grade.errored(
        redact(str(error) if known else f"the grader crashed: {describe_error(error)}")
    )


def _check_variables(rule: Rule, cases: Sequence[Case]) -> None:
    for variable in rule.variables:
        if not cases or any(rule.value_of(variable, case) is not None for case in cases):
            continue
        known = {name for case in cases for name in case.fields} | set(rule.setting.variables)
        try:
            require_known([variable], known)
        except SettingError:
            if variable in str(rule.written):
                raise
            raise SettingError(
                f'{rule.label} has no "expected" option, and no case has the field "{variable}"'
            ) from None
        if "." in variable:
            raise SettingError(f'no case has a value for "{{{{{variable}}}}}"')


def _place(case: Case) -> str:
    return f'{case.place}, case "{case.id}"' if case.place else f'case "{case.id}"'
