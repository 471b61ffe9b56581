"""Making the fresh trials that a decision asks for."""

import random
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from evalake.errors import Stopped
from evalake.gate.decision import Decision, Request
from evalake.records import PASSING, Case, GradedTrial, Run
from evalake.runner.linked import LinkedRun
from evalake.runner.progress import OnProgress, Progress
from evalake.targets.variant import Variant


def not_repeated(tool: str) -> str:
    return f"it may have run the write tool {tool} outside a sandbox, so it was not repeated"


async def confirm(
    decision: Decision,
    variants: Mapping[str, Variant],
    cases: Mapping[str, Case],
    linked: LinkedRun,
    earlier: Sequence[Run],
    on_progress: OnProgress,
) -> str | None:
    """Run rounds until the decision is made, and return why they stopped short, if they did.

    `variants` is keyed by side. The trials of `earlier` attempts at this test are used up first,
    in order, which replays those attempts.
    """
    paid: dict[tuple[str, str], deque[GradedTrial]] = defaultdict(deque)
    for run in earlier:
        for page in linked.store.graded(run):
            for each in page:
                paid[each.trial.variant, each.trial.case_id].append(each)
    progress = Progress(linked.run.run_id, "confirmation", total=0)

    def report() -> None:
        progress.cost_usd = linked.session.spent_usd
        if on_progress:
            on_progress(progress)

    async def make(requests: list[Request]) -> list[GradedTrial]:
        queues = [paid[variants[side].name, case_id] for side, case_id in requests]
        known = [queue.popleft() if queue else None for queue in queues]
        for position, each in enumerate(known):
            if each and not each.grades and each.trial.transcript.error is None:
                # Answered before the stop, and never graded. Under a number of its own, it
                # shares a verdict with no fresh trial.
                trial = replace(each.trial, trial=-1 - each.trial.trial)
                [known[position]] = await linked.grade([trial], dict(cases))
        pairs = [
            (variants[side], cases[case_id])
            for (side, case_id), each in zip(requests, known, strict=True)
            if each is None
        ]
        fresh = iter(await linked.attempt(pairs) if pairs else ())
        return [each or next(fresh) for each in known]

    order = random.Random(0)
    while requests := decision.next_round():
        # In a fixed order, a fault that comes every so many calls, as from one bad server of
        # several, would always fall on the same side.
        requests = order.sample(requests, len(requests))
        progress.total += len(requests)
        report()
        try:
            graded = await make(requests)
        except Stopped as stop:
            decision.stop("calls were stopped before it could be confirmed or cleared")
            return str(stop)
        decision.record(requests, [_passed(each) for each in graded])
        for (side, case_id), each in zip(requests, graded, strict=True):
            if tool := variants[side].unsafe_write(each.trial.transcript):
                decision.withdraw(case_id, not_repeated(tool))
        progress.done = progress.total
        progress.errors += sum(each.label == "errored" for each in graded)
        report()
    return None


def _passed(graded: GradedTrial) -> bool | None:
    return True if graded.label in PASSING else False if graded.label == "fail" else None
