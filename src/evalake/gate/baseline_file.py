"""A baseline as one small file: gzipped JSON lines, a header and then a page of trials each."""

import gzip
import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import IO, Literal

import msgspec
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from evalake.errors import InputError, NotFoundError
from evalake.records import Baseline, Case, GradedTrial, Result, Run, Snapshot, content_hash, now
from evalake.runner.stages import commit
from evalake.storage.files import scan_parquet
from evalake.storage.frames import rows_of, schema_of
from evalake.storage.store import Store
from evalake.storage.tables import VerdictRow
from evalake.storage.writer import RunWriter

MAX_LINE_BYTES = 500_000_000


class _Header(Struct, kw_only=True):
    evalake_baseline: Literal[1]
    baseline: Baseline
    run: Run
    snapshots: list[Snapshot]
    cases: list[Case]


class _Page(Struct):
    trials: list[GradedTrial]
    verdicts: list[VerdictRow]
    """What judges said of them, so that the importer does not pay to hear it again."""


def write_baseline(file: IO[bytes], baseline: Baseline, store: Store) -> None:
    run, encode = store.run(baseline.run_id), msgspec.json.Encoder().encode
    snapshots = [s for s in store.snapshots(run) if baseline.variant in (None, s.variant)]
    header = _Header(
        evalake_baseline=1, baseline=baseline, run=run, snapshots=snapshots, cases=store.cases(run)
    )
    finished = (each for each in store.runs() if each.status == "finished")
    paths = [path for each in finished for path in store.files("verdicts", each)]
    verdicts = scan_parquet(paths, schema_of(VerdictRow))
    with gzip.GzipFile(filename="", fileobj=file, mode="wb", mtime=0) as packed:
        packed.write(encode(header) + b"\n")
        for page in store.graded(run, baseline.variant):
            outputs = [content_hash(each.trial.transcript.output) for each in page]
            said = verdicts.filter(pl.col("output_hash").is_in(outputs)).unique("key").sort("key")
            packed.write(encode(_Page(page, rows_of(VerdictRow, said.collect()))) + b"\n")


def read_baseline(path: Path, store: Store) -> Baseline:
    """Store the file's trials as a finished run, unless they are there, and return its entry."""
    try:
        # Read to the end once, so that a damaged file leaves nothing behind.
        header = msgspec.json.decode(next(_lines(path), b""), type=_Header)
        tags = {case.id: case.tags for case in header.cases}
        names = {each.variant for each in header.snapshots}
        answered: dict[str, set[str]] = {name: set() for name in names}
        for page in _pages(path):
            if any(
                t.trial.case_id not in tags or t.trial.variant not in names for t in page.trials
            ):
                raise msgspec.DecodeError("a trial belongs to none of its cases and variants")
            for each in page.trials:
                answered[each.trial.variant].add(each.trial.case_id)
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError, UnicodeError) as error:
        raise InputError(
            f"{path} is damaged, or was not written by `evalake export-baseline`: {error}."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    _require_complete(path, header.run, answered)
    run = replace(
        header.run,
        run_id=f"run-imported-{content_hash([header.run.run_id, sorted(names)])}",
        kind="baseline",
        parent_run_id=None,
        trials_run_id=None,
        parts={},
        variants=[each for each in header.run.variants if each.variant in names],
    )
    if not _is_stored(run, store):
        with RunWriter(store, run) as writer:
            writer.write_inputs(header.cases, header.snapshots)
            for page in _pages(path):
                origin = header.run.run_id
                trials = [each.trial for each in page.trials]
                writer.write_trials(
                    [replace(t, reused_from=t.reused_from or origin) for t in trials]
                )
                writer.write_grades(page.trials)
                cells = groupby(page.trials, key=lambda t: (t.trial.case_id, t.trial.variant))
                writer.write(
                    "results", [Result.of(list(cell), tags[key[0]]) for key, cell in cells]
                )
                for verdict in page.verdicts:
                    writer.verdicts.append(verdict)
            commit(store, writer)
    return replace(header.baseline, run_id=run.run_id, created_at=now())


def _require_complete(path: Path, run: Run, answered: dict[str, set[str]]) -> None:
    """A line holds whole cases, so a lost line shows in their count."""
    for each in run.variants:
        if each.variant in answered and (found := len(answered[each.variant])) < each.cases:
            raise InputError(
                f"{path} is incomplete: it has trials for {found:,} of the {each.cases:,} cases "
                f'of "{each.variant}". Write it again with `evalake export-baseline`.'
            )


def _is_stored(run: Run, store: Store) -> bool:
    try:
        return store.run(run.run_id).status == "finished"
    except NotFoundError:
        return False


def _lines(path: Path) -> Iterator[bytes]:
    with gzip.open(path) as file:
        while line := file.readline(MAX_LINE_BYTES):
            yield line


def _pages(path: Path) -> Iterator[_Page]:
    lines = _lines(path)
    next(lines)
    return map(msgspec.json.Decoder(_Page).decode, lines)
