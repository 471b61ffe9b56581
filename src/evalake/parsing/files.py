"""Reading the text files that a user names, and replacing a file whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evalake.errors import InputError

ENCODING = "utf-8-sig"
MAX_TEXT_LENGTH = 50_000_000


def read_text(path: Path, newline: str | None = None) -> str:
    try:
        with path.open(encoding=ENCODING, newline=newline) as file:
            text = file.read(MAX_TEXT_LENGTH + 1)
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"{str(path)!a} cannot be the name of a file.") from None
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"{path} is over the limit of {MAX_TEXT_LENGTH:,} characters.")
    return text


def read_prompt(path: Path) -> str:
    """An empty file is one that was not saved or generated, and would test no prompt at all."""
    if not (text := read_text(path)).strip():
        raise InputError(f"{path} is empty. Write the prompt in it, or name no file to send none.")
    return text


def is_there(path: Path) -> bool:
    """Raises `OSError` when that cannot be told, as without permission. `Path.exists` says no."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError, ValueError:
        return False
    return True


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """An empty file that takes the place and the permissions of `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.parent / f".evalake-{os.urandom(4).hex()}.tmp"
    draft.touch(exist_ok=False)
    try:
        if path.is_file():
            shutil.copymode(path, draft)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_to_disk(path: Path, content: bytes | memoryview) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
