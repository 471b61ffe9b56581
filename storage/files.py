"""Files that appear whole or not at all, and errors that name them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import polars as pl

from evalake.errors import StoreError

ROW_GROUP = 2_000


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Cannot write {path}: {error.strerror}. Nothing stored is lost."
        ) from None


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_parquet(path: Path, frame: pl.DataFrame) -> None:
    content = BytesIO()
    frame.write_parquet(content, row_group_size=ROW_GROUP)
    write_atomically(path, content.getbuffer())


def scan_parquet(paths: Sequence[Path], schema: pl.Schema) -> pl.LazyFrame:
    """Files written before a column existed read it as null."""
    if not paths:
        return schema.to_frame(eager=False)
    # Polars does not say which file it could not open.
    if damaged := next((path for path in paths if not is_whole(path)), None):
        raise StoreError(f"{damaged} is missing or damaged. Restore it from a backup.")
    return pl.scan_parquet(
        list(paths),
        schema=schema,
        glob=False,
        hive_partitioning=False,
        missing_columns="insert",
        extra_columns="ignore",
    )


def collect(frame: pl.LazyFrame, place: Path) -> pl.DataFrame:
    try:
        return frame.collect()
    except (pl.exceptions.ComputeError, pl.exceptions.PanicException, OSError) as error:
        raise StoreError(f"{place} is damaged: {error}") from None


def is_whole(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            file.seek(-4, os.SEEK_END)
            return file.read() == b"PAR1"
    except OSError:
        return False
