"""Making a tested candidate production, and what has been production before."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from evalake.api.baselines import SavedBaseline, has_nights, top_up_baseline
from evalake.api.change_tests import get_change_test
from evalake.api.common import WorkspaceLike, known_evaluation, open_store
from evalake.api.runs import evaluation_of
from evalake.api.terms import Terms
from evalake.errors import InputError
from evalake.evaluations.evaluation import Evaluation
from evalake.gate.diff import diff_variants
from evalake.gate.production_line import with_production
from evalake.gate.sides import find_baseline
from evalake.gate.top_up import is_replaced_in_place
from evalake.records import Baseline
from evalake.records.change_tests import PRODUCTION, ChangeTest
from evalake.reports.files import replacing
from evalake.runner.progress import OnProgress
from evalake.storage.files import writing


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
        saved = SavedBaseline(baseline=current, warnings=["This test is production already."])
        if test.overrides:  # they may have become a variant of their own since
            return saved
        # A promotion that was killed at its last step left the file behind.
        with _naming_production(saved, evaluation, test.candidate_name):
            return saved
    if current and current.created_at > test.created_at:
        saved.warnings.append("It was tested against a production that has been replaced since.")
    if run and test.candidate.target == "endpoint" and (later := _blocked_since(test, workspace)):
        saved.warnings.append(
            f"It got no more trials: {later} has since met other code at the same endpoint."
        )
    elif (
        (anchors := has_nights(test, workspace)) or not run or is_replaced_in_place(test.candidate)
    ):
        terms = Terms(allow_production=allow_production, max_cost=max_cost, concurrency=concurrency)
        top_up_baseline(saved, evaluation, run, [test.candidate], anchors, terms, on_progress)
    saved.warnings += _unlike_the_files(evaluation, test)
    with _naming_production(saved, evaluation, test.candidate_name):
        store.append(saved.baseline)
    return saved


def check_promotion(test: ChangeTest, reason: str | None) -> None:
    if not test.full_suite:
        what = f'ran only the stage "{test.stage}"' if test.stage else "is partial"
        raise InputError(f"Test {test.test_id} {what}, and never ships. Test the full suite.")
    if test.verdict != "ready" and not (reason or "").strip():
        raise InputError(
            f"Test {test.test_id} is {test.verdict}: {test.summary.rstrip('.')}."
            ' To promote it all the same, say why: --reason "..."'
        )


def list_promotions(
    evaluation: str | None = None, *, workspace: WorkspaceLike = None
) -> list[Baseline]:
    """Every production that there has been, newest first."""
    entries = open_store(workspace).entries(Baseline, name=PRODUCTION)[::-1]
    if evaluation is None:
        return entries
    name = known_evaluation(evaluation, workspace, {each.evaluation for each in entries})
    return [each for each in entries if each.evaluation.casefold() == name.casefold()]


def _blocked_since(test: ChangeTest, workspace: WorkspaceLike) -> str | None:
    for later in open_store(workspace).entries(
        ChangeTest, evaluation=test.evaluation, environment=test.environment, verdict="blocked"
    ):
        same = later.candidate.settings.get("endpoint") == test.candidate.settings["endpoint"]
        if same and later.created_at > test.created_at and is_replaced_in_place(test.candidate):
            return later.test_id
    return None


def _unlike_the_files(evaluation: Evaluation, test: ChangeTest) -> Iterator[str]:
    """How what will be deployed differs from what was tested."""
    name, file = test.candidate_name, evaluation.source.name
    if name not in evaluation.variants:
        yield f'{file} no longer has the variant "{name}", and was left as it is.'
        return
    changes = diff_variants(test.candidate, evaluation.variant(name).snapshot)
    if test.overrides:
        yield (
            f"{file} does not hold the overrides ({', '.join(test.overrides)}). Put them in"
            f' "{name}", or the next test will take their absence for a change.'
        )
    elif edited := [each.setting for each in changes if each.setting not in ("commit", "note")]:
        yield (
            f'"{name}" has changed since it was tested ({", ".join(edited)}). Production is what'
            " was tested: test the files again before you deploy them."
        )


@contextmanager
def _naming_production(saved: SavedBaseline, evaluation: Evaluation, name: str) -> Iterator[None]:
    """The file is written beside its place first, and replaced only if the block succeeds."""
    path, variants = evaluation.path, evaluation.variants
    if name not in variants or len(variants) == 1 or evaluation.spec.production == name:
        yield
        return
    with replacing(path) as out:
        with writing(path):
            shutil.copymode(path, out.name)
            out.write(with_production(path.read_bytes().decode(), name))
            out.flush()
            os.fsync(out.fileno())
        yield
    saved.rewrote = evaluation.source.name
