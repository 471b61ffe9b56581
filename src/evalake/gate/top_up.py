"""Giving a baseline enough trials while its code is still the one deployed."""

from collections.abc import Sequence
from datetime import datetime
from itertools import chain

import polars as pl

from evalake.comparison.behaviour.actions import SANDBOX
from evalake.errors import InputError, Stopped
from evalake.evaluations.evaluation import Evaluation
from evalake.gate import advice
from evalake.gate.reuse import Column, StoredTrials, columns_of
from evalake.gate.sides import restored
from evalake.models.session import Session
from evalake.parsing.text import plural
from evalake.records import Baseline, Case, Run, Snapshot
from evalake.records.change_tests import ChangeTest
from evalake.runner.plan import Plan
from evalake.runner.progress import OnProgress
from evalake.runner.stages import execute
from evalake.storage.store import Store
from evalake.targets.variant import Variant


def is_replaced_in_place(snapshot: Snapshot) -> bool:
    """Once the next version is there, this one can no longer be run."""
    deployed = snapshot.target in ("endpoint", "python")
    return deployed and not snapshot.settings.get("serves_versions")


async def top_up(
    evaluation: Evaluation,
    run: Run | None,
    snapshots: Sequence[Snapshot],
    store: Store,
    session: Session,
    *,
    every_target: bool = False,
    allow_production: bool = False,
    on_progress: OnProgress = None,
) -> tuple[Run, list[str]]:
    """A run in which these columns of `run` have three trials a case, and any warnings.

    Only those that are replaced in place get more, unless `every_target` is set. Without a
    `run`, the snapshots are run from nothing.
    """
    variants = [restored(evaluation, snapshot) for snapshot in snapshots]
    stored, counts, warnings = [], {}, []
    for variant in variants:
        fixed = every_target or is_replaced_in_place(variant.snapshot)
        trials = StoredTrials(store, variant, evaluation.cases, keep_errors=not variant.rerunnable)
        stored.append(trials)
        trials.take([Column(run, variant.name)] if run else (), 1)
        wanted = 0 if run else evaluation.spec.trials
        if fixed and variant.rerunnable:
            wanted = max(wanted, advice.STORED_TRIALS)
            trials.take(
                _poolable(variant, run, evaluation, store) if run else (), wanted, pool=True
            )
        elif run is None and not variant.rerunnable and variant.spec.target != "recorded":
            raise InputError(f'"{variant.name}" has changed since this test. Test it again.')
        elif fixed and variant.deployment:
            warnings.append(f'"{variant.name}" has changed since it ran, so it got no more trials.')
        asked = {c.id: variant.trial_count(c, wanted) for c in evaluation.cases} if wanted else {}
        short = {i: n for i, n in asked.items() if i in trials.requests and trials.count(i) < n}
        if wrote := _wrote(variant, run, evaluation, store, set(short)) if run and short else ():
            warnings.append(
                f"{plural(len(wrote), 'case')} ran a write tool on your service, and got no more"
                f" trials. {SANDBOX}"
            )
        counts[variant.name] = {i: n for i, n in short.items() if i not in wrote}
    pooled = any(len(each.columns()) > 1 for each in stored)
    if run and not pooled and not any(counts.values()):
        return run, warnings
    grading = evaluation.grading_with([each.model for each in variants if each.model])
    called = [variant for variant in variants if counts[variant.name]]
    evaluation.check(
        called,
        evaluation.cases,
        grading=grading,
        allow_production=allow_production,
        limits=session.limits,
    )

    def trial_counts(variant: Variant, case: Case) -> int:
        return counts[variant.name].get(case.id, 0)

    plan = Plan(
        evaluation=evaluation,
        variants=variants,
        cases=evaluation.cases,
        trials=max(
            chain(*(each.values() for each in counts.values())), default=advice.STORED_TRIALS
        ),
        kind="baseline",
        parent_run_id=run.run_id if run else None,
        grading=grading,
        reused=chain.from_iterable(each.trials() for each in stored),
        trial_counts=trial_counts,
        retry_errored=True,
    )
    lineage = _lineage(run, store) if run else ()
    unfinished = (
        each.run_id
        for each in store.runs(evaluation.name)
        if (each.kind, each.status) == ("baseline", "interrupted") and each.parent_run_id in lineage
    )
    topped = _never_named(plan, store) or await execute(
        plan,
        store,
        session,
        run_id=next(unfinished, None),
        on_progress=on_progress,
    )
    if topped.status != "finished":
        raise Stopped(
            f"{advice.stop(topped.stop_reason)} The baseline needs more trials, and was not saved."
        )
    if errored := sum(each.errored for each in topped.variants):
        warnings.append(f"{plural(errored, 'case')} errored in the baseline.")
    return topped, warnings


def _never_named(plan: Plan, store: Store) -> Run | None:
    """This same top-up, where a kill came between its last trial and saving the baseline."""

    def work(run: Run) -> object:
        variants = [(each.variant, each.variant_hash) for each in run.variants]
        return run.kind, run.parent_run_id, run.dataset_hash, run.graders_hash, run.trials, variants

    wanted, named = work(plan.new_run()), {each.run_id for each in store.entries(Baseline)}
    for run in store.runs(plan.evaluation.name) if plan.parent_run_id else ():
        usable = run.status == "finished" and not run.pruned_at and run.run_id not in named
        if usable and work(run) == wanted:
            return run
    return None


def _poolable(variant: Variant, run: Run, evaluation: Evaluation, store: Store) -> list[Column]:
    """Earlier plain runs of the snapshot that met the same code, as far as can be told.

    Another commit, a change test or a saved baseline in between suggests other code. A run that
    was resumed or graded again holds copies of another's answers, which must count once.
    """
    lineage = _lineage(run, store)
    since = datetime.min.replace(tzinfo=run.started_at.tzinfo)
    for kind in (Baseline, ChangeTest):
        entries = store.scan_entries(kind).filter(evaluation=pl.lit(evaluation.name))
        since = max(since, entries.select(pl.max("created_at")).collect().item() or since)
    return [
        column
        for column in columns_of(variant, evaluation, store)
        if column.run.kind == "run" and column.run.commit == run.commit
        if since < column.run.started_at < run.started_at
        if column.run.parent_run_id is None and column.run.run_id not in lineage
    ]


def _lineage(run: Run, store: Store) -> list[str]:
    """The run, and those whose answers it took over."""
    parents = {each.run_id: each.parent_run_id for each in store.runs(run.evaluation)}
    found = [run.run_id]
    while parent := parents.get(found[-1]):
        found.append(parent)
    return found


def _wrote(
    variant: Variant, run: Run, evaluation: Evaluation, store: Store, case_ids: set[str]
) -> set[str]:
    return {
        trial.case_id
        for page in store.trials(run, variant.name, case_ids)
        for trial in page
        if variant.unsafe_write(trial.transcript)
    }
