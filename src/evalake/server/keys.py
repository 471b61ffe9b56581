"""API keys. Only their hashes are kept."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock
from msgspec import Struct

from evalake.api.common import open_store
from evalake.errors import InputError, NotFoundError, StoreError, suggest
from evalake.evaluations.workspace import Workspace
from evalake.records import now
from evalake.storage.files import write_atomically
from evalake.storage.writer import create_store

Role = Literal["owner", "member", "read-only"]


class ApiKey(Struct, kw_only=True):
    key_id: str
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None = None


@dataclass(frozen=True)
class Keys:
    """The file is read at every request, so that a revoked key stops working at once."""

    workspace: Workspace

    def create(self, name: str, role: Role) -> tuple[ApiKey, str]:
        """The key's record, and the key itself, which cannot be had again."""
        secret = f"evk_{secrets.token_urlsafe(32)}"
        key = ApiKey(key_id=f"key-{secrets.token_hex(4)}", name=name, role=role, created_at=now())
        with self._changing() as keys:
            keys[_hash(secret)] = key
        return key, secret

    def revoke(self, name: str) -> ApiKey:
        """By its id, or by a name that only one working key has."""
        with self._changing() as keys:
            working = [key for key in keys.values() if key.revoked_at is None]
            found = [key for key in working if name in (key.key_id, key.name)]
            if not found:
                hint = suggest(name, [each for key in working for each in (key.key_id, key.name)])
                raise NotFoundError(f'No working key has the id or name "{name}". {hint}')
            if len(found) > 1:
                ids = ", ".join(key.key_id for key in found)
                raise InputError(f'Several keys are named "{name}". Give one id: {ids}')
            found[0].revoked_at = now()
        return found[0]

    def all(self) -> list[ApiKey]:
        return list(self._read().values())

    def find(self, secret: str) -> ApiKey | None:
        key = self._read().get(_hash(secret))
        return key if key and key.revoked_at is None else None

    @property
    def _path(self) -> Path:
        return self.workspace.store_path / "api_keys.json"

    def _read(self) -> dict[str, ApiKey]:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, ApiKey])
        except FileNotFoundError:
            return {}
        except OSError, msgspec.DecodeError:
            raise StoreError(f"Cannot read the API keys in {self._path}.") from None

    @contextmanager
    def _changing(self) -> Iterator[dict[str, ApiKey]]:
        create_store(open_store(self.workspace))
        with FileLock(self._path.with_suffix(".lock")):
            keys = self._read()
            yield keys
            write_atomically(self._path, msgspec.json.encode(keys))


def _hash(secret: str) -> str:
    # A key is 256 random bits, so no salt or slow hash would make it harder to guess.
    return hashlib.sha256(secret.encode()).hexdigest()
