"""A change test, from its two sides to its verdict."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from evalake.comparison.behaviour import compare_behaviour
from evalake.errors import InputError, suggest
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.gate_spec import GateSpec
from evalake.gate import advice
from evalake.gate.confirmation import confirm, not_repeated
from evalake.gate.decision import Decision, verdict_of
from evalake.gate.diff import diff_variants
from evalake.gate.findings import Findings, by_tag, count_kinds
from evalake.gate.first_trials import FirstTrials
from evalake.gate.pairs import Pair
from evalake.gate.reuse import Column
from evalake.gate.sides import Sides
from evalake.gate.swap import figures, is_model_swap, model_swap
from evalake.models.session import Session
from evalake.records import Case, Run, new_id
from evalake.records.change_tests import CaseChange, ChangeTest, Rule
from evalake.runner.linked import LinkedRun
from evalake.runner.progress import OnProgress
from evalake.storage.store import Store

MAX_TRIALS = 1_000


@dataclass(frozen=True, kw_only=True)
class TestPlan:
    __test__ = False  # pytest would take it for a class of tests

    evaluation: Evaluation
    sides: Sides
    stage: str | None = None
    case_ids: Collection[str] = ()
    trials: int | None = None
    allow_production: bool = False
    resume: bool = False
    """Carry on an unfinished test of an endpoint too, although its code may have changed since."""
    answered: Column | None = None
    """The candidate's trials, where a finished run has them already."""
    diagnose: bool = True
    test_id: str | None = None

    def check(self) -> None:
        """Refuse what is wrong with the candidate or the options. It makes no call."""
        if self.trials is not None and not 1 <= self.trials <= MAX_TRIALS:
            raise InputError(f"Trials go from 1 to {MAX_TRIALS:,}. Got {self.trials}.")
        _, cases = _scope(self)
        self.evaluation.check(
            [self.sides.candidate],
            cases or self.evaluation.cases,
            allow_production=self.allow_production,
        )


async def run_change_test(
    plan: TestPlan, store: Store, session: Session, on_progress: OnProgress = None
) -> ChangeTest:
    """Run the test and store it. Whatever can be refused is refused before any call."""
    test = await _decide(plan, store, session, on_progress)
    store.append(test)
    return test


async def _decide(
    plan: TestPlan, store: Store, session: Session, on_progress: OnProgress
) -> ChangeTest:
    evaluation, sides = plan.evaluation, plan.sides
    spec, cases = _scope(plan)
    test = _started(plan, cases)
    if not cases:
        return _undecided(test, "stage", advice.empty_stage(plan.stage))
    if sides.production is None:
        return _undecided(test, "production", advice.no_production(evaluation, sides))
    first = FirstTrials(
        evaluation=evaluation,
        store=store,
        sides=sides,
        production=sides.production,
        cases=cases,
        trials=plan.trials or evaluation.spec.trials,
        partial=not test.full_suite,
        answered=plan.answered,
    )
    if not first.stored.chosen and not first.asked and not (sides.baseline and first.partial):
        return _undecided(test, "production", advice.no_stored_trials(evaluation, sides))
    first.check(plan.allow_production, session.limits)
    unfinished = first.unfinished()
    if unfinished and sides.candidate.snapshot.target == "endpoint" and not plan.resume:
        test.warnings.append(advice.NOT_RESUMED)
        unfinished = None
    elif unfinished:
        test.warnings.append(advice.resumed(unfinished))
    run = await first.run(session, unfinished, on_progress)
    if run.status != "finished":
        _add_costs(test, [run])
        test.stop_reason = run.stop_reason
        return _undecided(test, "finished", advice.stopped(run.stop_reason, sides))
    findings = Findings(store, run, sides.production.name, sides.candidate.name, cases, spec)
    decision = Decision(
        spec, _pairs(findings, first), both_sides=sides.rerun == "both", partial=bool(plan.case_ids)
    )
    earlier = _confirmations(store, run) if unfinished else []
    async with LinkedRun(
        evaluation,
        "confirmation",
        run.run_id,
        store,
        session,
        grading=first.grading,
        fresh_verdicts=True,
    ) as linked:
        variants = {"production": sides.production, "candidate": sides.candidate}
        test.stop_reason = await confirm(
            decision, variants, findings.cases, linked, earlier, on_progress
        )
    _conclude(test, plan, decision, findings, first)
    return test


def _scope(plan: TestPlan) -> tuple[GateSpec, list[Case]]:
    """The rules that apply, and the cases that they apply to."""
    evaluation, spec = plan.evaluation, plan.evaluation.spec.gate
    if plan.stage is None:
        return spec, evaluation.select_cases(case_ids=plan.case_ids)
    if plan.case_ids:
        raise InputError("Give a stage or cases, not both.")
    if plan.stage not in spec.stages:
        hint = suggest(plan.stage, spec.stages)
        raise InputError(f'{evaluation.source.name} has no stage "{plan.stage}". {hint}')
    stage = spec.stages[plan.stage]
    rules = replace(
        spec,
        min_score=stage.min_score or 0,
        min_pass_rate=stage.min_pass_rate,
        max_regressions=stage.max_regressions,
        tags={},
    )
    return rules, evaluation.select_cases(tags=stage.tags or [plan.stage])


