"""Diagnoses: why cases fail, and applying their fixes."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from evalake.api.change_tests import get_change_test, list_change_tests
from evalake.api.common import WorkspaceLike, open_store
from evalake.api.runs import evaluation_of
from evalake.api.terms import in_session
from evalake.diagnosis.inquiry import Inquiry, run_inquiry
from evalake.diagnosis.regressions import sides_of
from evalake.diagnosis.stored import diagnoses_of, newest
from evalake.diagnosis.subjects import results_of
from evalake.errors import InputError, NotFoundError, suggest
from evalake.evaluations.evaluation import Evaluation
from evalake.gate.reuse import Column
from evalake.gate.sides import baseline_snapshot, find_baseline
from evalake.graders.judges.spec import read_judge
from evalake.models.model import Model
from evalake.records import PASSING, Run
from evalake.records.change_tests import PRODUCTION, ChangeTest
from evalake.records.diagnoses import Diagnoses, Diagnosis
from evalake.runner.progress import OnProgress
from evalake.storage.store import Store


def diagnose(
    target: str = "last",
    *,
    case_ids: Sequence[str] = (),
    baseline: str | None = None,
    judge: str | dict[str, Any] | None = None,
    budget: int | None = None,
    again: bool = False,
    every_case: bool | None = None,
    allow_production: bool = False,
    max_cost: float | None = None,
    concurrency: int | None = None,
    on_progress: OnProgress = None,
    workspace: WorkspaceLike = None,
) -> Diagnoses:
    """Diagnose the failing and errored cases of a change test, or of `RUN[:VARIANT]`.

    Experiments go between the variant and one that passes the case: `baseline` (a RUN), else
    production, else another variant of the run. A case that has a finished diagnosis keeps it,
    unless `again`. `budget` counts trials and votes. `judge` replaces the evaluation's.
    In a large group a sample stands for the rest, unless `every_case`. That is the default
    when `case_ids` are given.
    """
    store = open_store(workspace)
    column, test = _find(target, workspace)
    wanted = _failing(store, column, test, [case_ids] if isinstance(case_ids, str) else case_ids)
    if budget is not None and budget < 0:
        raise InputError(f"A budget is 0 or more. Got {budget}.")
    every_case = bool(case_ids) if every_case is None else every_case
    stored = {} if again else {d.case_id: d for d in diagnoses_of(store, *column).diagnoses}
    known = [stored[case_id] for case_id in wanted if case_id in stored]
    standing = {each.case_id for each in known if each.finished and each.cause != "unknown"}
    done = standing - _in_open_groups(known, every_case)
    if open_ids := [case_id for case_id in wanted if case_id not in done]:
        evaluation = evaluation_of(column.run, workspace)
        spec = read_judge(judge) if judge else None
        if spec:
            Model(spec, evaluation.context.variables).check()
        inquiry = Inquiry(
            evaluation=evaluation,
            column=column,
            case_ids=open_ids,
            others=_others(evaluation, store, column, test, baseline),
            test=test,
            judge=spec,
            budget=budget,
            again=again,
            every_case=every_case,
            standing=standing,
            allow_production=allow_production,
        )
        limits = evaluation.limits_with(max_cost=max_cost, concurrency=concurrency)
        in_session(limits, lambda session: run_inquiry(inquiry, store, session, on_progress))
    found = diagnoses_of(store, *column, test.test_id if test else None)
    by_case = {each.case_id: each for each in found.diagnoses}
    for case_id in standing - done:  # what it did not reach stands, but is not what was asked for
        by_case[case_id].finished &= by_case[case_id].diagnosis_id != stored[case_id].diagnosis_id
    found.diagnoses = [by_case[case_id] for case_id in wanted]
    return found


def failing_cases(
    target: str, case_ids: Sequence[str] = (), *, workspace: WorkspaceLike = None
) -> list[str]:
    """The cases that `diagnose` would take. It refuses the same names, and makes no call."""
    return _failing(open_store(workspace), *_find(target, workspace), case_ids)


def get_diagnoses(target: str = "last", *, workspace: WorkspaceLike = None) -> Diagnoses:
    """What is stored for a change test or `RUN[:VARIANT]`, with the true pass rate. No calls."""
    column, test = _find(target, workspace)
    return diagnoses_of(open_store(workspace), *column, test.test_id if test else None)


def list_diagnoses(
    *,
    evaluation: str | None = None,
    run_id: str | None = None,
    variant: str | None = None,
    case_id: str | None = None,
    workspace: WorkspaceLike = None,
) -> list[Diagnosis]:
    """The diagnosis that holds for each case of each run and variant, newest first."""
    given = {"evaluation": evaluation, "run_id": run_id, "variant": variant, "case_id": case_id}
    equal = {name: value for name, value in given.items() if value is not None}
    found = newest(open_store(workspace).entries(Diagnosis, **equal))
    return sorted(found, key=lambda each: each.created_at, reverse=True)


def get_diagnosis(diagnosis_id: str, *, workspace: WorkspaceLike = None) -> Diagnosis:
    if found := open_store(workspace).entries(Diagnosis, diagnosis_id=diagnosis_id):
        return found[-1]
    raise NotFoundError(f'No diagnosis "{diagnosis_id}". List them with: evalake diagnose')


def _in_open_groups(known: Sequence[Diagnosis], every_case: bool) -> set[str]:
    """The cases of groups that have more to try.

    A group is taken up whole. Its stored trials then lead to the same cause with no new search.
    """
    cut_short = {each.diagnosis_run_id for each in known if not each.finished}
    groups = {
        each.group
        for each in known
        if each.diagnosis_run_id in cut_short or (every_case and each.basis == "sample")
    }
    return {each.case_id for each in known if each.group and each.group in groups}


def _find(target: str, workspace: WorkspaceLike) -> tuple[Column, ChangeTest | None]:
    """The column that a name stands for, and the change test whose candidate it is."""
    store, tests = open_store(workspace), list_change_tests(workspace=workspace)
    if target in tests["test_id"]:
        test = get_change_test(target, workspace=workspace)
        if test.run_id is None:
            raise InputError(f"Test {target} has no answers to diagnose. {test.summary}")
        return sides_of(test, store.run(test.run_id))[0], test
    if target.startswith("test-") and not store.runs(target.partition(":")[0]):
        get_change_test(target, workspace=workspace)  # raises, naming the nearest test
    selection = store.resolve(target)
    run = selection.run
    for test_id in tests.filter(run_id=pl.lit(run.run_id))["test_id"].head(1):
        test = get_change_test(test_id, workspace=workspace)
        if selection.variant in (None, test.candidate.variant):
            return sides_of(test, run)[0], test
    return Column(run, selection.variant or _only_variant(run, failing=True)), None


def _only_variant(run: Run, *, failing: bool = False) -> str:
    names = [each.variant for each in run.variants]
    if failing:
        names = [each.variant for each in run.variants if each.failed or each.errored] or names[:1]
    if len(names) > 1:
        raise InputError(
            f"Run {run.run_id} has {'failures on ' * failing}several variants:"
            f" {', '.join(names)}. Pick one: {run.run_id}:{names[-1]}"
        )
    return names[0]


def _failing(
    store: Store, column: Column, test: ChangeTest | None, case_ids: Sequence[str]
) -> list[str]:
    results = {
        case_id: (label, flaky) for case_id, label, flaky in results_of(store, column).rows()
    }
    if not case_ids:
        cleared = {each.case_id for each in test.noise} if test else set()
        failing = [
            case_id for case_id, (label, _) in results.items() if label in ("fail", "errored")
        ]
        regressed = [each.case_id for each in test.regressions] if test else []
        return list(dict.fromkeys([*regressed, *(each for each in failing if each not in cleared)]))
    for case_id in case_ids:
        if case_id not in results:
            hint = suggest(case_id, results)
            raise NotFoundError(f'Run {column.run.run_id} has no case "{case_id}". {hint}')
        label, flaky = results[case_id]
        if label in PASSING and not flaky:
            raise InputError(
                f'The case "{case_id}" passes on {column.variant}: nothing to diagnose.'
            )
    return list(dict.fromkeys(case_ids))


def _others(
    evaluation: Evaluation, store: Store, column: Column, test: ChangeTest | None, name: str | None
) -> list[Column]:
    run = column.run
    if name is not None:
        selection = store.resolve(name, run)
        return [Column(selection.run, selection.variant or _only_variant(selection.run))]
    if test:
        return sides_of(test, run)[1]
    production = evaluation.spec.production
    siblings = [each.variant for each in run.variants if each.variant != column.variant]
    others = [Column(run, each) for each in sorted(siblings, key=lambda each: each != production)]
    if stored := find_baseline(store, run.evaluation, run.environment, PRODUCTION):
        snapshot = baseline_snapshot(store, stored, production)
        if snapshot.variant_hash != run.summary(column.variant).variant_hash:
            others.insert(0, Column(store.run(stored.run_id), snapshot.variant))
    return others
