"""Stored diagnoses, and the pass rate that leaves out set-up causes."""

from typing import Any

import msgspec
import polars as pl
from msgspec.structs import replace

from evalake.errors import NotFoundError
from evalake.records import Run
from evalake.records.change_tests import ChangeTest, Suspect
from evalake.records.diagnoses import SETUP_CAUSES, Diagnoses, Diagnosis
from evalake.storage.store import Store


def newest(entries: list[Diagnosis]) -> list[Diagnosis]:
    return list({(d.run_id, d.variant, d.case_id): d for d in entries}.values())


def diagnoses_of(store: Store, run: Run, variant: str, test_id: str | None = None) -> Diagnoses:
    entries = store.entries(Diagnosis, run_id=run.run_id, variant=variant)
    found, summary = newest(entries), run.summary(variant)
    # A split vote is too little to take a failure out of the count.
    set_aside = {
        each.case_id
        for each in found
        if each.cause in SETUP_CAUSES and not (each.basis == "opinion" and each.needs_review)
    }
    if set_aside:
        failing = store.scan("results", run).filter(variant=pl.lit(variant), label=pl.lit("fail"))
        set_aside &= set(failing.select("case_id").collect()["case_id"])
    counted = summary.passed + summary.failed - len(set_aside)
    linked = {each.diagnosis_run_id for each in entries}
    paid = [each for each in store.runs(run.evaluation) if each.run_id in linked] if linked else []
    costs = [each.cost_usd for each in paid if each.cost_usd is not None]
    return Diagnoses(
        test_id=test_id,
        run_id=run.run_id,
        variant=variant,
        diagnoses=found,
        passed=summary.passed,
        failed=summary.failed,
        setup_failures=len(set_aside),
        pass_rate=summary.pass_rate,
        true_pass_rate=summary.passed / counted if counted else None,
        calls=sum(each.calls for each in paid),
        cost_usd=sum(costs) if costs else None,
    )


def with_diagnoses(test: ChangeTest, store: Store) -> ChangeTest:
    """A stored test with its diagnoses, which are kept apart so that they cannot change it."""
    try:
        run = store.run(test.run_id or "")
    except NotFoundError:  # it ended before it had one, or that was pruned
        return test
    found = diagnoses_of(store, run, test.candidate.variant)
    by_case: dict[str, dict[str, Any]] = {
        d.case_id: msgspec.to_builtins(d) for d in found.diagnoses
    }

    def diagnosed(suspect: Suspect) -> Suspect:
        return replace(suspect, diagnosis=by_case.pop(suspect.case_id, None))

    costs = [cost for cost in (test.cost_usd, found.cost_usd) if cost is not None]
    return replace(
        test,
        regressions=list(map(diagnosed, test.regressions)),
        other_diagnoses=[each for each in found.diagnoses if each.case_id in by_case],
        true_pass_rate=found.true_pass_rate,
        setup_failures=found.setup_failures,
        diagnosis_calls=found.calls,
        calls=test.calls + found.calls,
        cost_usd=sum(costs) if costs else None,
    )
