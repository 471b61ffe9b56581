"""A store with a long history: one run a night, each through the store's own writer."""

import random
from datetime import timedelta
from pathlib import Path

import polars as pl

from evalake.api.common import open_store
from evalake.records import (
    Case,
    Grade,
    GradedTrial,
    Result,
    Run,
    Snapshot,
    Transcript,
    Trial,
    VariantSummary,
    now,
)
from evalake.runner.slots import PAGE_TRIALS
from evalake.runner.summary import summarise
from evalake.storage.store import Store
from evalake.storage.writer import RunWriter

GRADERS = ("contains", "not-contains", "regex")


def generate_history(
    workspace: Path,
    runs: int,
    *,
    cases: int = 5_000,
    variants: int = 10,
    evaluation: str = "job",
    distinct: int = 3,
) -> list[Run]:
    """Store `runs` finished runs, a day apart and ending now. Returns them, oldest first.

    Building 50,000 trials as Python objects takes seconds, so only the first `distinct` runs are
    built. The others write those runs' tables again, in turn, under their own ids.
    """
    store, today = open_store(workspace), now()
    stored: list[Run] = []
    for number in range(runs):
        started_at = today - timedelta(days=runs - 1 - number, minutes=1)
        run = Run(
            run_id=f"run-{started_at:%Y%m%d-%H%M%S}-{number:06x}",
            evaluation=evaluation,
            started_at=started_at,
            cases=cases,
            dataset_hash="generated",
            graders_hash="generated",
        )
        with RunWriter(store, run) as writer:
            if number < distinct:
                _build(store, writer, variants, random.Random(number))
            else:
                _repeat(store, writer, stored[number % distinct])
            stored.append(writer.commit())
    return stored


def _build(store: Store, writer: RunWriter, variants: int, chance: random.Random) -> None:
    run, names = writer.run, [f"m{i}" for i in range(variants)]
    cases = [
        Case(id=f"c{i}", fields={"input": f"Where is parcel {i}?"}, tags=(f"topic{i % 12}",))
        for i in range(run.cases)
    ]
    writer.write_inputs(cases, [Snapshot(variant=n, variant_hash=n, target="model") for n in names])
    size = max(PAGE_TRIALS // variants, 1)
    for start in range(0, len(cases), size):
        page = [
            (case, _graded(case, name, chance))
            for case in cases[start : start + size]
            for name in names
        ]
        writer.write_trials([each.trial for _, each in page])
        writer.write_grades([each for _, each in page])
        writer.write("results", [Result.of([each], case.tags) for case, each in page])
    run.variants = [VariantSummary(variant=name, variant_hash=name) for name in names]
    run.variants = summarise(store, run)


def _graded(case: Case, variant: str, chance: random.Random) -> GradedTrial:
    transcript = Transcript(
        output=f"Parcel {case.id} is on its way. Ref {chance.randrange(10**6):06}",
        latency_ms=round(chance.uniform(200, 900)),
        input_tokens=30,
        output_tokens=15,
        cost_usd=0.0001,
    )
    grades = [
        Grade("passed", 1.0, "as expected", "deterministic", name, name)
        if chance.random() > 0.03
        else Grade("failed", 0.0, "not as expected", "deterministic", name, name)
        for name in GRADERS
    ]
    return GradedTrial.of(Trial(variant, case.id, 0, variant, case.id, transcript), grades)


def _repeat(store: Store, writer: RunWriter, source: Run) -> None:
    for table in ("cases", "variants", "trials", "grades", "results"):
        for path in store.files(table, source):
            writer.write_frame(table, pl.read_parquet(path).drop("run_id"))
    writer.run.variants = source.variants
