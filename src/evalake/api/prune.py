"""Freeing the transcripts of old runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta

import polars as pl
from msgspec import Struct

from evalake.api.common import WorkspaceLike, open_store
from evalake.errors import InputError, NotFoundError, suggest
from evalake.records import LINKED_KINDS, Baseline, Run, now
from evalake.records.change_tests import PRODUCTION, ChangeTest
from evalake.records.nights import Night
from evalake.records.reviews import Review
from evalake.storage.names import current_baselines
from evalake.storage.prune import prune_run, size_of, transcript_files
from evalake.storage.store import Store


class Pruned(Struct, kw_only=True):
    run_ids: list[str]
    """The runs whose transcripts were freed, or with `dry_run` would be."""
    freed_bytes: int
    """With `dry_run`, the most that could be freed."""
    kept: dict[str, str]
    """The runs that are old enough and were kept, with the reason."""
    dry_run: bool


def prune(
    evaluation: str | None = None,
    *,
    older_than_days: float = 30,
    keep: int = 3,
    dry_run: bool = False,
    workspace: WorkspaceLike = None,
) -> Pruned:
    """Free the answers, messages and tool calls of old runs that nothing points to.

    Results, grades, costs and so trends stay. So do the newest `keep` runs of each evaluation,
    environment and kind.
    """
    if not 0 <= older_than_days < timedelta.max.days or keep < 1:
        raise InputError("Give an age of 0 days or more, and keep at least 1 run.")
    store = open_store(workspace)
    runs = store.runs()
    store.require_listed()  # what a run that cannot be read points to is unknown
    chosen = runs if evaluation is None else store.runs(evaluation)
    if evaluation is not None and not chosen:
        hint = suggest(evaluation, {run.evaluation for run in runs})
        raise NotFoundError(f'No run is of an evaluation named "{evaluation}". {hint}')
    age, today = timedelta(days=older_than_days), now()
    old = {run.run_id for run in chosen if today - (run.finished_at or run.started_at) >= age}
    kept = _kept(store, runs, old, keep)
    regrades = defaultdict(list)
    for run in runs:
        regrades[run.trials_run_id].append(run)
    pruned = Pruned(run_ids=[], freed_bytes=0, kept={}, dry_run=dry_run)
    for run in reversed(chosen):
        if run.run_id in kept and not run.pruned_at:
            if run.run_id in old:
                pruned.kept[run.run_id] = kept[run.run_id]
        elif files := transcript_files(store, run):
            pruned.run_ids += [each.run_id for each in (run, *regrades[run.run_id])]
            pruned.freed_bytes += size_of(files)
            if not dry_run:
                prune_run(store, run, regrades[run.run_id])
                pruned.freed_bytes -= size_of(files)
    return pruned


def _kept(store: Store, runs: Sequence[Run], old: set[str], keep: int) -> dict[str, str]:
    """Why each run that keeps its transcripts does."""
    kept = _named(store)
    newer: Counter[tuple[str, str | None, str]] = Counter()
    for run in runs:
        series = run.evaluation, run.environment, run.kind
        if run.status != "finished":
            kept.setdefault(run.run_id, "unfinished")
        elif run.kind not in LINKED_KINDS and not run.pruned_at:
            newer[series] += 1
            if newer[series] <= keep:
                kept.setdefault(run.run_id, "among the newest")
        if run.run_id not in old:
            kept.setdefault(run.run_id, "recent")
    # One step only: a run holds copies of what it reused, and each night descends from the last.
    for run in [run for run in runs if run.run_id in kept]:
        if run.parent_run_id:
            kept.setdefault(run.parent_run_id, "a later run points to it")
    for run in runs:
        if run.kind in LINKED_KINDS and run.parent_run_id in kept:
            kept.setdefault(run.run_id, "evidence for a kept run")
        if run.trials_run_id and run.run_id in kept:
            kept.setdefault(run.trials_run_id, "a later run points to it")
    return kept


def _named(store: Store) -> dict[str, str]:
    """The runs that baselines, reviews and change tests point to."""
    history = store.entries(Baseline)
    baselines = [*current_baselines(history), *(b for b in history if b.name == PRODUCTION)]
    reviewed = store.scan_entries(Review).select("run_id").collect()["run_id"]
    # There is one of these every night. Their verdicts and regressions are in the entries.
    of_nights = [test_id for night in store.entries(Night) for test_id in night.test_ids]
    tests = store.scan_entries(ChangeTest).filter(
        ~pl.col("test_id").is_in(pl.Series(of_nights, dtype=pl.String).implode())
    )
    tested = tests.select("run_id").drop_nulls().collect()["run_id"]
    return (
        dict.fromkeys(tested, "a change test")
        | dict.fromkeys(reviewed, "reviewed")
        | {baseline.run_id: "a baseline" for baseline in baselines}
    )
