"""A whole run: trials, grades, commit. The CLI and the Dagster assets call the same stages."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from evalake.errors import Stopped
from evalake.models.session import Session
from evalake.records import Run
from evalake.runner.grades import grade_trials
from evalake.runner.plan import Plan
from evalake.runner.progress import OnProgress
from evalake.runner.summary import summarise
from evalake.runner.trials import Answerer, answer_here, collect_trials
from evalake.storage.store import Store
from evalake.storage.writer import RunWriter


async def execute(
    plan: Plan,
    store: Store,
    session: Session,
    *,
    run_id: str | None = None,
    on_progress: OnProgress = None,
    answerer: Answerer = answer_here,
) -> Run:
    """Run the plan to its end. With the id of an interrupted run, continue that.

    When the budget or a quota stops it, the run comes back `interrupted`, with a `stop_reason`.
    """
    with writing_run(store, plan.new_run(run_id)) as writer:
        await collect_trials(plan, writer, session, on_progress, answerer)
        grading = plan.grading or plan.evaluation.grading
        await grade_trials(grading, plan.cases, store, writer, session, on_progress)
        commit(store, writer)
    return writer.run


@contextmanager
def writing_run(store: Store, run: Run) -> Iterator[RunWriter]:
    """Hold the run's writer, and note why the run stopped if it does. `Stopped` ends here."""
    with RunWriter(store, run) as writer:
        try:
            yield writer
        except (Stopped, asyncio.CancelledError, KeyboardInterrupt) as stop:
            run.stop_reason = str(stop) if isinstance(stop, Stopped) else "Interrupted."
            writer.write_calls()
            writer.save()
            if not isinstance(stop, Stopped):
                raise


def commit(store: Store, writer: RunWriter) -> Run:
    writer.write_calls()
    writer.run.variants = summarise(store, writer.run)
    return writer.commit()
