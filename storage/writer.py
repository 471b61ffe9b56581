"""Writing one run: journals while it goes, Parquet by the page, the manifest last."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from types import TracebackType
from typing import Any, Self

import msgspec
import polars as pl
from filelock import FileLock, Timeout

from evalake.errors import InputError
from evalake.parsing.secrets import redact
from evalake.records import Case, GradedTrial, Run, Snapshot, Trial, now
from evalake.storage.files import write_atomically, write_parquet, writing
from evalake.storage.frames import frame_of
from evalake.storage.journal import Journal
from evalake.storage.manifests import FORMAT, LOCK, MANIFEST, Manifests
from evalake.storage.tables import (
    TABLES,
    CallRow,
    CaseRow,
    GradeRow,
    RunRow,
    SummaryRow,
    ToolCallRow,
    TrialCalls,
    TrialRow,
    VerdictRow,
)

ROWS_PER_PART = 50_000
VERDICT_JOURNAL = "verdicts.jsonl"


class RunWriter:
    """The one writer of a run that is not finished. Opening it again continues the run."""

    def __init__(self, store: Manifests, run: Run) -> None:
        self.store, self.run = store, run
        self.folder = store.folder(run.run_id)
        self.trials = Journal(self.folder / "trials.jsonl", Trial)
        self.calls = Journal(self.folder / "calls.jsonl", CallRow)
        """Paid calls that are part of no trial, such as a judge's."""
        self.verdicts = Journal(self.folder / VERDICT_JOURNAL, VerdictRow)
        # Long enough for a reader that is only looking whether the run is alive.
        self._lock = FileLock(self.folder / LOCK, timeout=1, thread_local=False)

    def __enter__(self) -> Self:
        create_store(self.store)
        try:
            with writing(self.folder):
                self.folder.mkdir(parents=True, exist_ok=True)
                self._lock.acquire()
        except Timeout:
            raise InputError(f"Run {self.run.run_id} is still going in another process.") from None
        try:
            if (self.folder / MANIFEST).exists() and self.store.run(
                self.run.run_id
            ).status == "finished":
                raise InputError(f"Run {self.run.run_id} is finished, and never changes.")
            self.run.status, self.run.stop_reason = "running", None
            self.save()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        for journal in (self.trials, self.calls, self.verdicts):
            with suppress(OSError):
                journal.close()
        self._lock.release()
        if self.run.status != "finished":
            self.run.status = "interrupted"

    def save(self) -> None:
        write_atomically(self.folder / MANIFEST, msgspec.json.encode(redact(self.run)))

    def restart(self, *tables: str) -> None:
        """Write these tables from their first part again."""
        for table in tables:
            self.run.parts.pop(table, None)

    def write(self, table: str, rows: Sequence[Any]) -> pl.DataFrame:
        """Add the rows as the table's next part, and return them as a frame."""
        return self.write_frame(table, frame_of(TABLES[table], rows))

    def write_frame(self, table: str, frame: pl.DataFrame) -> pl.DataFrame:
        if frame.height:
            number = self.run.parts.get(table, 0)
            path = self.store.part(self.run.run_id, table, number)
            write_parquet(path, frame.select(pl.lit(self.run.run_id).alias("run_id"), pl.all()))
            self.run.parts[table] = number + 1
        return frame

    def write_inputs(self, cases: Sequence[Case], snapshots: Sequence[Snapshot]) -> None:
        self.restart("cases", "variants")
        self._write_all(
            "cases", (redact(CaseRow.of(case, i)) for i, case in enumerate(cases)), 5_000
        )
        self.write("variants", [redact(snapshot) for snapshot in snapshots])

    def write_trials(self, page: Sequence[Trial]) -> None:
        """A page holds whole cases, in dataset order."""
        self.write("trials", [TrialRow.of(trial) for trial in page])
        with_tools = (trial for trial in page if trial.transcript.tool_calls)
        self.write("tool_calls", [row for trial in with_tools for row in ToolCallRow.all_of(trial)])

    def write_grades(self, page: Sequence[GradedTrial]) -> pl.DataFrame:
        rows = [GradeRow.of(each.trial, grade) for each in page for grade in each.grades]
        return self.write("grades", redact(rows))

    def write_calls(self) -> pl.DataFrame:
        """Every call that this run paid for, those of trials that were later replaced too."""
        self.restart("calls")
        journal = Journal(self.trials.path, TrialCalls)
        paid = (trial for _, trial in journal if trial.reused_from is None)
        answers = (CallRow.of(call, trial) for trial in paid for call in trial.transcript.calls)
        frames = [
            *self._write_all("calls", answers),
            *self._write_all("calls", (row for _, row in self.calls)),
        ]
        calls = pl.concat(frames)
        self.run.calls, self.run.unpriced_calls = calls.height, calls["cost_usd"].null_count()
        priced = calls.height > self.run.unpriced_calls
        self.run.cost_usd = float(calls["cost_usd"].sum()) if priced else None
        return calls

    def commit(self) -> Run:
        self.restart("verdicts", "summaries", "runs")
        self._write_all("verdicts", (row for _, row in self.verdicts))
        self.write("summaries", SummaryRow.all_of(self.run))
        finished = msgspec.structs.replace(self.run, status="finished", finished_at=now())
        self.write("runs", [redact(RunRow.of(finished))])
        write_atomically(self.folder / MANIFEST, msgspec.json.encode(redact(finished)))
        self.run.status, self.run.finished_at = finished.status, finished.finished_at
        for journal in (self.trials, self.calls, self.verdicts):
            journal.delete()
        self._delete_leftovers()
        return self.run

    def _write_all(
        self, table: str, rows: Iterable[Any], size: int = ROWS_PER_PART
    ) -> list[pl.DataFrame]:
        remaining = iter(rows)
        frames = [self.write(table, list(islice(remaining, size)))]
        while frames[-1].height == size:
            frames.append(self.write(table, list(islice(remaining, size))))
        return frames

    def _delete_leftovers(self) -> None:
        """Parts of an earlier attempt would show as extra rows to whoever reads `*.parquet`."""
        run = self.run
        kept = {
            self.store.part(run.run_id, table, n)
            for table, count in run.parts.items()
            for n in range(count)
        }
        for path in {*self.folder.glob("*.parquet"), *self.folder.glob(".*.tmp")} - kept:
            path.unlink()


def create_store(store: Manifests) -> None:
    if not (store.root / "format").exists():
        write_atomically(store.root / ".gitignore", b"*\n")
        write_atomically(store.root / "format", f"{FORMAT}\n".encode())
