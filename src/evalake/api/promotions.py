"""Baselines and production: saving, promoting, their history, and moving them between machines."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from evalake.api.change_tests import get_change_test
from evalake.api.common import WorkspaceLike, file_of, open_store
from evalake.api.runs import evaluation_of
from evalake.api.terms import Terms, in_session
from evalake.errors import EvalakeError, InputError, NotFoundError
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.outline import read_outline
from evalake.evaluations.workspace import Workspace
from evalake.gate.baseline_file import read_baseline, write_baseline
from evalake.gate.production_line import with_production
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
    stored_only |= name == PRODUCTION and _has_nights(source, workspace)
    if stored_only or any(map(is_replaced_in_place, snapshots)):
        evaluation = evaluation_of(source, workspace)
        terms = Terms(allow_production=allow_production, max_cost=max_cost, concurrency=concurrency)
        terms = terms.less(spent_usd, evaluation)
        _top_up(saved, evaluation, source, snapshots, stored_only, terms, on_progress)
    store.append(saved.baseline)
    return saved


def check_baseline_name(name: str) -> str:
    """The name as it is stored. Refused when it could not be told from a run or a variant."""
    if name.casefold() == "last" or not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise InputError(
            f'"{name}" cannot name a baseline. Use letters, digits, "." and "-", but not "last".'
        )
    return PRODUCTION if name.casefold() == PRODUCTION else name


def promote(
    test_id: str,
    *,
    reason: str | None = None,
    allow_production: bool = False,
    max_cost: float | None = None,
    concurrency: int | None = None,
    on_progress: OnProgress = None,
    workspace: WorkspaceLike = None,
) -> SavedBaseline:
    """Make a test's candidate production, and name it on the file's `production:` line."""
    test, store = get_change_test(test_id, workspace=workspace), open_store(workspace)
    reason = (reason or "").strip() or None
    check_promotion(test, reason)
    evaluation = evaluation_of(test, workspace)
    run = store.run(test.run_id) if test.run_id else None
    if run:
        run.require_transcripts()
    saved = SavedBaseline(
        baseline=Baseline(
            name=PRODUCTION,
            evaluation=test.evaluation,
            environment=test.environment,
            run_id=test.run_id or "",
            variant=test.candidate.variant,
            test_id=test.test_id,
            reason=reason,
        )
    )
    current = find_baseline(store, test.evaluation, test.environment, PRODUCTION)
    if current and current.test_id == test.test_id:
        return SavedBaseline(baseline=current, warnings=["This test is production already."])
    if current and current.created_at > test.created_at:
        saved.warnings.append("It was tested against a production that has been replaced since.")
    if run and test.candidate.target == "endpoint" and (later := _blocked_since(test, workspace)):
        saved.warnings.append(
            f"It got no more trials: {later} has since met other code at the same endpoint."
        )
    elif (
        (anchors := _has_nights(test, workspace)) or not run or is_replaced_in_place(test.candidate)
    ):
        terms = Terms(allow_production=allow_production, max_cost=max_cost, concurrency=concurrency)
        _top_up(saved, evaluation, run, [test.candidate], anchors, terms, on_progress)
    _rewrite(saved, evaluation, test)
    store.append(saved.baseline)
    return saved


def check_promotion(test: ChangeTest, reason: str | None) -> None:
    if not test.full_suite:
        what = f'ran only the stage "{test.stage}"' if test.stage else "is partial"
        raise InputError(f"Test {test.test_id} {what}, and never ships. Test the full suite.")
    if test.verdict != "ready" and not (reason or "").strip():
        raise InputError(
            f"Test {test.test_id} is {test.verdict}: {test.summary}"
            ' To promote it all the same, say why: --reason "..."'
        )


def list_promotions(
    evaluation: str | None = None, *, workspace: WorkspaceLike = None
) -> list[Baseline]:
    """Every production that there has been, newest first."""
    entries = open_store(workspace).entries(Baseline, name=PRODUCTION)[::-1]
    return [
        b for b in entries if not evaluation or b.evaluation.casefold() == evaluation.casefold()
    ]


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


def _has_nights(made: Run | ChangeTest, workspace: WorkspaceLike) -> bool:
    """Then production is their anchor, and only its stored trials speak for it."""
    found = Workspace.find(workspace)
    with suppress(NotFoundError):
        return read_outline(file_of(made, found), found).schedule.cron is not None
    return False


def _top_up(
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


def _blocked_since(test: ChangeTest, workspace: WorkspaceLike) -> str | None:
    for later in open_store(workspace).entries(
        ChangeTest, evaluation=test.evaluation, environment=test.environment, verdict="blocked"
    ):
        same = later.candidate.settings.get("endpoint") == test.candidate.settings["endpoint"]
        if same and later.created_at > test.created_at and is_replaced_in_place(test.candidate):
            return later.test_id
    return None


def _rewrite(saved: SavedBaseline, evaluation: Evaluation, test: ChangeTest) -> None:
    name, file = test.candidate_name, evaluation.source.name
    if name not in evaluation.variants:
        saved.warnings.append(f'{file} no longer has the variant "{name}", and was left as it is.')
        return
    if test.overrides:
        saved.warnings.append(
            f"{file} does not hold the overrides ({', '.join(test.overrides)}). Put them in"
            f' "{name}",'
            " or the next test will take their absence for a change."
        )
    if evaluation.spec.production != name and len(evaluation.variants) > 1:
        text, mode = evaluation.path.read_bytes().decode(), evaluation.path.stat().st_mode
        with replacing(evaluation.path) as out:
            out.write(with_production(text, name))
        evaluation.path.chmod(mode)
        saved.rewrote = file
