"""One run for all the selected items of an evaluation, however many processes share them."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
from filelock import FileLock

from evalake.api.results import RunResult
from evalake.api.runs import PreparedRun, prepare
from evalake.api.terms import Terms
from evalake.errors import NotFoundError
from evalake.evaluations.evaluation import Evaluation
from evalake.records import content_hash
from evalake.runner.config import RunConfig


class Cell(NamedTuple):
    variant: str
    case_id: str


def run_cells(evaluation: Evaluation, cells: Collection[Cell], config: pytest.Config) -> RunResult:
    prepared = _prepared(evaluation, cells, config)
    worker = getattr(config, "workerinput", None)
    if worker is None:
        return prepared.start()
    # Each xdist worker knows the whole selection. The first to get here runs it; the rest wait.
    digest = content_hash([worker["testrunuid"], str(evaluation.path)])
    run_id = f"run-{worker['evalake_started']}-{digest[:6]}"
    with FileLock(Path(worker["evalake_locks"], f"{run_id}.lock")):
        with suppress(NotFoundError):
            run = prepared.store.run(run_id)
            if run.status == "finished" or run.stop_reason:
                return RunResult(run, prepared.store)
        # If a worker died during the run, this carries on from its journal.
        return replace(prepared, run_id=run_id).start()


def _prepared(
    evaluation: Evaluation, cells: Collection[Cell], config: pytest.Config
) -> PreparedRun:
    chosen, wanted = {cell.variant for cell in cells}, {cell.case_id for cell in cells}
    variants = tuple(name for name in evaluation.variants if name in chosen)
    case_ids = tuple(case.id for case in evaluation.cases if case.id in wanted)
    prepared = prepare(
        evaluation,
        RunConfig(
            variants=variants if len(variants) < len(evaluation.variants) else (),
            case_ids=case_ids if len(case_ids) < len(evaluation.cases) else (),
            trials=config.getoption("evalake_trials"),
        ),
        Terms(
            max_cost=config.getoption("evalake_max_cost"),
            allow_production=config.getoption("evalake_allow_production"),
        ),
    )
    if len(cells) == len(variants) * len(case_ids):
        return prepared
    # A selection such as --last-failed wants other cases of each variant.
    whole = prepared.plan
    ragged = replace(
        whole,
        selection=whole.selection | {"partial": True},
        trial_counts=lambda variant, case: (
            whole.trial_count(variant, case) if (variant.name, case.id) in cells else 0
        ),
    )
    return replace(prepared, plan=ragged)
