"""Finding a stored verdict by its key, in any run, finished or not."""

from functools import lru_cache
from pathlib import Path

import polars as pl

from evalake.storage.files import ROW_GROUP, collect, is_whole, scan_parquet
from evalake.storage.frames import schema_of
from evalake.storage.journal import Journal
from evalake.storage.store import Store
from evalake.storage.tables import VerdictRow
from evalake.storage.writer import VERDICT_JOURNAL

# Keys are content hashes, so their first hex digits make a number to search by.
_DIGITS = 15


class StoredVerdicts:
    """Holds 16 bytes per verdict, and reads a row group of them only when one is asked for."""

    def __init__(self, store: Store) -> None:
        self._journalled: dict[str, str] = {}
        self._paths: list[Path] = []
        for run in store.runs():
            if run.status == "finished":
                self._paths += filter(is_whole, store.files("verdicts", run))
            else:
                journal = Journal(store.folder(run.run_id) / VERDICT_JOURNAL, VerdictRow)
                self._journalled |= {row.key: row.verdict for _, row in journal}
        self._files = [scan_parquet([path], schema_of(VerdictRow)) for path in self._paths]
        number = pl.col("key").str.head(_DIGITS).str.to_integer(base=16)
        group = pl.int_range(pl.len(), dtype=pl.UInt32) // ROW_GROUP
        places = [
            file.select(number=number, file=pl.lit(index, pl.UInt32), group=group)
            for index, file in enumerate(self._files)
        ]
        self._places = collect(pl.concat(places).sort("number"), store.root) if places else None
        self._group = lru_cache(maxsize=64)(self._read_group)

    def get(self, key: str) -> str | None:
        """The verdict, as JSON."""
        if key in self._journalled or self._places is None:
            return self._journalled.get(key)
        numbers, wanted = self._places["number"], int(key[:_DIGITS], 16)
        for row in range(numbers.search_sorted(wanted, "left"), len(numbers)):
            number, file, group = self._places.row(row)
            if number != wanted:
                break
            if key in (verdicts := self._group(file, group)):
                return verdicts[key]
        return None

    def _read_group(self, file: int, group: int) -> dict[str, str]:
        rows = self._files[file].slice(group * ROW_GROUP, ROW_GROUP).select("key", "verdict")
        return dict(collect(rows, self._paths[file]).iter_rows())
