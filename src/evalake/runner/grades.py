"""The second stage: grade stored trials. It calls judges, and never a target."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

import polars as pl

from evalake.graders.grading import Grading
from evalake.loops import keep_in_step
from evalake.models.session import Session
from evalake.records import Case, GradedTrial, Result, Trial
from evalake.runner.progress import Meter, OnProgress, Progress, for_each
from evalake.runner.verdicts import TrialServices, Verdicts
from evalake.storage.store import Store
from evalake.storage.writer import RunWriter


async def grade_trials(
    grading: Grading,
    cases: Sequence[Case],
    store: Store,
    writer: RunWriter,
    session: Session,
    on_progress: OnProgress = None,
) -> None:
    """Write the grades and results of the run's trials, a page at a time."""
    run, by_id = writer.run, {case.id: case for case in cases}
    total = store.scan("trials", run).select(pl.len()).collect().item()
    meter = Meter(Progress(run.run_id, "grades", total), on_progress, lambda: session.spent_usd)
    writer.restart("grades", "results")
    verdicts = Verdicts(store, writer, session) if grading.waits else None
    for page in store.trials(run):
        graded = await grade_page(grading, page, by_id, verdicts, meter)
        writer.write_grades(graded)
        cells = groupby(graded, key=lambda each: (each.trial.case_id, each.trial.variant))
        writer.write("results", [Result.of(list(cell), by_id[key[0]].tags) for key, cell in cells])


async def grade_page(
    grading: Grading,
    page: Sequence[Trial],
    cases: Mapping[str, Case],
    verdicts: Verdicts | None,
    meter: Meter | None = None,
    salt: Callable[[Trial], str] | None = None,
) -> list[GradedTrial]:
    """A trial whose call errored gets no grades. `verdicts` is needed when the grading waits."""
    graded: dict[int, GradedTrial] = {}

    async def grade(index: int) -> None:
        trial = page[index]
        case, transcript = cases[trial.case_id], trial.transcript
        if transcript.error is not None:
            grades = []
        elif verdicts is None:
            grades = grading.grade(case, transcript)
        else:
            await keep_in_step()
            services = TrialServices(verdicts, trial, salt(trial) if salt else None)
            grades = await grading.grade_later(case, transcript, services)
        if grades and transcript.masks:
            grading.correct_for_masks(case, transcript, grades)
        graded[index] = GradedTrial.of(trial, grades)
        if meter:
            meter.count(graded[index].label == "errored")

    await for_each(range(len(page)), grade, verdicts.session.limits.concurrency if verdicts else 1)
    return [graded[index] for index in range(len(page))]
