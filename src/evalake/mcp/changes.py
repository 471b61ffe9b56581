"""Tools that make calls. Each starts a job, so that the user's code runs in another process."""

from dataclasses import dataclass, field
from importlib.metadata import version
from threading import Lock
from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field

from evalake.api import jobs
from evalake.api.change_tests import change_test_report
from evalake.api.diagnoses import get_diagnoses
from evalake.api.jobs.files import Job
from evalake.api.projects import Project, open_project
from evalake.api.projects.changes import overrides
from evalake.api.projects.jobs import find_test, start_project_job
from evalake.api.results import get_run
from evalake.errors import EvalakeError, InputError
from evalake.evaluations.workspace import Workspace
from evalake.mcp.projects import ProjectName
from evalake.mcp.replies import Limit, Offset, Reply, compact, page
from evalake.records import VariantSummary
from evalake.records.change_tests import ChangeTest, Suspect
from evalake.records.diagnoses import Diagnosis

Wait = Annotated[float, Field(ge=0, le=3_600, description="Seconds to wait for the result.")]
Trials = Annotated[int, Field(ge=1, le=100)]

# Under the minute after which many clients give up on a call.
WAIT_S = 50
REPORT_PAGE = 20_000
_TOTALS = ("variant", "cases", "passed", "failed", "errored", "pass_rate", "mean_score")


@dataclass
class ChangeTools:
    workspace: Workspace
    max_tests: int
    allow_production: bool
    _started: list[str] = field(default_factory=list)
    _lock: Lock = field(default_factory=Lock)

    def whoami(self) -> Reply:
        """The workspace, what you may do in it, and how many change tests you can still start."""
        return {
            "role": "agent",
            "workspace": str(self.workspace.root),
            "version": version("evalake"),
            "can_promote": False,
            "can_call_production": self.allow_production,
            "max_tests": self.max_tests,
            "tests_left": self.max_tests - len(self._started),
        }

    def test_change(
        self,
        project: ProjectName = None,
        candidate: Annotated[str | None, Field(description="A variant of the file.")] = None,
        base: Annotated[
            str | None,
            Field(description="A git ref to read production from, when none is stored."),
        ] = None,
        system_prompt: str | None = None,
        model: str | None = None,
        provider: str | None = None,
        params: dict[str, Any] | None = None,
        tools: list[dict[str, Any]] | None = None,
        code_sha: str | None = None,
        note: str | None = None,
        stage: str | None = None,
        case_ids: list[str] | None = None,
        trials: Trials | None = None,
        environment: str | None = None,
        wait_s: Wait = WAIT_S,
    ) -> Reply:
        """Test a change against production. Gives the verdict (ready, blocked, undecided, or
        partial with case_ids) and each regression's cause and fix. It makes paid calls.

        By default the candidate is the production variant as the files stand now. system_prompt,
        model, params and tools override it without changing a file.
        """
        found = open_project(self.workspace, project)
        change: Reply = {"system": system_prompt, "model": model, "provider": provider}
        change |= {"params": params, "tools": tools, "commit": code_sha, "note": note}
        with self._lock:
            if len(self._started) >= self.max_tests:
                raise InputError(
                    f"This session has reached its limit of {self.max_tests} change tests. Ask the"
                    " user, who can raise it with --max-tests."
                )
            job = self._start(
                "test",
                found,
                environment,
                candidate=candidate,
                base=base,
                stage=stage,
                case_ids=case_ids or [],
                trials=trials,
                **overrides(found, candidate, change),
            )
            self._started.append(str(job.test_id))
        return self.get_change_test(str(job.test_id), wait_s=wait_s)

    def get_change_test(
        self, test_id: str = "last", offset: Offset = 0, limit: Limit = 10, wait_s: Wait = WAIT_S
    ) -> Reply:
        """A change test's verdict and a page of its regressions; or its progress, if it is still
        going after wait_s."""
        job, test = self._test(test_id, wait_s)
        if test is None:
            assert job is not None
            verdict = "pending" if job.active else "undecided"
            return {"test_id": job.test_id, "verdict": verdict} | _unfinished(
                job, "get_change_test"
            )
        known = get_diagnoses(test.test_id, workspace=self.workspace) if test.run_id else None
        diagnoses = {each.case_id: each for each in known.diagnoses} if known else {}
        shown = test.regressions[offset:][:limit]
        regressions = [_regression(each, diagnoses.get(each.case_id)) for each in shown]
        head = {
            "test_id": test.test_id,
            "verdict": test.verdict,
            "summary": test.summary,
            "run_id": test.run_id,
            "stage": test.stage,
            "production": _totals(test.production_summary),
            "candidate": _totals(test.candidate_summary),
            "rules": test.rules,
            "counts": {kind: count for kind, count in test.counts.items() if count},
            "noise": [each.case_id for each in test.noise[:50]],
            "changed": [each.setting for each in test.diff],
            "cost_usd": test.cost_usd,
            "warnings": test.warnings,
        }
        return dict(compact(head)) | page("regressions", regressions, offset, len(test.regressions))

    def diagnose_cases(
        self,
        test_id: str = "last",
        case_ids: list[str] | None = None,
        offset: Offset = 0,
        limit: Limit = 10,
        wait_s: Wait = WAIT_S,
    ) -> Reply:
        """The cause, evidence and fix for a change test's failing cases: by default all, also those
        that fail on production too. It makes paid calls, once for each case."""
        test = self._ended(test_id)
        listed = jobs.list_jobs(test.evaluation, workspace=self.workspace)
        asked = {"target": test.test_id, "case_ids": case_ids or []}
        job = next(
            (each for each in listed if each.active and asked.items() <= each.options.items()), None
        )
        project = open_project(self.workspace, test.evaluation)
        job = self._wait(job or self._start("diagnose", project, test.environment, **asked), wait_s)
        if job.status != "finished":
            return {"test_id": test.test_id} | _unfinished(job, "diagnose_cases")
        found = get_diagnoses(test.test_id, workspace=self.workspace)
        chosen = [each for each in found.diagnoses if not case_ids or each.case_id in case_ids]
        rows = [{"case_id": each.case_id} | _diagnosis(each) for each in chosen[offset:][:limit]]
        head = {
            "test_id": test.test_id,
            "pass_rate": found.pass_rate,
            "true_pass_rate": found.true_pass_rate,
        }
        return head | page("diagnoses", rows, offset, len(chosen))

    def get_report(
        self,
        test_id: str = "last",
        format: Literal["markdown", "csv", "json"] = "markdown",
        offset: Offset = 0,
    ) -> Reply:
        """A change test's report, to show to the user. `offset` counts characters."""
        test = self._ended(test_id)
        text, end = change_test_report(test, format, workspace=self.workspace), offset + REPORT_PAGE
        more = {"next_offset": end} if end < len(text) else {}
        return {"test_id": test.test_id, "report": text[offset:end], "total": len(text)} | more

    def run_evaluation(
        self,
        project: ProjectName = None,
        variants: list[str] | None = None,
        tags: list[str] | None = None,
        limit: Annotated[Limit | None, Field(description="Run only the first cases.")] = None,
        trials: Trials | None = None,
        environment: str | None = None,
        job_id: Annotated[str | None, Field(description="Wait for this run instead.")] = None,
        wait_s: Wait = WAIT_S,
    ) -> Reply:
        """Run an evaluation afresh. Gives its totals and first failures; eval_matrix has the rest.
        It makes paid calls."""
        if job_id is None:
            found = open_project(self.workspace, project)
            options = {"variants": variants or [], "tags": tags or [], "limit": limit}
            job = self._start("run", found, environment, trials=trials, **options)
        elif (job := jobs.get_job(job_id, workspace=self.workspace)).kind != "run":
            raise InputError(f"Job {job_id} is not the run of an evaluation.")
        job = self._wait(job, wait_s)
        if job.status != "finished":
            return {"job_id": job.job_id} | _unfinished(job, "run_evaluation")
        result = get_run(str(job.run_id), workspace=self.workspace)
        reply = {
            "run_id": result.run_id,
            "outcome": result.outcome,
            "variants": [_totals(each) for each in result.variants],
            "first_failures": compact(result.problems().to_dicts(), 300),
            "cost_usd": result.run.cost_usd,
            "warnings": result.run.warnings,
        }
        return dict(compact(reply))

    def _start(self, kind: str, project: Project, environment: str | None, **options: Any) -> Job:
        return start_project_job(kind, project, environment, self.allow_production, **options)

    def _wait(self, job: Job, wait_s: float) -> Job:
        return jobs.wait_for_job(job.job_id, wait_s, workspace=self.workspace)

    def _test(self, test_id: str, wait_s: float) -> tuple[Job | None, ChangeTest | None]:
        """The test is None while its job goes on."""
        if test_id == "last" and self._started:
            test_id = self._started[-1]
        job, test = find_test(self.workspace, test_id)
        if job and job.active:
            job = self._wait(job, wait_s)
            return (job, None) if job.active else find_test(self.workspace, test_id)
        return job, test

    def _ended(self, test_id: str) -> ChangeTest:
        if (test := self._test(test_id, 0)[1]) is None:
            raise InputError(f'The test "{test_id}" has no verdict. See get_change_test.')
        return test


