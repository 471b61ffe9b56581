"""The names that users give to runs."""

import re
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from evalake.errors import InputError, NotFoundError, suggest
from evalake.records import LINKED_KINDS, Baseline, Run
from evalake.storage.manifests import Manifests


class Selection(Struct):
    """A finished run, one of its variants when the name picked one, and the baseline it named."""

    run: Run
    variant: str | None = None
    baseline: Baseline | None = None


def current_baselines(history: list[Baseline]) -> list[Baseline]:
    """The entry that holds for each evaluation, environment and name."""
    return list({(b.evaluation, b.environment, b.name.casefold()): b for b in history}.values())


def resolve(
    name: str, store: Manifests, baselines: Callable[[], list[Baseline]], near: Run | None
) -> Selection:
    # Variants' names may hold colons too, so every split is tried.
    splits = [(name, None), *((name[:i], name[i + 1 :]) for i, c in enumerate(name) if c == ":")]
    # An id needs no search of every run and baseline, so it goes first.
    splits.sort(key=lambda split: not re.fullmatch(r"run-[\w-]+", split[0]))
    for run_name, variant in splits:
        if selection := _find(run_name, variant, store, baselines, near):
            run = selection.run
            if run.status != "finished":
                then = "Wait for it." if run.status == "running" else "Finish it with --resume."
                raise InputError(f"Run {run.run_id} is {run.status}. {then}")
            if variant is not None:
                selection.variant = run.summary(variant).variant
            return selection
    runs = [run for run in store.runs() if _is_nameable(run)]
    store.require_listed()
    if not runs:
        raise NotFoundError("No run has finished yet. Start one with: evalake run FILE")
    valid = {"last", *(run.evaluation for run in runs), *(b.name for b in baselines())}
    hint = suggest(name.partition(":")[0], valid)
    raise NotFoundError(f'No finished run, baseline or evaluation is named "{name}". {hint}')


def _is_nameable(run: Run) -> bool:
    if run.kind == "test" and run.parent_run_id:
        return False  # it only gated that run
    return run.status == "finished" and run.kind not in (*LINKED_KINDS, "baseline")


def _find(
    name: str,
    variant: str | None,
    store: Manifests,
    baselines: Callable[[], list[Baseline]],
    near: Run | None,
) -> Selection | None:
    with suppress(NotFoundError):
        return Selection(store.run(name))
    wanted = name.casefold()
    if wanted != "last" and (baseline := _baseline(wanted, baselines(), near)):
        return Selection(store.run(baseline.run_id), baseline.variant, baseline)
    runs = [run for run in store.runs(None if wanted == "last" else name) if _is_nameable(run)]
    if wanted != "last":  # an evaluation's variants may each have been run by themselves
        runs = [run for run in runs if any(v.variant == variant for v in run.variants)] or runs
    if not runs:
        return None
    store.require_listed(since=runs[0])
    return Selection(runs[0])


def _baseline(wanted: str, history: list[Baseline], near: Run | None) -> Baseline | None:
    named = [
        b
        for b in current_baselines(history)
        if wanted in (b.name.casefold(), b.full_name.casefold())
    ]
    if near:
        named = [b for b in named if b.evaluation == near.evaluation] or named
        named = [b for b in named if b.environment == near.environment] or named
    if len(named) > 1:
        choices = ", ".join(sorted(b.full_name for b in named))
        raise InputError(f'Several baselines are named "{wanted}". Choose one: {choices}')
    return named[0] if named else None
