"""The Dagster instance that lives in a workspace's store."""

from importlib.resources import files
from pathlib import Path

import dagster as dg
from filelock import FileLock

from evalake.api.common import open_store
from evalake.evaluations.workspace import Workspace
from evalake.storage.files import write_atomically
from evalake.storage.writer import create_store


def dagster_home(workspace: Workspace) -> Path:
    """With evalake's own settings, so that telemetry is off whatever DAGSTER_HOME says."""
    store = open_store(workspace)
    create_store(store)
    settings = store.root / "dagster" / "dagster.yaml"
    wanted = (files("evalake.pipelines") / "dagster.yaml").read_bytes()
    if not settings.is_file() or settings.read_bytes() != wanted:
        write_atomically(settings, wanted)
    return settings.parent


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    home = dagster_home(workspace)
    with FileLock(home / "opening.lock"):  # the first one creates the tables
        return dg.DagsterInstance.from_config(str(home))
