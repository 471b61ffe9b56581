"""Jobs for remote callers: starting one, finding a test's, and the kinds that only they use."""

from typing import Any

import msgspec
from msgspec.structs import asdict

from evalake.api import promotions, suggestions
from evalake.api.change_tests import get_change_test
from evalake.api.jobs import list_jobs, start_job
from evalake.api.jobs.files import Job
from evalake.api.jobs.kinds import Outcome, Work, kind
from evalake.api.probe import try_evaluation, try_variant
from evalake.api.projects import Project, open_project
from evalake.api.projects.changes import add_variant, changed_variant
from evalake.api.terms import Terms
from evalake.errors import NotFoundError
from evalake.evaluations.environments import choose_environment
from evalake.evaluations.load import variant_specs
from evalake.evaluations.workspace import Workspace
from evalake.parsing.settings import build
from evalake.records.change_tests import ChangeTest
from evalake.runner.progress import OnProgress
from evalake.targets import credentials
from evalake.targets.spec import VariantSpec


def start_project_job(
    kind: str, project: Project, environment: str | None, allow_production: bool, **options: Any
) -> Job:
    project.check_environment(environment, allow_production)
    if kind != "diagnose":  # its target settles both
        options |= {"file": project.file, "environment": environment}
    workspace = project.draft.workspace
    return start_job(kind, allow_production=allow_production, workspace=workspace, **options)


def find_test(workspace: Workspace, test_id: str) -> tuple[Job | None, ChangeTest | None]:
    """The job that runs it, if one does or did, and the test once it is stored. One is found."""
    jobs = list_jobs(workspace=workspace)
    job = next((each for each in jobs if (each.kind, each.test_id) == ("test", test_id)), None)
    try:
        return job, get_change_test(test_id, workspace=workspace)
    except NotFoundError:
        if job is None:
            raise
        return job, None


@kind()
def promote(
    job: Job,
    workspace: Workspace,
    terms: Terms,
    *,
    file: str,
    test_id: str,
    reason: str | None = None,
    environment: str | None = None,
) -> Work:
    """Promote a test. Its overrides become a variant, so that the next change starts from them."""
    _open(job, workspace, file, environment)
    job.test_id = test_id
    test = get_change_test(test_id, workspace=workspace)
    promotions.check_promotion(test, reason)

    def work(on_progress: OnProgress) -> Outcome:
        saved = promotions.promote(
            test_id, reason=reason, on_progress=on_progress, workspace=workspace, **asdict(terms)
        )
        project, label = open_project(workspace, file), test.candidate_name
        if test.overrides and label in project.variants and not project.spec.model:
            label = _keep_candidate(project, test)
            saved.warnings = [each for each in saved.warnings if "the overrides" not in each]
        return {"summary": f"{label} is production.", "label": label, "warnings": saved.warnings}

    return work


@kind()
def probe(
    job: Job,
    workspace: Workspace,
    terms: Terms,
    *,
    file: str,
    variant: str | None,
    change: dict[str, Any],
    message: str | None = None,
    environment: str | None = None,
) -> Work:
    """Send one message to a variant, with a change that is not saved."""
    project = _open(job, workspace, file, environment)
    written = build(VariantSpec, changed_variant(project, variant, change))
    [spec] = variant_specs(
        msgspec.structs.replace(project.spec, variants={"draft": written}, model=None)
    ).values()
    variables = (
        project.spec.vars | choose_environment(project.spec.environments, environment).variables
    )

    def work(_: OnProgress) -> Outcome:
        if change or not project.evaluation.cases:
            folder = project.draft.path.parent
            tried = try_variant(spec, message, variables=variables, workspace=folder)
        else:
            tried = try_evaluation(
                project.draft.path,
                message,
                variant=variant,
                environment=environment,
                allow_production=terms.allow_production,
                workspace=workspace,
            )
        outcome: Outcome = msgspec.to_builtins(tried)
        return outcome | {"summary": tried.error or "It replied."}

    return work


@kind()
def suggest(
    job: Job,
    workspace: Workspace,
    terms: Terms,
    *,
    file: str,
    count: int,
    rules: str | None = None,
    model: str | None = None,
    environment: str | None = None,
) -> Work:
    """Draft starter cases."""
    path = _open(job, workspace, file, environment).draft.path

    def work(_: OnProgress) -> Outcome:
        drafted = suggestions.suggest_cases(
            path, rules=rules, count=count, model=model, workspace=workspace
        )
        rows = [each.row for each in drafted.drafts]
        return {"summary": f"Cases drafted: {len(rows)}.", "cases": rows}

    return work


def _open(job: Job, workspace: Workspace, file: str, environment: str | None) -> Project:
    project = open_project(workspace, file)
    chosen = choose_environment(project.spec.environments, environment)
    job.evaluation, job.path = project.name, project.file
    job.environment, job.production_environment = chosen.name, chosen.production
    return project


def _keep_candidate(project: Project, test: ChangeTest) -> str:
    base = project.written(test.candidate_name)
    tested = credentials.refill(test.candidate.settings, base)
    changed = [*test.overrides, "commit", "note", *(["price"] if "model" in test.overrides else [])]
    dropped = [*changed, *(["system_file"] if "system" in changed else [])]
    settings = {key: value for key, value in base.items() if key not in dropped}
    settings |= {key: tested[key] for key in changed if key in tested}
    known = (name for name in project.variants if project.written(name) == settings)
    return add_variant(project, settings, next(known, None), production=True)
