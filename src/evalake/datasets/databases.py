"""Rows from Parquet files and SQLite queries."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import msgspec

from evalake.datasets.source import Row, Source
from evalake.datasets.tables import column_names
from evalake.errors import InputError

QUERY_TIMEOUT_S = 60

_READING = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)


def parquet_rows(source: Source) -> Iterator[Row]:
    import polars as pl

    number = 0
    try:
        for batch in pl.scan_parquet(source.path, glob=False).collect_batches(chunk_size=2_000):
            for record in batch.iter_rows(named=True):
                number += 1
                yield Row(_as_json(record), f"{source.name}, row {number}")
    except (pl.exceptions.PolarsError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source.name}: cannot read the Parquet file: {cause}") from None


def sqlite_rows(
    source: Source, query: str | None, params: list[Any] | dict[str, Any] | None
) -> Iterator[Row]:
    if not query:
        raise InputError(f"{source.name}: a database needs a query, such as SELECT * FROM cases.")
    deadline = time.monotonic() + QUERY_TIMEOUT_S
    try:
        with closing(sqlite3.connect(f"{source.path.resolve().as_uri()}?mode=ro", uri=True)) as db:
            db.set_authorizer(_authorize)
            db.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
            cursor = db.execute(query, params or ())
            columns = column_names([each[0] for each in cursor.description or ()], source.name)
            for number, values in enumerate(cursor, 1):
                record = dict(zip(columns, values, strict=False))
                yield Row(_as_json(record), f"{source.name}, row {number}")
    except sqlite3.Error as error:
        cause = str(error).rstrip(".")
        if "authoriz" in cause or "one statement" in cause or "readonly" in cause:
            cause = "it must be one SELECT statement"
        elif cause == "interrupted":
            cause = f"it took more than {QUERY_TIMEOUT_S} seconds"
        raise InputError(f"{source.name}: cannot run the query: {cause}.") from None


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    # SQLite asks to update its schema when a query first uses json_each or the like.
    reads = action in _READING or (action == sqlite3.SQLITE_UPDATE and table == "sqlite_master")
    return sqlite3.SQLITE_OK if reads else sqlite3.SQLITE_DENY


def _as_json(record: dict[str, Any]) -> dict[str, Any]:
    """Dates and decimals become text, bytes become base64, and NaN becomes null."""
    return msgspec.json.decode(msgspec.json.encode(record), type=dict[str, Any])
