"""The first stage: get every answer, journalled as it arrives."""

from collections.abc import Awaitable, Callable, Iterator

from evalake.loops import keep_in_step, keep_in_step_once_paid
from evalake.models.session import Session
from evalake.records import Transcript, Trial
from evalake.runner.plan import Plan
from evalake.runner.progress import Meter, OnProgress, Progress, for_each
from evalake.runner.slots import Slot, Slots
from evalake.runner.writes import learn_writes
from evalake.storage.store import Store
from evalake.storage.writer import RunWriter
from evalake.targets.base import masked

Answerer = Callable[[Iterator[Slot], Session, Callable[[Trial], None]], Awaitable[None]]
"""Answers the slots, and hands over each trial as it arrives."""


async def attempt(slot: Slot, session: Session) -> Trial:
    return trial_of(slot, await slot.variant.answer(slot.case, slot.trial, session))


def trial_of(slot: Slot, transcript: Transcript) -> Trial:
    variant, case, number = slot
    transcript = masked(transcript)  # a shard may know fewer secrets
    return Trial(
        variant.name, case.id, number, variant.hash, variant.request_hash(case), transcript
    )


async def answer_here(
    slots: Iterator[Slot], session: Session, keep: Callable[[Trial], None]
) -> None:
    async def answer(slot: Slot) -> None:
        trial = await attempt(slot, session)
        await keep_in_step_once_paid()
        keep(trial)
        await keep_in_step()

    await for_each(slots, answer, session.limits.concurrency)


async def collect_trials(
    plan: Plan,
    writer: RunWriter,
    session: Session,
    on_progress: OnProgress = None,
    answerer: Answerer = answer_here,
) -> None:
    """Fill the plan's open slots, then write the trials. A second call pays only for gaps."""
    writer.write_inputs(plan.cases, [variant.snapshot for variant in plan.variants])
    learn_writes(plan.evaluation, Store(writer.store.root))
    slots = Slots(plan, writer.trials)
    # The cap is on the whole run, so what earlier attempts paid counts.
    session.budget.spent_usd += slots.spent_usd + sum(c.cost_usd or 0.0 for _, c in writer.calls)
    for trial in plan.reused:
        if not slots.is_answered(trial.variant, trial.case_id, trial.trial):
            slots.add(trial)
    for _ in range(2 if plan.retry_errored else 1):
        await _fill(slots, writer, session, on_progress, answerer)
    writer.restart("trials", "tool_calls")
    for page in slots.pages():
        writer.write_trials(page)


async def _fill(
    slots: Slots, writer: RunWriter, session: Session, on_progress: OnProgress, answerer: Answerer
) -> None:
    done, wanted = slots.answered, sum(1 for _ in slots.open())
    if not wanted:
        return
    progress = Progress(writer.run.run_id, "trials", total=done + wanted, done=done, reused=done)
    meter = Meter(progress, on_progress, lambda: session.spent_usd)

    def keep(trial: Trial) -> None:
        slots.add(trial)
        meter.count(trial.transcript.error is not None)

    await answerer(slots.open(), session, keep)
