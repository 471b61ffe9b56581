"""Freeing a run's transcripts. Its results, grades, costs and timings stay."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import polars as pl

from evalake.records import Run, now
from evalake.storage.files import collect, require_whole, write_atomically, write_parquet, writing
from evalake.storage.manifests import MANIFEST
from evalake.storage.store import Store


def transcript_files(store: Store, run: Run) -> list[Path]:
    """The run's own files that still hold transcripts."""
    trials = [] if run.trials_run_id else store.files("trials", run)
    if run.pruned_at:
        trials = [path for path in trials if _has_transcripts(path)]
    folder = store.folder(run.run_id)
    # A kill just after the commit leaves the journals behind.
    journals = folder.glob("*.jsonl") if run.status == "finished" else ()
    return [*sorted(folder.glob("tool_calls-*.parquet")), *journals, *trials]


def size_of(paths: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.exists())


def prune_run(store: Store, run: Run, regrades: Sequence[Run]) -> None:
    """The manifests say so first, so a kill leaves only bytes that the next prune frees.

    `regrades` are the runs that point at this one's answers.
    """
    files = transcript_files(store, run)
    for each in (*regrades, run):
        if each.pruned_at is None:
            parts = {table: n for table, n in each.parts.items() if table != "tool_calls"}
            pruned = msgspec.structs.replace(each, pruned_at=now(), parts=parts)
            write_atomically(store.folder(each.run_id) / MANIFEST, msgspec.json.encode(pruned))
    nothing = pl.lit(None, pl.String)
    for path in files:
        if path.name.startswith("trials-"):
            write_parquet(
                path, collect(_scan(path).with_columns(output=nothing, transcript=nothing), path)
            )
        else:
            with writing(path):
                path.unlink(missing_ok=True)


def _scan(path: Path) -> pl.LazyFrame:
    require_whole([path])  # rewriting it would give the damage a good checksum
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _has_transcripts(path: Path) -> bool:
    return collect(_scan(path).select("transcript").head(1), path).item() is not None
