"""The text of an evaluation file, kept so that errors can name a line."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evalake.errors import InputError, SettingError
from evalake.parsing.yaml import line_of


@dataclass(frozen=True)
class EvaluationSource:
    path: Path
    name: str
    """The path as messages show it."""
    text: str

    @contextmanager
    def placing(self, *keys: str | int) -> Iterator[None]:
        """Give a `SettingError` from inside, whose path starts at `keys`, its file and line."""
        try:
            yield
        except SettingError as error:
            placed = error.under(*keys)
            line = f", line {line_of(self.text, placed.at)}" if placed.at else ""
            raise InputError(f"{self.name}{line}: {placed}") from None
