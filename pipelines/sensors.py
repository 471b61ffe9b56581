"""Reacting to edited files, and to nights that fail."""

import dagster as dg
import msgspec

from evalake.assets.evaluation import EvaluationAssets
from evalake.errors import EvalakeError
from evalake.evaluations.outline import Outline, read_outline
from evalake.evaluations.workspace import Workspace
from evalake.parsing.secrets import redact
from evalake.pipelines.jobs import Jobs
from evalake.records import content_hash, new_id

_GOING = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]


class Seen(msgspec.Struct):
    """The file sensor's cursor."""

    files: dict[str, str]
    answers: str
    """Covers what every variant is asked."""
    grades: str


def file_sensor(assets: EvaluationAssets, jobs: Jobs, workspace: Workspace) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{assets.prefix}_files",
        jobs=[jobs.run, jobs.regrade],
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        """Re-grades the last run when graders change, and re-runs what is asked differently."""
        outline = read_outline(assets.outline.path, workspace)
        before = msgspec.json.decode(context.cursor, type=Seen) if context.cursor else None
        if before and before.files == outline.versions:
            return dg.SkipReason("No file has changed.")
        try:
            seen = _see(outline, workspace)
        except EvalakeError as error:
            return dg.SkipReason(redact(str(error)))
        cursor = msgspec.json.encode(seen).decode()
        keys = context.instance.get_dynamic_partitions(str(assets.partitions.name))
        # An evaluation that nobody has run here is never paid for unasked.
        if not keys or not before or (before.answers, before.grades) == (seen.answers, seen.grades):
            return dg.SensorResult(skip_reason="Nothing needs refreshing.", cursor=cursor)
        job, key, added = jobs.regrade, keys[-1], []
        if before.answers != seen.answers:
            job, plain = jobs.run, [each for each in keys if not each.startswith("night")]
            key = plain[-1] if plain else new_id("run")
            added = [] if plain else [assets.partitions.build_add_request([key])]
        going = dg.RunsFilter(statuses=_GOING, tags={"dagster/partition": key})
        if any(run.remote_job_origin for run in context.instance.get_runs(going)):
            return dg.SkipReason(f"Waiting for {key} to finish.")
        return dg.SensorResult(
            run_requests=[dg.RunRequest(job_name=job.name, partition_key=key)],
            dynamic_partitions_requests=added,
            cursor=cursor,
        )

    return sensor


def broken_night_sensor(
    assets: EvaluationAssets, jobs: Jobs, workspace: Workspace
) -> dg.SensorDefinition:
    @dg.run_failure_sensor(
        name=f"{assets.prefix}_broken_nights",
        monitored_jobs=[jobs.night],
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.RunFailureSensorContext) -> None:
        """Tells the webhook of a night that failed, even if its process died."""
        from evalake.api.nights import report_broken_night
        from evalake.assets.stages import run_id_of

        tags, outline = context.dagster_run.tags, assets.outline
        night_id = run_id_of(outline.name, tags.get("dagster/partition", ""))
        if tags.get("dagster/will_retry") == "true" or not night_id.startswith("night"):
            return
        errors = [event.step_failure_data.error for event in context.get_step_failure_events()]
        cause = errors[0].message if errors and errors[0] else context.failure_event.message
        cause = (cause or "").strip().removeprefix("dagster._core.definitions.events.Failure: ")
        night = report_broken_night(
            outline.path, night_id, cause, workspace, outline.schedule.environment
        )
        if night.webhook_error:
            context.log.error(f"The webhook could not be told: {night.webhook_error}")

    return sensor


def _see(outline: Outline, workspace: Workspace) -> Seen:
    """Saving a file without changing what it means starts nothing."""
    from evalake.api.runs import load
    from evalake.evaluations.evaluation import dataset_hash

    evaluation = load(outline.path, environment=outline.schedule.environment, workspace=workspace)
    variants, cases = list(evaluation.variants.values()), evaluation.cases
    evaluation.check(variants, cases, calls=False)
    asked = [
        (each.name, each.hash, content_hash(sorted((c.id, each.request_hash(c)) for c in cases)))
        for each in variants
    ]
    return Seen(
        outline.versions,
        answers=content_hash([asked, evaluation.spec.trials]),
        grades=content_hash([evaluation.grading.hash, dataset_hash(cases)]),
    )
