"""Diagnosis as the last step of a change test."""

from evalake.diagnosis.inquiry import Inquiry, run_inquiry
from evalake.gate.change_test import TestPlan
from evalake.gate.reuse import Column
from evalake.models.session import Session
from evalake.parsing.functions import describe_error
from evalake.parsing.secrets import redact
from evalake.records import Run
from evalake.records.change_tests import ChangeTest
from evalake.runner.progress import OnProgress
from evalake.storage.store import Store


def sides_of(test: ChangeTest, run: Run) -> tuple[Column, list[Column]]:
    """The candidate's column, and production's."""
    others = [Column(run, test.production.variant)] if test.production else []
    return Column(run, test.candidate.variant), others


async def diagnose_regressions(
    plan: TestPlan, test: ChangeTest, store: Store, session: Session, on_progress: OnProgress
) -> None:
    """The verdict is stored already, and nothing that goes wrong here may hide it."""
    assert test.run_id is not None
    column, others = sides_of(test, store.run(test.run_id))
    inquiry = Inquiry(
        evaluation=plan.evaluation,
        column=column,
        case_ids=[each.case_id for each in test.regressions],
        others=others,
        test=test,
        allow_production=plan.allow_production,
    )
    try:
        await run_inquiry(inquiry, store, session, on_progress)
    except Exception as error:
        test.warnings.append(
            f"Diagnosis broke: {redact(describe_error(error))}. The verdict stands."
            f" Try again with: evalake diagnose {test.test_id}"
        )
