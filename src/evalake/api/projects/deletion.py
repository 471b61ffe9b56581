"""Deleting a project with its history, which a later one of the same name must not inherit."""

import shutil
from contextlib import suppress

import polars as pl

from evalake.api.common import open_store
from evalake.api.editing.files import delete_evaluation
from evalake.api.jobs import list_jobs
from evalake.api.projects import Project
from evalake.errors import InputError
from evalake.evaluations.editing.draft import Draft
from evalake.storage.files import write_parquet, writing
from evalake.storage.sql import entry_tables


def delete_project(project: Project) -> None:
    """Its file, saved secrets, runs, tests and jobs, and the dataset that was made with it."""
    draft, workspace = project.draft, project.draft.workspace
    store = open_store(workspace)
    run_ids = [run.run_id for run in store.runs(project.name)]
    # The file goes last, so that a deletion which is cut short can be asked for again.
    for kind in entry_tables().values():
        for path in store.entry_files(kind):
            rows = pl.read_parquet(path, glob=False, hive_partitioning=False)
            owned = {
                "evaluation": pl.col("evaluation").str.to_lowercase()
                == pl.lit(project.name.lower()),
                "run_id": pl.col("run_id").is_in(run_ids),
                "path": pl.col("path") == pl.lit(project.file),
            }
            matches = [match for column, match in owned.items() if column in rows.columns]
            kept = rows.remove(pl.any_horizontal(False, *matches))
            if kept.is_empty():
                path.unlink()
            elif kept.height < rows.height:
                write_parquet(path, kept)
    with writing(store.root):
        for run_id in run_ids:
            shutil.rmtree(store.folder(run_id))
        for job in list_jobs(project.name, workspace=workspace):
            for path in (store.root / "jobs").glob(f"{job.job_id}.*"):
                path.unlink()
        deleted = delete_evaluation(project.file, forget_secrets=True, workspace=workspace)
        for path in (store.root / "trash").glob(f"{deleted.undo_id}.*"):
            path.unlink()
        own = draft.path.parent / "datasets" / f"{draft.path.stem}.jsonl"
        with suppress(InputError):  # a file that cannot be read might name it
            others = [Draft.read(workspace, path) for path in workspace.evaluation_files()]
            if own in draft.files().values() and not any(own.name in each.text for each in others):
                own.unlink(missing_ok=True)
