"""Reading the text files that a user names."""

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
