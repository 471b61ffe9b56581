"""Change tests: production against a candidate, gated."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evalake.api.common import WorkspaceLike, newest_entries, open_store
from evalake.api.runs import evaluation_of, load
from evalake.api.terms import DEFAULT_TERMS, Terms, in_session
from evalake.diagnosis.regressions import diagnose_regressions
from evalake.diagnosis.stored import with_diagnoses
from evalake.errors import InputError, NotFoundError, suggest
from evalake.evaluations.evaluation import Evaluation
from evalake.gate.change_test import TestPlan, run_change_test
from evalake.gate.reuse import Column
from evalake.gate.sides import (
    Overrides,
    Sides,
    choose_sides,
    default_variant,
    describe,
    find_baseline,
    restored,
    stored_variant,
)
from evalake.models.session import Session
from evalake.records import Baseline
from evalake.records.change_tests import ChangeTest
from evalake.reports import change_test_files
from evalake.runner.progress import OnProgress

_LISTED = ("test_id", "created_at", "evaluation", "environment", "stage", "candidate_name",
           "baseline", "verdict", "summary", "cases", "calls", "cost_usd", "run_id")  # fmt: skip


@dataclass(frozen=True)
class PreparedTest:
    """A change test that has passed every check, and has made no call yet."""

    plan: TestPlan
    terms: Terms

    def start(self, on_progress: OnProgress = None) -> ChangeTest:
        """Run it to its verdict and store it, then diagnose its regressions."""
        plan, store = self.plan, open_store(self.plan.evaluation.workspace)

        async def work(session: Session) -> ChangeTest:
            test = await run_change_test(plan, store, session, on_progress)
            if plan.diagnose and test.regressions:
                await diagnose_regressions(plan, test, store, session, on_progress)
            return with_diagnoses(test, store)

        return in_session(self.terms.limits(plan.evaluation), work)


def change_test(
    file: str | Path,
    *,
    candidate: str | None = None,
    base: str | None = None,
    stage: str | None = None,
    case_ids: Sequence[str] = (),
    system: str | None = None,
    model: str | None = None,
    params: dict[str, Any] | None = None,
    tools: list[dict[str, Any]] | None = None,
    commit: str | None = None,
    note: str | None = None,
    trials: int | None = None,
    environment: str | None = None,
    allow_production: bool = False,
    max_cost: float | None = None,
    concurrency: int | None = None,
    resume: bool = False,
    diagnose: bool = True,
    test_id: str | None = None,
    on_progress: OnProgress = None,
    workspace: WorkspaceLike = None,
) -> ChangeTest:
    """Test a candidate against production, and store the result.

    The candidate is the variant `candidate`, else the production variant as it stands in the
    working tree. `system`, `model`, `params`, `tools`, `commit` and `note` override it.
    Bad input raises `InputError` before any call.
    """
    return prepare_test(
        load(file, environment=environment, workspace=workspace),
        Terms(allow_production=allow_production, max_cost=max_cost, concurrency=concurrency),
        candidate=candidate,
        base=base,
        overrides=Overrides(
            system=system, model=model, params=params, tools=tools, commit=commit, note=note
        ),
        stage=stage,
        case_ids=[case_ids] if isinstance(case_ids, str) else case_ids,
        trials=trials,
        resume=resume,
        diagnose=diagnose,
        test_id=test_id,
    ).start(on_progress)


def prepare_test(
    evaluation: Evaluation,
    terms: Terms = DEFAULT_TERMS,
    *,
    candidate: str | None = None,
    base: str | None = None,
    overrides: Overrides | None = None,
    **options: Any,
) -> PreparedTest:
    """Choose the two sides, and refuse bad input. `options` are the other fields of `TestPlan`."""
    store = open_store(evaluation.workspace)
    sides = choose_sides(evaluation, store, candidate=candidate, base=base, overrides=overrides)
    plan = TestPlan(
        evaluation=evaluation, sides=sides, allow_production=terms.allow_production, **options
    )
    plan.check()
    terms.limits(evaluation)  # refuses one that is out of range
    return PreparedTest(plan, terms)


def gate_run(
    run: str,
    *,
    baseline: str | Baseline,
    allow_production: bool = False,
    max_cost: float | None = None,
    concurrency: int | None = None,
    diagnose: bool = True,
    test_id: str | None = None,
    on_progress: OnProgress = None,
    workspace: WorkspaceLike = None,
) -> ChangeTest:
    """Gate a finished run, or `RUN:VARIANT`, against a named baseline's stored trials.

    Its answers are the candidate's first trials, and only the candidate is re-run. With no
    baseline of that name for its evaluation and environment, the verdict is `undecided`.
    """
    store = open_store(workspace)
    selection = store.resolve(run)
    made = selection.run
    made.require_transcripts()
    if not made.full_suite:
        raise InputError(f"Run {made.run_id} covers part of the suite, so it cannot be gated.")
    evaluation = evaluation_of(made, workspace)
    snapshots = {each.variant: each for each in store.snapshots(made)}
    name = selection.variant or (
        next(iter(snapshots)) if len(snapshots) == 1 else default_variant(evaluation)
    )
    stored = (
        find_baseline(store, made.evaluation, made.environment, baseline)
        if isinstance(baseline, str)
        else baseline
    )
    sides = Sides(
        candidate=restored(evaluation, snapshots[made.summary(name).variant]),
        candidate_name=name,
        production=stored_variant(evaluation, store, stored, name) if stored else None,
        source=describe(stored) if stored else "",
        baseline=stored,
        stored_only=True,
    )
    plan = TestPlan(
        evaluation=evaluation,
        sides=sides,
        trials=made.trials,
        allow_production=allow_production,
        resume=True,
        diagnose=diagnose,
        answered=Column(made, name),
        test_id=test_id,
    )
    terms = Terms(allow_production=allow_production, max_cost=max_cost, concurrency=concurrency)
    return PreparedTest(plan, terms).start(on_progress)


def list_change_tests(
    evaluation: str | None = None, *, limit: int | None = None, workspace: WorkspaceLike = None
) -> pl.DataFrame:
    """One row per stored test, newest first."""
    candidate = pl.col("candidate").str.json_path_match("$.variant")
    return newest_entries(ChangeTest, "test_id", evaluation, workspace, *_LISTED, candidate)[:limit]


def get_change_test(test_id: str = "last", *, workspace: WorkspaceLike = None) -> ChangeTest:
    """The stored test with this id; or the newest, of all (`last`) or of an evaluation."""
    store = open_store(workspace)
    if found := store.entries(ChangeTest, test_id=test_id):
        return with_diagnoses(found[-1], store)
    listed = list_change_tests(workspace=workspace)
    known = listed["test_id"]
    if test_id != "last":
        listed = listed.filter(pl.col("evaluation").str.to_lowercase() == pl.lit(test_id.lower()))
    if listed.height:
        return get_change_test(listed["test_id"][0], workspace=workspace)
    hint = suggest(test_id, known) if len(known) else "Start one with: evalake test FILE"
    raise NotFoundError(f'No change test "{test_id}". {hint}')


def change_test_report(
    test: ChangeTest | str, format: str = "markdown", *, workspace: WorkspaceLike = None
) -> str:
    """The report as `markdown`, `html`, `csv`, `json` or `junit` text."""
    found = get_change_test(test, workspace=workspace) if isinstance(test, str) else test
    return change_test_files.render(found, format, open_store(workspace))


def export_change_test(
    test: ChangeTest | str, path: str | Path, *, workspace: WorkspaceLike = None
) -> Path:
    """Write the report. The suffix picks the format: .md, .html, .csv, .json or .xml (JUnit)."""
    found = get_change_test(test, workspace=workspace) if isinstance(test, str) else test
    change_test_files.export(found, Path(path), open_store(workspace))
    return Path(path)