def _unfinished(job: Job, tool: str) -> Reply:
    if job.status == "failed":
        raise EvalakeError(job.error)
    argument = "job_id" if job.kind == "run" else "test_id"
    hint = f"Call {tool} with this {argument} to go on waiting." if job.active else None
    return dict(
        compact({"status": job.status, "progress": job.progress, "error": job.error, "next": hint})
    )


def _totals(summary: VariantSummary | None) -> Reply | None:
    return {name: getattr(summary, name) for name in _TOTALS} if summary else None


def _regression(suspect: Suspect, diagnosis: Diagnosis | None) -> Reply:
    shown = (
        "case_id",
        "title",
        "tags",
        "status",
        "input",
        "production_output",
        "candidate_output",
        "failed_grades",
    )
    reply: Reply = compact({name: getattr(suspect, name) for name in shown}, 600)
    return reply | ({"diagnosis": _diagnosis(diagnosis)} if diagnosis else {})


def _diagnosis(diagnosis: Diagnosis) -> Reply:
    shown = ("cause", "basis", "evidence", "needs_review", "culprits", "quote")
    fix = msgspec.structs.replace(diagnosis.fix, edits=[], patch=None)
    reply: Reply = compact({name: getattr(diagnosis, name) for name in shown} | {"fix": fix})
    if diagnosis.fix.patch:
        reply["fix"]["patch"] = diagnosis.fix.patch  # never cut, or it would not apply
    return reply
