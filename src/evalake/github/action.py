"""The action's two jobs: testing a change, and recording production for later tests."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import asdict

from evalake.api import baselines, change_tests, runs
from evalake.api.common import open_store
from evalake.api.projects.changes import full_model_name
from evalake.api.terms import Terms
from evalake.errors import CallError, EvalakeError, InputError, SettingError
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.workspace import Workspace, evaluation_name
from evalake.gate.sides import Overrides, default_variant, find_baseline
from evalake.github import report
from evalake.github.comments import keep_comment
from evalake.github.job import Job, annotate, set_outputs, write_summary
from evalake.parsing.files import read_prompt
from evalake.parsing.secrets import protect, redact
from evalake.parsing.settings import build
from evalake.records import Baseline, content_hash, new_id
from evalake.records.change_tests import PRODUCTION, ChangeTest
from evalake.reports import text
from evalake.reports.parts import markdown_part
from evalake.runner.config import RunConfig
from evalake.runner.progress import OnProgress


class Inputs(Struct, frozen=True, kw_only=True):
    """The inputs of action.yml, which sets `EVALAKE_INPUT_<NAME>` for each."""

    evaluation: str
    mode: Literal["test", "record"] = "test"
    candidate: str | None = None
    prompt_file: str | None = None
    model: str | None = None
    provider: str | None = None
    stage: str | None = None
    trials: Annotated[int, Meta(ge=1)] | None = None
    max_cost: Annotated[float, Meta(ge=0)] | None = None
    environment: str | None = None
    allow_production: bool = False
    baseline_file: str | None = None
    fail_on_blocked: bool = True
    comment: bool = True
    timeout_minutes: Annotated[float, Meta(gt=0, le=10_000)] = 20
    github_token: str = ""

    @classmethod
    def current(cls) -> Self:
        given = {
            name: os.environ.get(f"EVALAKE_INPUT_{name.upper()}", "").strip()
            for name in cls.__struct_fields__
        }
        try:
            inputs = build(cls, {name: value for name, value in given.items() if value})
        except SettingError as error:
            place = "".join(f" {key}".replace("_", "-") for key in error.at)
            raise InputError(f"The action's input{place}: {error.cause}") from None
        protect(inputs.github_token, "GITHUB_TOKEN")
        return inputs

    @property
    def terms(self) -> Terms:
        return Terms(allow_production=self.allow_production, max_cost=self.max_cost)

    def identity(self) -> str:
        """The same for an evaluation and environment, however named and whatever their URLs."""
        try:
            name = evaluation_name(Workspace.find().locate_one(self.evaluation))
        except InputError:  # the test itself reports it
            name = self.evaluation
        folder = os.path.relpath(Path.cwd(), Path(os.environ["GITHUB_WORKSPACE"]).resolve())
        return content_hash([folder, name.casefold(), (self.environment or "").casefold()])


def cache_entry(inputs: Inputs, job: Job) -> dict[str, str]:
    """Where the Actions cache keeps production. An entry never changes, so each has a new key."""
    branch = job.branch if inputs.mode == "record" else job.base_branch
    prefix = f"evalake-baseline-{content_hash([inputs.identity(), branch])}-"
    path = job.scratch / f"{prefix}production.gz"
    return {"mode": inputs.mode, "path": str(path), "prefix": prefix, "key": prefix + new_id("at")}


def test_change(inputs: Inputs, job: Job, on_progress: OnProgress = None) -> ChangeTest:
    """Against the recorded baseline or, when there is none, the base branch."""
    evaluation = runs.load(inputs.evaluation, environment=inputs.environment)
    recorded = Path(inputs.baseline_file or cache_entry(inputs, job)["path"])
    if inputs.baseline_file or recorded.exists():
        _check_baseline(baselines.import_baseline(recorded), evaluation, recorded)
    stored = find_baseline(open_store(), evaluation.name, evaluation.environment.name, PRODUCTION)
    overrides = Overrides(
        system=read_prompt(Path(inputs.prompt_file)) if inputs.prompt_file else None,
        model=_model(inputs, evaluation, stored),
        commit=job.commit,
        note=job.title and job.title[:200],
    )
    with _deadline(inputs.timeout_minutes):
        prepared = change_tests.prepare_test(
            evaluation,
            inputs.terms,
            candidate=inputs.candidate,
            base=None if stored else job.fetch_base(),
            overrides=overrides,
            stage=inputs.stage,
            trials=inputs.trials,
        )
        test = prepared.start(on_progress)
    if not stored and test.run_id is None and prepared.plan.sides.same_deployment:
        test.warnings.append("Run this action in record mode on the base branch to store them.")
    return redact(test)


def record(inputs: Inputs, job: Job, on_progress: OnProgress = None) -> baselines.SavedBaseline:
    """Run the production variant, and write it where the Actions cache will take it from."""
    for name in ("prompt_file", "model", "provider", "stage"):
        if getattr(inputs, name):
            raise InputError(
                "Recording runs production whole, as its file has it: remove the input"
                f" {name.replace('_', '-')}."
            )
    evaluation = runs.load(inputs.evaluation, environment=inputs.environment)
    variant = inputs.candidate or default_variant(evaluation)
    config = RunConfig(variants=(variant,), trials=inputs.trials)
    terms = inputs.terms
    with _deadline(inputs.timeout_minutes):
        # The second go asks again only what errored.
        for resume in (False, True):
            result = runs.prepare(evaluation, config, terms, resume=resume).start(on_progress)
            if result.status != "finished":
                raise EvalakeError(f"No baseline was recorded. {result.run.stop_reason}")
            terms = terms.less(result.run.cost_usd, evaluation)
            if not (errored := result.variants[0].errored):
                break
        if errored > evaluation.spec.gate.max_errored:
            causes = result.problems(result.run.cases).filter(label="errored")["reason"]
            raise EvalakeError(
                f"No baseline was recorded: {text.plural(errored, 'case')} errored. {causes[0]}"
            )
        saved = baselines.save_baseline(
            PRODUCTION, result.run_id, on_progress=on_progress, **asdict(terms)
        )
    name = "/".join(filter(None, (evaluation.name, evaluation.environment.name, PRODUCTION)))
    baselines.export_baseline(name, inputs.baseline_file or cache_entry(inputs, job)["path"])
    summary = result.variants[0]
    said = (
        f"Recorded {variant} as production of {evaluation.name}. It passes {summary.passed:,} of"
        f" {text.plural(summary.cases, 'case')}."
    )
    write_summary("".join(map(markdown_part, [said, *saved.warnings])))
    return saved


def publish(test: ChangeTest, inputs: Inputs, job: Job) -> None:
    """Write the job's summary and outputs, and the pull request's comment."""
    write_summary(report.report(test, report.SUMMARY_BYTES, job.url))
    url = _comment(report.report(test, report.COMMENT_BYTES, job.url), inputs, job)
    page = change_tests.export_change_test(test, job.scratch / f"{test.test_id}.html")
    set_outputs(
        {
            "verdict": test.verdict,
            "test-id": test.test_id,
            "report-url": url or job.url,
            "report-path": str(page),
        }
    )
    if test.verdict != "ready":
        level: Literal["warning", "error"] = "warning" if is_excused(test, inputs) else "error"
        annotate(level, f"{test.evaluation} is {test.verdict}. {test.summary}")


def publish_failure(message: str, inputs: Inputs, job: Job) -> None:
    body = report.failure(inputs.evaluation, job.commit, message, job.url)
    write_summary(body)
    url = _comment(body, inputs, job) if inputs.mode == "test" else None
    set_outputs({"verdict": "undecided", "report-url": url or job.url})
    annotate("error", message)


def is_excused(test: ChangeTest, inputs: Inputs) -> bool:
    return test.verdict == "blocked" and not inputs.fail_on_blocked


def _model(inputs: Inputs, evaluation: Evaluation, stored: Baseline | None) -> str | None:
    if not (inputs.model or inputs.provider):
        return None
    name = inputs.candidate or default_variant(evaluation, stored.variant if stored else None)
    own = evaluation.variant(name).settings
    if not (model := inputs.model or own.get("model")):
        raise InputError("The input provider needs a model too.")
    return full_model_name(model, inputs.provider, own)


def _comment(body: str, inputs: Inputs, job: Job) -> str | None:
    if not inputs.comment or job.pull_request is None:
        return None
    marker = f"<!-- evalake {content_hash([inputs.identity(), inputs.stage])} -->"
    try:
        return keep_comment(job.pull_request, marker, body, inputs.github_token)
    except CallError as error:
        annotate("warning", redact(f"The report is in the job's summary, with no comment. {error}"))
        return None


def _check_baseline(baseline: Baseline, evaluation: Evaluation, path: Path) -> None:
    held = baseline.name, baseline.evaluation.casefold(), baseline.environment
    if held != (PRODUCTION, evaluation.name.casefold(), evaluation.environment.name):
        where = f" in {baseline.environment}" if baseline.environment else ""
        raise InputError(
            f'{path} holds the baseline "{baseline.name}" of {baseline.evaluation}{where}, which is'
            " not the production of this evaluation and environment."
        )


@contextmanager
def _deadline(minutes: float) -> Iterator[None]:
    """Stop as Ctrl-C does. The runner sends that too, when it cancels a job."""
    expired = []

    def interrupt(*_: object) -> None:
        expired.append(True)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, minutes * 60)
    try:
        yield
    except KeyboardInterrupt:
        late = f"It did not finish within timeout-minutes ({minutes:g})."
        raise EvalakeError(late if expired else "It was cancelled.") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