def _started(plan: TestPlan, cases: Sequence[Case]) -> ChangeTest:
    evaluation, sides = plan.evaluation, plan.sides
    before = sides.production.snapshot if sides.production else None
    after = sides.candidate.snapshot
    return ChangeTest(
        test_id=plan.test_id or new_id("test"),
        evaluation=evaluation.name,
        environment=evaluation.environment.name,
        verdict="undecided",
        stage=plan.stage,
        full_suite=plan.stage is None and not plan.case_ids,
        cases=len(cases),
        suite_cases=len(evaluation.cases),
        path=evaluation.source.name,
        baseline=sides.baseline.name if sides.baseline else None,
        production=before,
        candidate=after,
        candidate_name=sides.candidate_name,
        overrides=sides.overrides,
        production_source=sides.source,
        rerun=sides.rerun,
        counts=count_kinds([]),
        diff=diff_variants(before, after) if before else [],
        warnings=list(sides.warnings),
    )


def _undecided(test: ChangeTest, rule: str, detail: str) -> ChangeTest:
    test.rules = [Rule(rule=rule, passed=False, detail=detail, effect="undecided")]
    test.summary = detail
    return test


def _pairs(findings: Findings, first: FirstTrials) -> list[Pair]:
    sides = first.sides
    pairs = findings.pairs(first.stored.chosen, sides.candidate.has_answer)
    suspects = {pair.case_id: pair for pair in pairs if pair.suspect}
    if sides.rerun == "none":
        for pair in suspects.values():
            pair.no_rerun = "recorded answers cannot be run again"
    elif sides.candidate.deployment or first.production.deployment:
        for graded in findings.graded(suspects):
            # Where only the candidate runs, production's trials show what it too may write.
            is_own = sides.rerun == "both" and graded.trial.variant == first.production.name
            variant = first.production if is_own else sides.candidate
            if tool := variant.unsafe_write(graded.trial.transcript):
                suspects[graded.trial.case_id].no_rerun = not_repeated(tool)
    return pairs


def _confirmations(store: Store, run: Run) -> list[Run]:
    """Oldest first."""
    wanted = ("confirmation", run.run_id, "finished")
    linked = store.runs(run.evaluation)
    return [each for each in linked[::-1] if (each.kind, each.parent_run_id, each.status) == wanted]


def _add_costs(test: ChangeTest, runs: Sequence[Run]) -> None:
    costs = [run.cost_usd for run in runs if run.cost_usd is not None]
    test.calls, test.cost_usd = sum(run.calls for run in runs), sum(costs) if costs else None


def _conclude(
    test: ChangeTest, plan: TestPlan, decision: Decision, findings: Findings, first: FirstTrials
) -> None:
    run, sides = findings.run, plan.sides
    suspects = findings.described(decision.suspects())
    changes = findings.changes(suspects)
    linked = _confirmations(first.store, run)
    test.run_id, test.confirmation_run_ids = run.run_id, [each.run_id for each in linked]
    test.production_summary = run.summary(findings.production)
    test.candidate_summary = run.summary(findings.candidate)
    test.rules, test.slide = decision.rules(), decision.slide.summary()
    test.rounds, test.confirmation_trials = decision.rounds, decision.trials
    test.verdict = "partial" if plan.case_ids else verdict_of(test.rules)
    test.noise = [each for each in suspects if each.status == "noise"]
    test.regressions = [each for each in suspects if each.status != "noise"]
    test.regressions.sort(key=lambda each: not each.confirmed)
    unchanged = sides.stored_only and sides.same_snapshot
    unchanged &= sides.candidate.snapshot.target != "endpoint"  # which can be other code
    test.drift = decision.drifted(unchanged)
    test.by_tag = by_tag(changes)
    unscored = [c for c in changes if c.kind == "errored" or c.candidate_label == "not_evaluated"]
    changes += _deleted(first)
    test.counts = count_kinds(changes)
    test.changes = [each for each in changes if each.kind != "same" or each.flaky]
    test.reuse = first.stored.summary(first.grading.hash, len(first.asked))
    _add_costs(test, [run, *linked])
    test.summary = advice.summary(test, [each.case_id for each in unscored])
    test.warnings += [*run.warnings, *advice.warnings(test, plan.evaluation)]
    test.behaviour = compare_behaviour(
        first.store,
        (run, findings.production),
        (run, findings.candidate),
        first.cases,
        plan.evaluation.spec.tool_kinds,
    )
    test.warnings += test.behaviour.warnings
    if is_model_swap(test):
        summaries = [test.production_summary]
        summaries += [each.run.summary(each.variant) for each in first.stored.columns()]
        judged = max(summaries, key=lambda each: each.judge_cost_usd or 0)
        after = test.candidate_summary
        test.model_swap = model_swap(
            test,
            figures(first.production.snapshot, summaries[0], findings.before.values(), judged),
            figures(test.candidate, after, findings.after.values(), after),
        )


def _deleted(first: FirstTrials) -> list[CaseChange]:
    """The cases that production's preferred run had and the dataset no longer has."""
    baseline, columns = first.sides.baseline, first.stored.columns()
    if first.partial or not (baseline or columns):
        return []
    run = first.store.run(baseline.run_id) if baseline else columns[0].run
    today = {case.id for case in first.cases}
    stored = first.store.scan("cases", run).select("case_id", "title").collect()
    return [
        CaseChange(case_id=case_id, title=title, kind="deleted")
        for case_id, title in stored.iter_rows()
        if case_id not in today
    ]
