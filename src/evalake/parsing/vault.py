"""Secrets given through the API or the dashboard: kept outside the workspace, each for one origin.

An evaluation file holds only a ticket, such as `vault:3fa9c1d2e4b5a697`, in a secret's place.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

import msgspec

from evalake.errors import InputError, KeyPath, SettingError, StoreError
from evalake.parsing.secrets import protect

TICKET = re.compile(r"vault:[0-9a-f]{16}")
MAX_SECRET_LENGTH = 16_384

_PORTS = {"http": 80, "https": 443}
# Plain enough that no two URL parsers could disagree on where it leads.
_AUTHORITY = re.compile(r"(?:[^@\\\s]*@)?(?:[\w.-]+|\[[0-9a-fA-F:.]+])(?::\d*)?")
_Secrets = dict[str, dict[str, str]]
"""By ticket, then by origin."""


def path() -> Path:
    if chosen := os.environ.get("EVALAKE_VAULT"):
        return Path(chosen).expanduser().resolve()
    home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(home, "evalake", "vault.json").resolve()


def origin_of(url: str) -> str:
    """The scheme, host and port."""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in _PORTS and _AUTHORITY.fullmatch(parts.netloc):
            host = f"[{parts.hostname}]" if "[" in parts.netloc else parts.hostname
            port = "" if parts.port in (None, _PORTS[parts.scheme]) else f":{parts.port}"
            return f"{parts.scheme}://{host}{port}"
    except ValueError:
        pass
    raise SettingError("a saved secret needs a URL that starts with http:// or https:// and a host")


def new_ticket() -> str:
    return f"vault:{os.urandom(8).hex()}"


def save(given: Mapping[str, tuple[str, str]]) -> None:
    """By ticket, an origin and its secret. They replace what the tickets held."""
    with _changing() as secrets:
        for ticket, (origin, secret) in given.items():
            secrets[ticket] = {origin: checked(secret)}


def checked(secret: str) -> str:
    secret = protect(secret.strip(), "saved-secret")
    if not re.fullmatch(r"[ -~]+", secret) or len(secret) > MAX_SECRET_LENGTH:
        raise InputError(
            f"A secret is one line of up to {MAX_SECRET_LENGTH:,} ASCII characters. Paste it again."
        )
    return secret


def forget(tickets: Collection[str]) -> None:
    if not _read().keys().isdisjoint(tickets):
        with _changing() as secrets:
            for ticket in tickets:
                secrets.pop(ticket, None)


def origin_saved(ticket: str) -> str | None:
    """Where the ticket's secret may be sent. None when this machine does not have it."""
    return next(iter(_read().get(ticket, ())), None)


def redeem(value: str, origin: str, at: KeyPath = ()) -> str:
    """The secret that a ticket stands for, if it was saved for this origin."""
    saved = _read().get(value.strip(), {})
    if origin not in saved:
        why = f"was saved for {next(iter(saved))}" if saved else "is not saved on this machine"
        raise SettingError(
            f"this secret {why}, so it is not sent to {origin}. Enter it again on the dashboard's"
            ' Evaluations page, or read it from the environment with "${NAME}"',
            at,
        )
    # A service may echo the token without its scheme.
    protect(saved[origin].rpartition(" ")[2], "saved-secret")
    return protect(saved[origin], "saved-secret")


def is_ticket(value: object) -> bool:
    return isinstance(value, str) and TICKET.fullmatch(value.strip()) is not None


def _read() -> _Secrets:
    try:
        return msgspec.json.decode(path().read_bytes(), type=_Secrets)
    except FileNotFoundError:
        return {}
    except OSError, msgspec.DecodeError:
        raise StoreError(f"Cannot read the saved secrets in {path()}.") from None


@contextmanager
def _changing() -> Iterator[_Secrets]:
    from filelock import FileLock

    file = path()
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(f"{file}.lock", timeout=60):
            secrets = _read()
            yield secrets
            # A temporary file is its owner's alone from the start.
            with NamedTemporaryFile(dir=file.parent, delete=False) as draft:
                draft.write(msgspec.json.encode(secrets))
                draft.flush()
                os.fsync(draft.fileno())
            Path(draft.name).replace(file)
    except OSError as error:
        raise StoreError(f"Cannot write {file}: {error.strerror or error}.") from None
