"""The store's folders, and the manifests that say which runs exist."""

import logging
import os
import re
from pathlib import Path

import msgspec

from evalake.errors import NotFoundError, StoreError
from evalake.parsing.files import is_there
from evalake.records import Run
from evalake.storage.files import damaged

FORMAT = 1
MANIFEST = "manifest.json"
LOCK = "writer.lock"

_decode = msgspec.json.Decoder(Run).decode


def part_name(table: str, number: int) -> str:
    return f"{table}-{number:03}.parquet"


class Manifests:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        # A finished manifest is decoded once, which is what keeps a year of runs quick to list.
        self._finished: dict[str, tuple[int, Run]] = {}
        self._reported: set[str] = set()
        marker = self.root / "format"
        try:
            found = marker.read_bytes().strip() if is_there(marker) else b"%d" % FORMAT
        except OSError as error:
            raise StoreError(f"Cannot read the store {self.root}: {error.strerror}.") from None
        if not found.isdigit():
            raise StoreError(
                f"{marker} is damaged. It should hold just a number, such as {FORMAT}."
            )
        if found != b"%d" % FORMAT:
            raise StoreError(
                f"The store {self.root} has format {found.decode()}, and this evalake reads format"
                f" {FORMAT}. Upgrade evalake."
            )

    def folder(self, run_id: str) -> Path:
        if not re.fullmatch(r"\w[\w.-]{0,200}", run_id):
            raise NotFoundError(f'"{run_id}" is not a run id.')
        return self.root / "runs" / run_id

    def part(self, run_id: str, table: str, number: int) -> Path:
        return self.folder(run_id) / part_name(table, number)

    def run(self, run_id: str) -> Run:
        path = self.folder(run_id) / MANIFEST
        try:
            changed = path.stat().st_mtime_ns
            if (known := self._finished.get(run_id)) and known[0] == changed:
                return known[1]
            run = _decode(path.read_bytes())
        except FileNotFoundError, NotADirectoryError:
            # A run's first file is its manifest, so a later one shows that it has been lost.
            if self.part(run_id, "cases", 0).exists() and not path.exists():
                raise damaged(path) from None
            raise NotFoundError(f'No run "{run_id}". List them with: evalake runs') from None
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError, OSError:
            raise damaged(path) from None
        if run.status == "finished":
            self._finished[run_id] = changed, run
        else:
            run.status = "running" if _is_locked(path.with_name(LOCK)) else "interrupted"
        return run

    def runs(self, evaluation: str | None = None) -> list[Run]:
        """Newest first, whatever their status. A damaged manifest is logged, and left out."""
        found, unreadable = self._read_all()
        for run_id in unreadable.keys() - self._reported:
            self._reported.add(run_id)
            logging.getLogger("evalake").warning("A run is left out: %s", unreadable[run_id])
        if evaluation is not None:
            found = [run for run in found if run.evaluation.casefold() == evaluation.casefold()]
        return sorted(found, key=lambda run: run.started_at, reverse=True)

    def require_listed(self, since: Run | None = None) -> None:
        """Raise if `runs` has left out a run: any, or one that may be newer than `since`."""
        if not self._reported:
            return
        start = since.started_at.timestamp() if since else 0
        for run_id, error in self._read_all()[1].items():
            # Not by the time in its id: a resumed run keeps the id and starts anew.
            if self.folder(run_id).stat().st_mtime >= start:
                raise error

    def _read_all(self) -> tuple[list[Run], dict[str, StoreError]]:
        folder = self.root / "runs"
        found, unreadable = [], {}
        for run_id in os.listdir(folder) if folder.is_dir() else ():  # noqa: PTH208 (names suffice)
            try:
                found.append(self.run(run_id))
            except NotFoundError:
                continue  # being created, or not a run
            except StoreError as error:
                unreadable[run_id] = error
        return found, unreadable


def _is_locked(path: Path) -> bool:
    """A writer holds its run's lock, and the system frees it however the writer dies."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return False  # a read-only copy of a store has no writer
