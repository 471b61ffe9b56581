"""Reading runs, and appending entries beside them."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from evalake.parsing.secrets import redact
from evalake.records import Baseline, Case, Entry, GradedTrial, Result, Run, Snapshot, Trial
from evalake.storage.files import collect, scan_parquet, write_parquet
from evalake.storage.frames import frame_of, rows_of, schema_of
from evalake.storage.manifests import Manifests, part_name
from evalake.storage.names import Selection, resolve
from evalake.storage.tables import ANSWER_TABLES, TABLES, CaseRow, GradeRow, Grades, TrialRow
from evalake.storage.writer import create_store

CaseIds = Collection[str] | pl.Series | None
"""None means every case."""


class Store(Manifests):
    """A folder of Parquet files. Readers take no locks, and opening it creates nothing."""

    def resolve(self, name: str, near: Run | None = None) -> Selection:
        """The finished run that an id, `last`, a baseline or an evaluation names.

        `:VARIANT` picks a column. Of several baselines of one name, the one of `near`'s
        evaluation and environment is taken.
        """
        return resolve(name, self, lambda: self.entries(Baseline), near)

    def files(self, table: str, run: Run) -> list[Path]:
        return list(self._files(table, run))

    def scan(self, table: str, run: Run, case_ids: CaseIds = None) -> pl.LazyFrame:
        """One table of one run, or its rows of these cases, in dataset order."""
        return _narrow(
            self._scan(table, run, list(self._parts(table, run, case_ids))), None, case_ids
        )

    def frames(self, table: str, run: Run, case_ids: CaseIds = None) -> Iterator[pl.DataFrame]:
        """The same, a part at a time."""
        for path, own in self._parts(table, run, case_ids).items():
            yield collect(_narrow(self._scan(table, run, [path]), None, own), path)

    def cases(self, run: Run, case_ids: CaseIds = None) -> list[Case]:
        return list(self.iter_cases(run, case_ids))

    def iter_cases(self, run: Run, case_ids: CaseIds = None) -> Iterator[Case]:
        for page in self.frames("cases", run, case_ids):
            yield from (row.case() for row in rows_of(CaseRow, page))

    def snapshots(self, run: Run) -> list[Snapshot]:
        return rows_of(Snapshot, collect(self.scan("variants", run), self.folder(run.run_id)))

    def results(
        self, run: Run, variant: str | None = None, case_ids: CaseIds = None
    ) -> list[Result]:
        rows = _narrow(self.scan("results", run, case_ids), variant, None)
        return rows_of(Result, collect(rows, self.folder(run.run_id)))

    def trials(
        self, run: Run, variant: str | None = None, case_ids: CaseIds = None
    ) -> Iterator[list[Trial]]:
        """Pages of whole cases, each small enough to hold in memory."""
        for rows in self.trial_rows(run, variant, case_ids):
            yield [row.restore() for row in rows]

    def graded(
        self, run: Run, variant: str | None = None, case_ids: CaseIds = None
    ) -> Iterator[list[GradedTrial]]:
        """The pages of `trials`, with their grades."""
        for rows in self.trial_rows(run, variant, case_ids):
            grades = self.grades(run, variant, {row.case_id for row in rows})
            yield [row.graded(grades) for row in rows]

    def trial_rows(
        self, run: Run, variant: str | None = None, case_ids: CaseIds = None, *, brief: bool = False
    ) -> Iterator[list[TrialRow]]:
        """The pages of `trials`, as stored.

        Restoring each row when it is needed, and letting it go, is four times as quick as restoring
        a page of long transcripts. A `brief` one has only its output, error, timing and usage.
        """
        for path, own in self._parts("trials", run, case_ids).items():
            rows = _narrow(self._scan("trials", run, [path]), variant, own)
            frame = collect(rows.with_columns(transcript=None) if brief else rows, path)
            # After the read, since a prune may have come since `run` was looked up.
            self.run(run.trials_run_id or run.run_id).require_transcripts()
            if frame.height:
                yield rows_of(TrialRow, frame)

    def grades(self, run: Run, variant: str | None, case_ids: CaseIds) -> Grades:
        wanted = _narrow(self.scan("grades", run, case_ids), variant, None)
        grades: Grades = defaultdict(list)
        for row in rows_of(GradeRow, collect(wanted, self.folder(run.run_id))):
            grades[row.variant, row.case_id, row.trial].append(row.restore())
        return grades

    def append(self, entry: Entry, *more: Entry) -> None:
        """Add entries of one table. Each call writes a file of its own, so writers never clash."""
        create_store(self)
        name = f"{entry.created_at:%Y%m%d-%H%M%S-%f}-{os.urandom(4).hex()}.parquet"
        frame = frame_of(type(entry), [redact(each) for each in (entry, *more)])
        write_parquet(self.root / entry.table / name, frame)

    def entry_files(self, kind: type[Entry]) -> list[Path]:
        return sorted((self.root / kind.table).glob("*.parquet"))

    def scan_entries(self, kind: type[Entry]) -> pl.LazyFrame:
        return scan_parquet(self.entry_files(kind), schema_of(kind))

    def entries[E: Entry](self, kind: type[E], **equal: str | None) -> list[E]:
        """Oldest first. Keywords keep the entries whose column has that value."""
        frame = self.scan_entries(kind)
        for column, value in equal.items():
            frame = frame.filter(pl.col(column).eq_missing(pl.lit(value)))
        return rows_of(kind, collect(frame, self.root / kind.table))

    def sql(
        self, query: str, params: Sequence[Any] | None = None, limit: int | None = None
    ) -> pl.DataFrame:
        """One read-only query over the views. It cannot write, or read outside the store."""
        from evalake.storage.sql import run_query

        return run_query(self, query, params, limit)

    def _files(self, table: str, run: Run) -> tuple[Path, ...]:
        if table in ANSWER_TABLES and run.trials_run_id:
            run = self.run(run.trials_run_id)
        return _paths(self.folder(run.run_id), table, run.parts.get(table, 0))

    def _parts(self, table: str, run: Run, case_ids: CaseIds) -> dict[Path, CaseIds]:
        """Those that may hold these cases, each with its share of them.

        Otherwise reading by the page would take the square's time.
        """
        paths = self._files(table, run)
        if case_ids is None or len(paths) < 2 or run.status != "finished":
            return dict.fromkeys(paths, case_ids)
        found = _narrow(_index(paths).lazy(), None, case_ids).collect(engine="in-memory")
        shares = found.partition_by("part", as_dict=True)
        return {paths[number]: shares[number,]["case_id"] for (number,) in sorted(shares)}

    def _scan(self, table: str, run: Run, paths: list[Path]) -> pl.LazyFrame:
        frame = scan_parquet(paths, schema_of(TABLES[table]))
        if table in ANSWER_TABLES and run.trials_run_id:
            frame = frame.filter(pl.col("variant").is_in([each.variant for each in run.variants]))
        return frame.select(pl.lit(run.run_id).alias("run_id"), pl.all())


@lru_cache(maxsize=64)
def _paths(folder: Path, table: str, count: int) -> tuple[Path, ...]:
    """Kept, since every page of a large run asks for them again."""
    return tuple(folder / part_name(table, number) for number in range(count))


@lru_cache(maxsize=64)
def _index(paths: tuple[Path, ...]) -> pl.DataFrame:
    """Each `case_id` with the number of a `part` that holds it. A finished run's never change."""
    schema = pl.Schema({"case_id": pl.String()})
    # One by one: a single plan over hundreds of parts takes six times as long.
    return pl.concat(
        collect(scan_parquet([path], schema), path).unique().with_columns(part=number)
        for number, path in enumerate(paths)
    )


def _narrow(frame: pl.LazyFrame, variant: str | None, case_ids: CaseIds) -> pl.LazyFrame:
    if variant is not None:
        frame = frame.filter(pl.col("variant") == pl.lit(variant))
    if case_ids is not None:
        ids = case_ids if isinstance(case_ids, pl.Series) else list(case_ids)
        frame = frame.filter(pl.col("case_id").is_in(pl.Series(ids, dtype=pl.String).implode()))
    return frame
