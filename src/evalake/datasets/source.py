"""The file behind a dataset, and the rows that every reader makes of it."""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalake.errors import InputError
from evalake.parsing.files import ENCODING

MB = 1_000_000
MAX_FILE_SIZE = 2_000 * MB
MAX_DOCUMENT_SIZE = 500 * MB
MAX_ROW_SIZE = 100 * MB


class Row(Struct, gc=False):
    """One record of a dataset, and where it was read: `cases.csv, line 4`."""

    fields: dict[str, Any]
    place: str


@dataclass(frozen=True)
class Source:
    """A file to read, and what messages call it."""

    path: Path
    name: str
    gzipped: bool = False

    def lines(self, limit: int = MAX_FILE_SIZE) -> Iterator[str]:
        """The lines, with a blank for each end of a code fence that was pasted around them all."""
        lines = self.raw_lines(limit)
        first = list(islice(lines, 1))
        if not first or not first[0].startswith("```"):
            return chain(first, lines)
        inside = ["\n", *lines]
        last = max((i for i, line in enumerate(inside) if line.strip()), default=0)
        return iter(inside[:last] if inside[last].strip() == "```" else inside)

    def raw_lines(self, limit: int) -> Iterator[str]:
        """The lines, with their endings as they are."""
        opener = gzip.open if self.gzipped else open
        size = 0
        try:
            with opener(self.path, "rt", encoding=ENCODING, newline="") as file:
                while line := file.readline(MAX_ROW_SIZE + 1):
                    size += len(line)
                    if size > limit:
                        raise self.too_large(limit)
                    if len(line) > MAX_ROW_SIZE:
                        raise InputError(
                            f"{self.name}: a line is longer than {MAX_ROW_SIZE // MB} MB."
                        )
                    yield line
        except UnicodeDecodeError:
            raise InputError(
                f"{self.name}: this is not UTF-8 text. Save it again as UTF-8 "
                '(in Excel: "CSV UTF-8").'
            ) from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name}: cannot unpack it: {error}.") from None
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}.") from None

    def text(self) -> str:
        return "".join(self.lines(MAX_DOCUMENT_SIZE))

    def too_large(self, limit: int) -> InputError:
        return InputError(
            f"{self.name}: it holds more than {limit // MB:,} MB, the limit for its format. "
            "Split it into several datasets."
        )
