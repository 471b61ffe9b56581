"""A change test as the API shows it, from its start to its verdict."""

from typing import get_args

import msgspec

from evalake.api.diagnoses import get_diagnoses
from evalake.api.jobs.files import Job
from evalake.evaluations.workspace import Workspace
from evalake.records import VariantSummary
from evalake.records.change_tests import CaseKind, ChangeTest
from evalake.records.diagnoses import SETUP_CAUSES, Diagnosis
from evalake.server import replies
from evalake.server.ids import id_of
from evalake.server.work import progress_of


def verdict_reply(
    workspace: Workspace, job: Job | None, test: ChangeTest | None, offset: int, limit: int
) -> replies.ChangeTest:
    if job and (job.active or test is None):
        return replies.ChangeTest(
            test_id=str(job.test_id),
            project_id=id_of(job.evaluation or ""),
            status=job.status,
            job_id=job.job_id,
            error=job.error,
            progress=progress_of(job),
            gate=replies.Gate(
                verdict="pending" if job.active else "undecided",
                stage=job.options.get("stage"),
                summary=job.error,
            ),
        )
    assert test is not None
    diagnosed = get_diagnoses(test.test_id, workspace=workspace) if test.run_id else None
    rows = _rows(test, diagnosed.diagnoses if diagnosed else [])
    return replies.ChangeTest(
        test_id=test.test_id,
        project_id=id_of(test.evaluation),
        status=job.status if job else "finished",
        job_id=job.job_id if job else None,
        error=job.error if job else None,
        progress=replies.Progress(done=test.cases, total=test.cases, stage="ended"),
        gate=replies.Gate(
            verdict=test.verdict,
            stage=test.stage,
            summary=test.summary,
            rules=[
                replies.Rule(rule=each.rule, passed=each.passed, detail=each.detail)
                for each in test.rules
            ],
        ),
        label=test.candidate.variant,
        baseline_label=test.production.variant if test.production else None,
        run_id=test.run_id,
        partial=None if test.full_suite else replies.Partial(cases=test.cases, of=test.suite_cases),
        baseline_summary=_summary(test.production_summary),
        candidate_summary=_summary(test.candidate_summary),
        true_pass_rate=diagnosed.true_pass_rate if diagnosed else None,
        counts=test.counts,
        rows=rows[offset:][:limit],
        total_rows=len(rows),
        cost_usd=test.cost_usd,
        warnings=test.warnings,
    )


def _summary(summary: VariantSummary | None) -> replies.Summary | None:
    if summary is None:
        return None
    return replies.Summary(avg_score=summary.mean_score, **msgspec.structs.asdict(summary))


def _rows(test: ChangeTest, diagnoses: list[Diagnosis]) -> list[replies.Row]:
    rows = {
        each.case_id: replies.Row(
            item_id=id_of(test.evaluation, each.case_id),
            title=each.title or each.case_id,
            kind=each.kind,
            flaky=each.flaky,
            baseline_label=each.production_label,
            candidate_label=each.candidate_label,
            reason=each.note or None,
        )
        for each in sorted(test.changes, key=lambda each: get_args(CaseKind).index(each.kind))
    }
    for suspect in (*test.regressions, *test.noise):
        if row := rows.get(suspect.case_id):
            row.baseline_output = suspect.production_output
            row.candidate_output, row.reason = suspect.candidate_output, suspect.reason
    for found in diagnoses:
        same = replies.Row(
            item_id=id_of(test.evaluation, found.case_id), title=found.case_id, kind="same"
        )
        rows.setdefault(found.case_id, same).rca = _rca(found)
    return list(rows.values())


def _rca(diagnosis: Diagnosis) -> replies.Rca:
    shown = ("cause", "basis", "evidence", "needs_review", "culprits", "step", "quote")
    plain = msgspec.to_builtins(diagnosis)
    kind = "setup" if diagnosis.cause in SETUP_CAUSES else "system"
    found = {name: plain[name] for name in shown} | {"kind": kind}
    fix = {name: value for name, value in plain["fix"].items() if name != "edits"}
    return replies.Rca(id=diagnosis.diagnosis_id, result={"diagnosis": found, "fix": fix})
