"""Read-only SQL. DuckDB runs in memory over the files, so it locks nobody out."""

import glob
import pkgutil
import re
from collections.abc import Sequence
from importlib import import_module
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
import polars as pl

from evalake import records
from evalake.errors import InputError, suggest
from evalake.records import Entry, Run
from evalake.storage.files import damaged, is_whole, require_whole
from evalake.storage.frames import frame_of, schema_of
from evalake.storage.tables import ANSWER_TABLES, TABLES, RunRow, SummaryRow

if TYPE_CHECKING:
    from evalake.storage.store import Store

TIME_LIMIT_MS = 120_000
MEMORY_LIMIT = "4GB"
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": MEMORY_LIMIT,
    "temp_directory": "",
}
_PLAIN_TYPES = {"hugeint": "bigint", "decimal": "double", "interval": "varchar"}
# A missing file fails its whole view unopened, and after a crash the log cannot be read.
_NOT_LOGGED = (duckdb.IOException, duckdb.FatalException, duckdb.InternalException)
_OPENED = "select distinct path from duckdb_logs_parsed('FileSystem') where path like '%.parquet'"
_RUN_VIEWS = ("runs", "cases", "variants", "trials", "tool_calls", "grades", "results", "calls")


def view_names() -> list[str]:
    return list(dict.fromkeys([*_RUN_VIEWS, *_view_files(), *entry_tables()]))


def run_query(
    store: Store, query: str, params: Sequence[Any] | None, limit: int | None
) -> pl.DataFrame:
    linked: list[Path] = []
    try:
        with duckdb.connect(config=_CONFIG) as db:
            _require_one_read(db, query)
            _Views(db, store, linked).create(_mentioned(query, view_names()) or view_names())
            db.execute(
                "set allowed_directories = ?", [[str(store.root), glob.escape(str(store.root))]]
            )
            db.execute(f"set max_execution_time = {TIME_LIMIT_MS}")
            db.execute("call enable_logging('FileSystem', storage = 'memory')")
            db.execute("set TimeZone = 'UTC'; set enable_external_access = false")
            db.execute("set lock_configuration = true")
            try:
                found = db.sql(query, params=params)
                return _plain_frame(found if limit is None else found.limit(limit))
            finally:
                # Damage can decode as other values, or fail as a mistake would. Checking only what
                # was opened keeps a query of one run quick, and possible, whatever the state of
                # the others.
                require_whole([Path(path) for (path,) in db.sql(_OPENED).fetchall()])
    except (duckdb.Error, UnicodeDecodeError, RuntimeError) as error:
        if isinstance(error, _NOT_LOGGED):
            require_whole(linked)
        if unknown := re.search(r"Table with name \"?(\w+)\"? does not exist", str(error)):
            raise InputError(
                f'There is no view "{unknown[1]}". {suggest(unknown[1], view_names())}'
            ) from None
        raise InputError(str(error)) from None


