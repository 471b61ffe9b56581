"""Files that appear whole or not at all, and errors that name them."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from io import BytesIO
from pathlib import Path

import polars as pl

from evalake.errors import StoreError
from evalake.parsing.files import drafting, write_to_disk

ROW_GROUP = 2_000

# Parquet readers turn damage into a panic or, worse, other values. So each file's footer holds a
# checksum of the file as it is with zeros in that place.
_CRC, _ZEROS = b"crc32:", b"00000000"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Cannot write {path}: {error.strerror}. Nothing stored is lost."
        ) from None


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    with writing(path), drafting(path) as draft:
        write_to_disk(draft, content)


def write_parquet(path: Path, frame: pl.DataFrame) -> None:
    content = BytesIO()
    blank = _CRC + _ZEROS
    frame.write_parquet(content, row_group_size=ROW_GROUP, metadata={"evalake": blank.decode()})
    at = content.getvalue().rindex(blank) + len(_CRC)
    with content.getbuffer() as signed:
        signed[at : at + len(_ZEROS)] = b"%08x" % zlib.crc32(signed)
        write_atomically(path, signed)


def scan_parquet(paths: Sequence[Path], schema: pl.Schema) -> pl.LazyFrame:
    """Files written before a column existed read it as null."""
    if not paths:
        return schema.to_frame(eager=False)
    require_whole(paths)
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


def require_whole(paths: Sequence[Path]) -> None:
    for path in paths:
        if not is_whole(path):
            raise damaged(path)


def damaged(path: Path) -> StoreError:
    lost = f"the folder {path.parent.name}" if path.parents[1].name == "runs" else "it"
    return StoreError(
        f"{path} is missing or damaged. Restore it from a backup, or delete {lost} to do without."
    )


def is_whole(path: Path) -> bool:
    try:
        stat = path.stat()
        return _matches_checksum(path, stat.st_ctime_ns, stat.st_size)
    except OSError:
        return False


@lru_cache(maxsize=16_384)
def _matches_checksum(path: Path, _changed: int, _size: int) -> bool:
    content = path.read_bytes()
    if not content.endswith(b"PAR1"):
        return False
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    if (found := content.rfind(_CRC, max(footer, 0))) < 0:
        return _is_readable(content)  # another program may have rewritten it
    start, end, view = found + len(_CRC), found + len(_CRC + _ZEROS), memoryview(content)
    crc = zlib.crc32(view[end:], zlib.crc32(_ZEROS, zlib.crc32(view[:start])))
    return content[start:end] == b"%08x" % crc


def _is_readable(content: bytes) -> bool:
    try:
        pl.read_parquet(content)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException:
        return False
    return True
