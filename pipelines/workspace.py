"""A workspace as Dagster definitions."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg

from evalake.assets.evaluation import EvaluationAssets, evaluation_assets
from evalake.errors import NotFoundError
from evalake.evaluations.outline import Outline, read_outline
from evalake.evaluations.workspace import Workspace
from evalake.pipelines.jobs import Jobs
from evalake.pipelines.sensors import broken_night_sensor, file_sensor
from evalake.records import content_hash

if TYPE_CHECKING:
    from evalake.assets.stages import Stages

RETRIES = dg.RetryPolicy(max_retries=2, delay=5, backoff=dg.Backoff.EXPONENTIAL)


def definitions(workspace: Workspace | Path | str | None = None) -> dg.Definitions:
    """The assets, check, jobs, schedule and sensors of every evaluation in the workspace.

    It reads only the evaluation files, and needs no key. An invalid file fails only its own runs.
    """
    found = Workspace.find(workspace)
    each = [_definitions(outline, prefix, found) for prefix, outline in outlines(found)]
    return dg.Definitions.merge(*each) if each else dg.Definitions()


def outlines(workspace: Workspace) -> Iterator[tuple[str, Outline]]:
    """Each evaluation that has no `skip`, with the name that it has in Dagster."""
    taken: set[str] = set()
    for path in workspace.evaluation_files():
        if not (outline := read_outline(path, workspace)).skip:
            taken.add(prefix := prefix_of(outline, workspace, taken))
            yield prefix, outline


def prefix_of(outline: Outline, workspace: Workspace, taken: Collection[str]) -> str:
    prefix = re.sub(r"[^a-z0-9]+", "_", outline.name.lower())[:60].strip("_")
    if prefix and prefix not in taken:
        return prefix
    return f"{prefix or 'evaluation'}_{content_hash(workspace.relative(outline.path), 3)}"


def _definitions(outline: Outline, prefix: str, workspace: Workspace) -> dg.Definitions:
    def open_stages(run: dg.DagsterRun, partition: str) -> Stages:
        return _stages(run.run_id, outline.path, partition, workspace)

    assets = evaluation_assets(outline, prefix, open_stages, RETRIES)
    jobs = Jobs.of(assets)
    scheduled = outline.schedule.cron is not None
    return dg.Definitions(
        assets=assets.assets,
        asset_checks=[assets.gate],
        jobs=jobs,
        schedules=[_schedule(assets, jobs)] if scheduled else [],
        sensors=[
            file_sensor(assets, jobs, workspace),
            broken_night_sensor(assets, jobs, workspace),
        ],
    )


def _schedule(assets: EvaluationAssets, jobs: Jobs) -> dg.ScheduleDefinition:
    outline = assets.outline

    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        # The key follows from the tick, so that a tick that is evaluated twice is one night.
        due = context.scheduled_execution_time.astimezone(UTC)
        key = f"night-{due:%Y%m%d-%H%M%S}-{content_hash(assets.prefix, 3)}"
        context.instance.add_dynamic_partitions(str(assets.partitions.name), [key])
        return dg.RunRequest(run_key=key, partition_key=key)

    return dg.ScheduleDefinition(
        name=f"{assets.prefix}_nightly",
        job=jobs.night,
        cron_schedule=outline.schedule.cron,
        execution_timezone=outline.schedule.timezone,
        execution_fn=tick,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


@lru_cache(maxsize=1)
def _stages(dagster_run_id: str, path: Path, partition: str, workspace: Workspace) -> Stages:
    """Loaded once for the steps of a Dagster run that share a process."""
    from evalake.api.common import open_store
    from evalake.api.nights import under_schedule
    from evalake.api.runs import load
    from evalake.assets.stages import Stages, run_id_of
    from evalake.runner.shards import Shards

    outline = read_outline(path, workspace)
    schedule, environment = outline.schedule, outline.schedule.environment
    with suppress(NotFoundError):
        environment = open_store(workspace).run(run_id_of(outline.name, partition)).environment
    _, terms = under_schedule(schedule, environment)
    evaluation = load(path, environment=environment, workspace=workspace)
    return Stages(evaluation, partition, terms, Shards(schedule.shards, schedule.dask))
