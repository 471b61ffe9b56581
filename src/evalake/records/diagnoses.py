"""Why a case failed, how that is known, and what to do about it."""

# Ruff does not see that an Entry is a Struct, whose empty defaults are copied.
# ruff: noqa: RUF012

from typing import Any, Literal

from msgspec import Struct

from evalake.records.entries import Entry

Cause = Literal[
    "run_broke",
    "test_issue",
    "expectation_issue",
    "grading_issue",
    "product_decision",
    "tool_issue",
    "missing_information",
    "prompt_issue",
    "model_issue",
    "unknown",
]
Basis = Literal["experiment", "sample", "inspection", "opinion", "none"]
"""Shown by re-running the case, or others like it; read off the trial; a vote; or not known."""

SETUP_CAUSES: tuple[Cause, ...] = (
    "run_broke",
    "test_issue",
    "expectation_issue",
    "grading_issue",
    "product_decision",
)
"""These say nothing of the product, so the true pass rate leaves them out."""

OWNERS: dict[Cause, str] = {
    "run_broke": "whoever runs the service",
    "test_issue": "the test's author",
    "expectation_issue": "the test's author",
    "grading_issue": "the test's author",
    "product_decision": "the product's owner",
    "tool_issue": "the tool's author",
    "missing_information": "whoever supplies the model's data",
    "prompt_issue": "the prompt's author",
    "model_issue": "whoever chooses the model",
    "unknown": "whoever looks into it",
}


class Culprit(Struct, kw_only=True):
    """One difference between production and the candidate that breaks the case."""

    setting: str
    """`system`, `prompt`, `model`, `params.NAME`, `tools.NAME`, ..."""
    change: Literal["added", "changed", "removed", "moved"]
    before: Any = None
    after: Any = None
    line: int | None = None
    """In the candidate's text, from 1."""
    production_line: int | None = None


class Splice(Struct):
    """Lines `start` to `stop` of a text, counted as in a slice, become `lines`."""

    start: int
    stop: int
    lines: list[str]


class Edit(Struct, kw_only=True):
    """One change to a file, which is made only while the file is as it was."""

    file: str
    """From the workspace."""
    file_hash: str
    setting: str
    """A key of the variant or, in a test fix, a field of the case."""
    value: Any = None
    """The new value, when there are no `splices`. None removes the key."""
    splices: list[Splice] = []


class Fix(Struct, kw_only=True):
    kind: Literal["prompt", "tool", "setting", "test", "advice"]
    owner: str
    summary: str
    status: Literal["confirmed", "failed", "untested"] = "untested"
    detail: str = ""
    """What the status rests on."""
    patch: str | None = None
    """A unified diff."""
    edits: list[Edit] = []
    """Empty when evalake cannot apply it."""


class Diagnosis(Entry, kw_only=True):
    """One failing case on one variant of a run. The newest entry of the three holds."""

    table = "diagnoses"

    diagnosis_id: str = ""
    evaluation: str = ""
    environment: str | None = None
    path: str = ""
    """The evaluation's file, from the workspace."""
    test_id: str | None = None
    run_id: str = ""
    variant: str = ""
    variant_hash: str = ""
    variant_name: str = ""
    """The variant of the file that it is, or was made from."""
    case_id: str = ""
    cause: Cause
    basis: Basis
    evidence: str
    fix: Fix
    needs_review: bool = False
    culprits: list[Culprit] = []
    """What an experiment found."""
    group: str | None = None
    """Cases that share a cause have the id of the one that was searched."""
    step: int | None = None
    """The message at fault, from 1, in a model's opinion."""
    quote: str | None = None
    """Its evidence, which was found in the transcript."""
    judge: str | None = None
    votes: dict[str, int] = {}
    """By cause."""
    finished: bool = True
    """False when a budget or an error cut it short. `evalake diagnose` carries on from there."""
    diagnosis_run_id: str | None = None
    """The linked run that holds its trials and calls."""


class Diagnoses(Struct, kw_only=True):
    """The diagnoses of one variant of a run, and its pass rate with and without set-up causes."""

    test_id: str | None = None
    run_id: str
    variant: str
    diagnoses: list[Diagnosis]
    passed: int
    failed: int
    setup_failures: int
    """Failing cases whose cause is one of `SETUP_CAUSES`."""
    pass_rate: float | None
    true_pass_rate: float | None
    calls: int = 0
    """What all diagnosis of this run has paid for."""
    cost_usd: float | None = None


class AppliedFix(Struct, kw_only=True):
    diagnosis_id: str
    case_id: str
    files: list[str]
    """Those that were changed, from the workspace."""
    fix: Fix
