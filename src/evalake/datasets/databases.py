"""Rows from Parquet files and SQLite queries."""

import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from typing import Any

import msgspec

from evalake.datasets.fields import COMMON_NAMES
from evalake.datasets.source import Row, Source
from evalake.datasets.tables import column_names
from evalake.errors import InputError
from evalake.parsing.text import fold

QUERY_TIMEOUT_S = 60

_TEXT_COLUMNS = COMMON_NAMES - {"id", fold("case_id")}
_UUID_GROUPS = r"(.{8})(.{4})(.{4})(.{4})(.{12})"
_READING = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)


def parquet_rows(source: Source) -> Iterator[Row]:
    import polars as pl

    try:
        table = pl.scan_parquet(source.path, glob=False)
        schema = table.collect_schema()  # in `collect_batches`, a panic over a type gives no rows
        if pl.Binary in schema.values():
            table = table.with_columns(
                pl.col(name).bin.encode("hex").str.replace(_UUID_GROUPS, "$1-$2-$3-$4-$5")
                for name in _uuid_columns(source)
            )
        # Through text, or 0.1 would widen to 0.10000000149.
        table = table.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
        batches = table.collect_batches(chunk_size=2_000)
        yield from _rows((row for each in batches for row in each.iter_rows(named=True)), source)
    except InputError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        cause = re.split(r"\n|\\n", str(error))[0].rpartition('ErrString("')[2]
        raise InputError(f"{source.name}: cannot read the Parquet file: {cause}") from None


def _uuid_columns(source: Source) -> list[str]:
    """Polars reads them as plain bytes."""
    import pyarrow.parquet

    with source.path.open("rb") as file:
        columns = pyarrow.parquet.ParquetFile(file).schema
    return [c.name for c in columns if c.logical_type.type == "UUID" and c.path == c.name]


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
            yield from _rows((dict(zip(columns, row, strict=False)) for row in cursor), source)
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


def _rows(records: Iterable[dict[str, Any]], source: Source) -> Iterator[Row]:
    for number, record in enumerate(records, 1):
        # A table that was imported from CSV files keeps their blank rows and repeated headers.
        if all(v is None or (type(v) is str and not v.strip()) for v in record.values()):
            continue
        if len(record) > 1 and all(k.lstrip("\ufeff") == v for k, v in record.items()):
            continue
        place = f"{source.name}, row {number}"
        for name, value in record.items():
            match value:
                case bytes() if fold(name) in _TEXT_COLUMNS:
                    raise InputError(f'{place}, column "{name}": it holds bytes. Cast it to text.')
                # pandas saves whole numbers with a gap as floats, and dates as timestamps.
                case float() if value.is_integer() and abs(value) < 2**53:
                    record[name] = int(value)
                case datetime(hour=0, minute=0, second=0, microsecond=0, tzinfo=None):
                    record[name] = value.date()
        yield Row(_as_json(record), place)


def _as_json(record: dict[str, Any]) -> dict[str, Any]:
    """Dates and decimals become text, bytes become base64, and NaN becomes null."""
    return msgspec.json.decode(msgspec.json.encode(record), type=dict[str, Any])
