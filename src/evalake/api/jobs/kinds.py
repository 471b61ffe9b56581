"""The kinds of job.

A kind is one function marked `@kind`. It refuses bad input without making a call, and returns the
work. It is called before the job starts, and again in the job's process at every attempt, so the
work must carry on from what is stored.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
from msgspec.structs import asdict

from evalake.api import baselines, change_tests, diagnoses, runs
from evalake.api.common import open_store
from evalake.api.jobs.files import Job
from evalake.api.results import RunResult
from evalake.api.terms import Terms
from evalake.errors import InputError, Stopped, suggest
from evalake.evaluations.editing.guard import check_override, refuse_references
from evalake.evaluations.editing.paths import locate
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.workspace import Workspace
from evalake.gate.sides import Overrides, default_variant
from evalake.parsing.settings import build
from evalake.records import Baseline, new_id
from evalake.records.change_tests import PRODUCTION, ChangeTest
from evalake.runner.config import RunConfig
from evalake.runner.progress import OnProgress

Outcome = dict[str, Any]
Work = Callable[[OnProgress], Outcome]

KINDS: dict[str, tuple[Callable[..., Work], type[msgspec.Struct]]] = {}


def kind[K: Callable[..., Work]](*shapes: type[msgspec.Struct]) -> Callable[[K], K]:
    """A job's options are the function's keywords, and the fields of `Terms` and of `shapes`."""

    def register(function: K) -> K:
        sources: list[Callable[..., object]] = [function, Terms, *shapes]
        fields: list[Any] = [
            (each.name, each.annotation, *([] if each.default is each.empty else [each.default]))
            for source in sources
            for each in inspect.signature(source).parameters.values()
            if each.kind is each.KEYWORD_ONLY
        ]
        KINDS[function.__name__] = function, msgspec.defstruct("Options", fields, kw_only=True)
        return function

    return register


def prepare_job(job: Job, workspace: Workspace) -> Work:
    if job.kind not in KINDS:
        raise InputError(f'There is no kind of job "{job.kind}". {suggest(job.kind, KINDS)}')
    function, shape = KINDS[job.kind]
    job.options = msgspec.to_builtins(job.options, enc_hook=str)
    options = asdict(build(shape, job.options))
    terms = Terms(**{name: options.pop(name) for name in Terms.__struct_fields__})
    return function(job, workspace, terms, **options)


@kind(RunConfig)
def run(
    job: Job,
    workspace: Workspace,
    terms: Terms,
    *,
    file: str,
    environment: str | None = None,
    **config: Any,
) -> Work:
    """Fresh trials, graded and stored."""
    prepared = runs.prepare(_load(job, workspace, file, environment), RunConfig(**config), terms)
    job.run_id = job.run_id or new_id("run")
    return lambda on_progress: _run_outcome(_finish_run(job, prepared, on_progress))


@kind()
def baseline(
    job: Job,
    workspace: Workspace,
    terms: Terms,
    *,
    file: str,
    name: str = PRODUCTION,
    variant: str | None = None,
    environment: str | None = None,
) -> Work:
    """Run every case on one variant, by default production, and save that as a baseline."""
    name = baselines.check_baseline_name(name)
    evaluation = _load(job, workspace, file, environment)
    config = RunConfig(variants=(variant or default_variant(evaluation),))
    prepared = runs.prepare(evaluation, config, terms)
    job.run_id = job.run_id or new_id("run")

    def work(on_progress: OnProgress) -> Outcome:
        result = _finish_run(job, prepared, on_progress)
        if not any(each.passed + each.failed for each in result.variants):
            cause = next(iter(result.problems(1)["reason"]), "nothing graded its answers")
            if all(each.errored for each in result.variants):
                job.run_id = None  # it holds no answer to keep, so resuming asks again
            raise InputError(f"No case could be scored, so no baseline was saved: {cause}")
        earlier = prepared.store.entries(Baseline, name=name, evaluation=evaluation.name)
        if any(
            result.run_id in (each.run_id, prepared.store.run(each.run_id).parent_run_id)
            for each in earlier
        ):
            return _run_outcome(result) | {"baseline": name, "warnings": []}
        saved = baselines.save_baseline(
            name,
            result.run_id,
            spent_usd=result.run.cost_usd,
            on_progress=on_progress,
            workspace=workspace,
            **asdict(terms),
        )
        return _run_outcome(result) | {"baseline": name, "warnings": saved.warnings}

    return work


@kind(Overrides)
def test(
    job: Job,
    workspace: Workspace,
    terms: Terms,
    *,
    file: str,
    candidate: str | None = None,
    base: str | None = None,
    stage: str | None = None,
    case_ids: tuple[str, ...] = (),
    trials: int | None = None,
    diagnose: bool = True,
    environment: str | None = None,
    **overrides: Any,
) -> Work:
    """A change test, of the suite, a stage or some cases."""
    refuse_references({key: overrides[key] for key in ("model", "params", "commit")})
    evaluation = _load(job, workspace, file, environment)
    job.test_id = job.test_id or new_id("test")
    prepared = change_tests.prepare_test(
        evaluation,
        terms,
        candidate=candidate,
        base=base,
        overrides=Overrides(**overrides),
        stage=stage,
        case_ids=case_ids,
        trials=trials,
        resume=job.attempts > 1,
        diagnose=diagnose,
        test_id=job.test_id,
    )
    sides = prepared.plan.sides
    check_override(evaluation.variant(sides.candidate_name), sides.candidate, evaluation.spec)

    def work(on_progress: OnProgress) -> Outcome:
        stored = open_store(workspace).entries(ChangeTest, test_id=job.test_id)
        if stored and not stored[-1].stop_reason:
            made = stored[-1]
            if diagnose and made.regressions:  # only its diagnosis was cut short
                diagnoses.diagnose(
                    made.test_id,
                    case_ids=[each.case_id for each in made.regressions],
                    every_case=False,
                    on_progress=on_progress,
                    workspace=workspace,
                    **asdict(terms),
                )
        else:
            made = prepared.start(on_progress)
        job.run_id = made.run_id
        if made.stop_reason:
            raise Stopped(made.stop_reason)
        return {"summary": made.summary, "verdict": made.verdict}

    return work


@kind()
def diagnose(
    job: Job, workspace: Workspace, terms: Terms, *, target: str, case_ids: tuple[str, ...] = ()
) -> Work:
    """Find why the cases of a change test, or of `RUN[:VARIANT]`, fail."""
    # Pinned, because `last` may mean another run by the time that it is resumed.
    known = diagnoses.get_diagnoses(target, workspace=workspace)
    target = job.options["target"] = known.test_id or f"{known.run_id}:{known.variant}"
    diagnoses.failing_cases(target, case_ids, workspace=workspace)
    made = open_store(workspace).run(known.run_id)
    job.evaluation, job.path = made.evaluation, made.path
    terms.limits(_load(job, workspace, made.evaluation, made.environment))
    job.run_id, job.test_id = known.run_id, known.test_id

    def work(on_progress: OnProgress) -> Outcome:
        found = diagnoses.diagnose(
            target, case_ids=case_ids, on_progress=on_progress, workspace=workspace, **asdict(terms)
        ).diagnoses
        if left := sum(not each.finished for each in found):
            raise Stopped(f"The diagnosis of {left:,} of {len(found):,} cases was cut short.")
        causes = {each.case_id: each.cause for each in found}
        return {"summary": f"Cases diagnosed: {len(found):,}.", "causes": causes}

    return work


def _load(job: Job, workspace: Workspace, file: str, environment: str | None) -> Evaluation:
    # By name once its file has moved.
    moved = job.evaluation and job.path and not (workspace.root / job.path).is_file()
    path = locate(workspace, str(job.evaluation) if moved else job.path or file)
    evaluation = runs.load(path, environment=environment, workspace=workspace)
    job.evaluation, job.path = evaluation.name, evaluation.source.name
    job.environment = evaluation.environment.name
    job.production_environment = evaluation.environment.production
    return evaluation


def _finish_run(job: Job, prepared: runs.PreparedRun, on_progress: OnProgress) -> RunResult:
    store = prepared.store
    for stored in store.runs(job.evaluation):
        if stored.run_id == job.run_id and stored.status == "finished":
            return RunResult(stored, store)
    result = replace(prepared, run_id=job.run_id).start(on_progress)
    if result.status != "finished":
        raise Stopped(result.run.stop_reason)
    return result


def _run_outcome(result: RunResult) -> Outcome:
    counts = [
        f"{each.variant}: {each.passed} of {each.cases} passed"
        + (f", {each.errored} errored" if each.errored else "")
        for each in result.variants
    ]
    return {"summary": "; ".join(counts) + ".", "verdict": result.outcome}
