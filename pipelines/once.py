"""Materializing one partition, in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import dagster as dg

from evalake.api.common import WorkspaceLike, open_store
from evalake.api.nights import report_broken_night, under_schedule
from evalake.api.runs import load
from evalake.api.terms import DEFAULT_TERMS, Terms
from evalake.assets.evaluation import evaluation_assets
from evalake.assets.stages import Stages
from evalake.errors import EvalakeError, NothingSelected
from evalake.evaluations.outline import Outline, read_outline
from evalake.evaluations.schedule_spec import ScheduleSpec
from evalake.evaluations.workspace import Workspace
from evalake.parsing.secrets import redact
from evalake.pipelines.home import open_instance
from evalake.pipelines.jobs import Jobs, logging_from
from evalake.pipelines.workspace import outlines, prefix_of
from evalake.records import new_id
from evalake.runner.shards import Shards


@dataclass(frozen=True, kw_only=True)
class Launch:
    """What is asked for. A night takes whatever is not given from the file's `schedule`."""

    night: bool = False
    resume: bool = False
    environment: str | None = None
    terms: Terms = DEFAULT_TERMS
    shards: Shards = field(default_factory=Shards)

    def prepare_all(
        self, file: str | Path, workspace: WorkspaceLike = None
    ) -> tuple[list[Stages], list[str]]:
        """The checked stages of a file or a folder's files, and why any night cannot run."""
        found = Workspace.find(workspace)
        paths, prepared, refused = found.locate(file), [], []
        for outline in (read_outline(path, found) for path in paths):
            try:
                if len(paths) == 1 or not outline.skip:
                    prepared.append(self._prepare(outline, found))
            except EvalakeError as error:
                if len(paths) == 1 or not self.night:
                    raise
                refused.append(redact(str(error)))
        if not prepared and not refused:
            raise NothingSelected(f"Every evaluation of {file} is skipped.")
        return prepared, refused

    def _prepare(self, outline: Outline, workspace: Workspace) -> Stages:
        schedule = outline.schedule if self.night else ScheduleSpec()
        kind = "night" if self.night else "run"
        environment, terms = under_schedule(schedule, self.environment, self.terms)
        partition = new_id(kind)
        with _reporting(outline.path, partition, workspace, environment):
            evaluation = load(outline.path, environment=environment, workspace=workspace)
            for run in open_store(workspace).runs(evaluation.name) if self.resume else ():
                same = (run.kind, run.environment) == (kind, evaluation.environment.name)
                if same and not run.selection:
                    partition = run.run_id
                    break
            shards = Shards(self.shards.count or schedule.shards, self.shards.dask or schedule.dask)
            stages = Stages(evaluation, partition, terms, shards)
            stages.plan  # noqa: B018 (refuses bad input)
        return stages


def materialize(stages: Stages) -> None:
    """Dagster's UI shows it afterwards. What ended a stage is raised; a failed gate is no error."""
    evaluation = stages.evaluation
    with _reporting(
        evaluation.path, stages.first_id, evaluation.workspace, evaluation.environment.name
    ):
        _execute(stages)


@contextmanager
def _reporting(
    path: Path, run_id: str, workspace: Workspace, environment: str | None
) -> Iterator[None]:
    """No daemon watches a night that runs here, so it reports its own failure."""
    try:
        yield
    except Exception as error:
        if run_id.startswith("night"):
            report_broken_night(path, run_id, str(error), workspace, environment)
        raise


def _execute(stages: Stages) -> None:
    workspace, path = stages.evaluation.workspace, stages.evaluation.path
    outline = read_outline(path, workspace)
    prefixes = (prefix for prefix, each in outlines(workspace) if each.path.resolve() == path)
    prefix = next(prefixes, None) or prefix_of(outline, workspace, ())
    assets = evaluation_assets(outline, prefix, lambda *_: stages)
    jobs = Jobs.of(assets)
    job = jobs.night if stages.is_night else jobs.run
    defined = dg.Definitions(assets=assets.assets, asset_checks=[assets.gate], jobs=[job])
    with open_instance(workspace) as instance:
        instance.add_dynamic_partitions(str(assets.partitions.name), [stages.partition])
        result = defined.resolve_job_def(job.name).execute_in_process(
            logging_from("CRITICAL"), instance, stages.partition, raise_on_error=False
        )
    if stages.failure:
        raise stages.failure
    gated = any(not each.passed for each in result.get_asset_check_evaluations())
    if not result.success and not gated:
        errors = [event.step_failure_data.error for event in result.get_step_failure_events()]
        raise EvalakeError(f"Dagster's run failed. {errors[0] if errors else ''}".strip())