def _plain_frame(found: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """A sum would otherwise be a decimal, which JSON holds as text. Polars has no intervals."""
    columns = [
        f"#{number}::{_PLAIN_TYPES[kind.id]}" if kind.id in _PLAIN_TYPES else f"#{number}"
        for number, kind in enumerate(found.types, 1)
    ]
    frame: pl.DataFrame = found.project(", ".join(columns)).pl()
    frame.columns = found.project("*").columns  # which numbers a name that is used twice
    return frame


def _require_one_read(db: duckdb.DuckDBPyConnection, query: str) -> None:
    # DuckDB lets `COPY ... TO` write wherever it may read, so the statement's kind is the guard.
    statements = db.extract_statements(query)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        hint = (
            " List a PIVOT's columns: ON variant IN ('v1', 'v2')."
            if "pivot" in query.lower()
            else ""
        )
        raise InputError(f"The store is read-only: give exactly one SELECT statement.{hint}")


def _mentioned(text: str, names: Sequence[str]) -> list[str]:
    words = set(re.findall(r"\w+", text.lower()))
    return [name for name in names if name in words]


def _view_files() -> dict[str, str]:
    found = (files("evalake.storage") / "views").iterdir()
    return {path.name.removesuffix(".sql"): path.read_text() for path in sorted(found, key=str)}


def entry_tables() -> dict[str, type[Entry]]:
    for module in pkgutil.iter_modules(records.__path__):
        import_module(f"{records.__name__}.{module.name}")
    return {kind.table: kind for kind in Entry.__subclasses__()}


class _Views:
    """Creates only the views that a query needs. `stored.NAME` is a table of the store."""

    def __init__(self, db: duckdb.DuckDBPyConnection, store: Store, linked: list[Path]) -> None:
        self.db, self.store, self.runs, self.linked = db, store, store.runs(), linked
        self.finished = [run for run in self.runs if run.status == "finished"]
        self.created: set[str] = set()
        db.execute("create schema stored")

    def create(self, names: Sequence[str]) -> None:
        definitions = _view_files()
        for name in names:
            sql = definitions.get(name, f"create view {name} as from stored.{name}")
            for table in set(re.findall(r"stored\.(\w+)", sql)) - self.created:
                self._create_stored(table)
                self.created.add(table)
            self.db.execute(sql)

    def _create_stored(self, table: str) -> None:
        if table == "runs":
            self._load(table, RunRow, [(run, RunRow.of(run)) for run in self.runs])
        elif table == "summaries":
            self._load(
                table,
                SummaryRow,
                [(run, row) for run in self.finished for row in SummaryRow.all_of(run)],
            )
        elif table in TABLES:
            self._link_runs(table)
        else:
            kind = entry_tables()[table]
            if paths := self._linked(table, self.store.entry_files(kind), schema_of(kind)):
                source = _read_parquet(paths, ", union_by_name = true")
                self.db.execute(f"create view stored.{table} as from {source}")

    def _link_runs(self, table: str) -> None:
        # A stopped run has no results yet, but its calls were paid for.
        runs = self.runs if table == "calls" else self.finished
        # A run that only graded again shows the answers of the run that it points at.
        points = table in ANSWER_TABLES
        own = {
            r.run_id: self.store.files(table, r) for r in runs if not (points and r.trials_run_id)
        }
        regrades = [(r, id_) for r in runs if points and (id_ := r.trials_run_id) in own]
        schema = pl.Schema({"run_id": pl.String(), **schema_of(TABLES[table])})
        if not (paths := self._linked(table, list(chain(*own.values())), schema)):
            return
        # From the folder's name, so that a filter on it opens no other run's files.
        folder = "parse_path(filename)[-2]"
        selects = [f"select {folder} as run_id, * exclude (run_id) from {_read_parquet(paths)}"]
        for run, answered in regrades:
            source = _read_parquet(list(dict.fromkeys([paths[0], *own[answered]])))
            variants = ", ".join(_quoted(each.variant) for each in run.variants)
            selects.append(
                f"select {_quoted(run.run_id)} as run_id, * exclude (run_id) from {source}"
                f" where {folder} = {_quoted(answered)} and variant in [{variants}]"
            )
        self.db.execute(f"create view stored.{table} as {' union all '.join(selects)}")

    def _load(self, table: str, kind: type[Any], rows: list[tuple[Run, Any]]) -> None:
        run_ids = pl.Series("run_id", [run.run_id for run, _ in rows], pl.String)
        self._copy(table, frame_of(kind, [row for _, row in rows]).insert_column(0, run_ids))

    def _copy(self, table: str, frame: pl.DataFrame) -> None:
        self.db.register("frame", frame.to_arrow())
        self.db.execute(f"create table stored.{table} as from frame")
        self.db.unregister("frame")

    def _linked(self, table: str, paths: list[Path], schema: pl.Schema) -> list[Path]:
        """With a whole file first, which DuckDB always opens. No files make an empty table."""
        if not paths:
            self._copy(table, schema.to_frame())
            return []
        self.linked += paths
        if not (first := next(filter(is_whole, paths), None)):
            raise damaged(paths[0])
        return list(dict.fromkeys([first, *paths]))


def _read_parquet(paths: list[Path], options: str = "") -> str:
    listed = ", ".join(_quoted(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false{options})"


def _quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
