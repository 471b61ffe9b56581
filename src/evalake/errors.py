"""The one exception tree. Messages are plain text that says where, what and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches

KeyPath = tuple[str | int, ...]


class EvalakeError(Exception):
    """Base of every error that evalake raises on purpose."""


class InputError(EvalakeError, ValueError):
    """A file, option or name that the user gave is wrong."""


class NotFoundError(InputError):
    """No run, baseline, evaluation or case has the name that the user gave."""


class SettingError(InputError):
    """A setting is wrong. `at` leads to it, so that whoever read the file can name the line."""

    def __init__(self, cause: str, at: KeyPath = ()) -> None:
        self.cause, self.at = cause, at
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in at)
        super().__init__(f"{place.lstrip('.')}: {cause}" if at else cause)

    def under(self, *keys: str | int) -> SettingError:
        """The same error, seen from the settings that contain these."""
        return SettingError(self.cause, (*keys, *self.at))


class NothingSelected(EvalakeError):
    """The filters leave no case, so nothing can be decided."""


class StoreError(EvalakeError):
    """The store cannot be read or written."""


class CallError(EvalakeError):
    """One call failed for good. Its trial or grade is errored and the run goes on."""


class Stopped(EvalakeError):
    """No more calls can be made for now (budget, quota, a long wait). The run can be resumed."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the nearest valid name, or lists them when none is near."""
    names = {choice.lower(): choice for choice in valid}
    if nearest := get_close_matches(name.lower(), names, n=1):
        return f'Did you mean "{names[nearest[0]]}"?'
    listed = sorted(names.values())
    more = ", ..." if len(listed) > 20 else ""
    return f"Choose from: {', '.join(listed[:20])}{more}." if listed else "There are none."
