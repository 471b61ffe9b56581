"""Named baselines: saving them, and moving them between machines."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from evalake.api.common import WorkspaceLike, file_of, open_store
from evalake.api.runs import evaluation_of
from evalake.api.terms import Terms, in_session
from evalake.errors import EvalakeError, InputError, NotFoundError
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.outline import read_outline
from evalake.evaluations.workspace import Workspace
from evalake.gate.baseline_file import read_baseline, write_baseline
from evalake.gate.sides import default_variant, find_baseline
from evalake.gate.top_up import is_replaced_in_place, top_up
from evalake.records import Baseline, Run, Snapshot
from evalake.records.change_tests import PRODUCTION, ChangeTest
from evalake.reports.files import replacing
from evalake.runner.progress import OnProgress


class SavedBaseline(Struct, kw_only=True):
    baseline: Baseline
    calls: int = 0
    """Calls made to top it up."""
    cost_usd: float | None = None
    rewrote: str | None = None
    """The file whose `production:` line was changed."""
    warnings: list[str] = []


def save_baseline(
    name: str,
    run: str,
    *,
    stored_only: bool = False,
    allow_production: bool = False,
    max_cost: float | None = None,
    concurrency: int | None = None,
    spent_usd: float | None = None,
    on_progress: OnProgress = None,
    workspace: WorkspaceLike = None,
) -> SavedBaseline:
    """Name a finished full run, or with `RUN:VARIANT` one of its variants.

    An endpoint or Python function cannot be run again once it is replaced, so it is first topped
    up to three trials a case. `stored_only` does that for a model too, for a baseline that will
    never be re-run, such as a night's. `spent_usd` has already gone from the cap on cost.
    """
    name = check_baseline_name(name)
    store = open_store(workspace)
    selection = store.resolve(run)
    source, variant = selection.run, selection.variant
    source.require_transcripts()
    if not source.full_suite or source.selection.get("partial"):
        raise InputError(f"Run {source.run_id} covers part of the suite, so it is no baseline.")
    snapshots = store.snapshots(source)
    if variant is None and len(snapshots) == 1:
        variant = snapshots[0].variant
    elif variant is None and name == PRODUCTION:
        variant = source.summary(default_variant(evaluation_of(source, workspace))).variant
    snapshots = [each for each in snapshots if variant in (None, each.variant)]
    for summary in (source.summary(each.variant) for each in snapshots):
        if summary.errored and not summary.passed + summary.failed:
            raise EvalakeError(f'No baseline was saved: every case of "{summary.variant}" errored.')
    saved = SavedBaseline(
        baseline=Baseline(
            name=name,
            evaluation=source.evaluation,
            environment=source.environment,
            run_id=source.run_id,
            variant=variant,
        )
    )
    stored_only |= name == PRODUCTION and has_nights(source, workspace)
    if stored_only or any(map(is_replaced_in_place, snapshots)):
        evaluation = evaluation_of(source, workspace)
        terms = Terms(allow_production=allow_production, max_cost=max_cost, concurrency=concurrency)
        terms = terms.less(spent_usd, evaluation)
        top_up_baseline(saved, evaluation, source, snapshots, stored_only, terms, on_progress)
    store.append(saved.baseline)
    return saved


def check_baseline_name(name: str) -> str:
    """The name as it is stored. Refused when it could not be told from a run or a variant."""
    if name.casefold() == "last" or not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise InputError(
            f'"{name}" cannot name a baseline. Use letters, digits, "." and "-", but not "last".'
        )
    return PRODUCTION if name.casefold() == PRODUCTION else name


def export_baseline(name: str, path: str | Path, *, workspace: WorkspaceLike = None) -> Baseline:
    """Write a baseline, with its trials and judges' verdicts, to one file. It holds no secret."""
    store = open_store(workspace)
    baseline = store.resolve(name).baseline
    if baseline is None:
        raise NotFoundError(f'"{name}" is a run, not a baseline. List them with: evalake baselines')
    with replacing(Path(path), "wb") as file:
        write_baseline(file, baseline, store)
    return baseline


def import_baseline(path: str | Path, *, workspace: WorkspaceLike = None) -> Baseline:
    """Store an exported baseline under its own name, evaluation and environment."""
    store = open_store(workspace)
    baseline = read_baseline(Path(path), store)
    current = find_baseline(store, baseline.evaluation, baseline.environment, baseline.name)
    if current and current.run_id == baseline.run_id:
        return current
    store.append(baseline)
    return baseline


def has_nights(made: Run | ChangeTest, workspace: WorkspaceLike) -> bool:
    """Then production is their anchor, and only its stored trials speak for it."""
    found = Workspace.find(workspace)
    with suppress(NotFoundError):
        return read_outline(file_of(made, found), found).schedule.cron is not None
    return False


def top_up_baseline(
    saved: SavedBaseline,
    evaluation: Evaluation,
    run: Run | None,
    snapshots: Sequence[Snapshot],
    every_target: bool,
    terms: Terms,
    on_progress: OnProgress,
) -> None:
    work = partial(
        top_up,
        evaluation,
        run,
        snapshots,
        open_store(evaluation.workspace),
        every_target=every_target,
        allow_production=terms.allow_production,
        on_progress=on_progress,
    )
    topped, warnings = in_session(terms.limits(evaluation), work)
    saved.warnings += warnings
    if topped is not run:
        saved.baseline.run_id = topped.run_id
        saved.calls, saved.cost_usd = topped.calls, topped.cost_usd
