"""What the routes answer with."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import AfterValidator, BaseModel, ConfigDict

from evalake.api.jobs.files import JobStatus
from evalake.api.projects.wording import reworded
from evalake.server.keys import Role

Object = dict[str, Any]
Message = Annotated[str, AfterValidator(lambda message: reworded(message, "http"))]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=5_000)]


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Error(Reply):
    detail: str


class Me(Reply):
    key_id: str
    name: str
    role: Role
    workspace: str
    can: list[str]


class ListedProject(Reply):
    id: str
    name: str
    path: str
    description: str | None = None
    production: str | None = None
    """The label of the version that is production."""
    error: str | None = None
    """Why its file cannot be read."""


class Projects(Reply):
    projects: list[ListedProject]
    total: int


class Project(ListedProject):
    dataset_id: str
    version_ids: list[str]
    production_run_id: str | None
    """The run that holds production's answers, once it has been promoted or baselined."""
    trials: int
    graders: list[Any]
    gate: Object
    judge: str | None
    customer_model: str | None
    tool_kinds: dict[str, str]
    environments: list[str]


class Deleted(Reply):
    deleted: str


class SavedHeaders(Reply):
    names: list[str]
    version_ids: list[str]
    """The versions that send them."""


class Version(Reply):
    id: str
    project_id: str
    label: str
    is_production: bool
    target: str
    model: str | None
    system_prompt: str | None
    code_sha: str | None
    note: str | None
    hash: str
    settings: Object
    """All that it sends, with keys and headers withheld."""


class SettingChange(Reply):
    setting: str
    before: Any
    after: Any
    diff: str | None


class Diff(Reply):
    changes: list[SettingChange]


class StoredCase(Reply):
    """With every field of the case."""

    model_config = ConfigDict(extra="allow")

    item_id: str
    id: str


class SavedCase(StoredCase):
    impact: str
    """What the edit will cost to re-run."""
    grading_warnings: list[str]
    """Such as for a field that no grader reads, in any case of the dataset."""


class Cases(Reply):
    cases: list[StoredCase]
    total: int


class Dataset(Reply):
    id: str
    item_ids: list[str]
    """Of the cases that were added."""
    grading_warnings: list[str]


class Progress(Reply):
    """`done` equals `total` only once the work has ended. Each stage counts from 0."""

    done: int
    total: int
    stage: str


class Job(Reply):
    id: str
    kind: str
    status: JobStatus
    progress: Progress
    result: Object | None
    error: Message | None


class StartedTest(Reply):
    test_id: str
    job_id: str
    label: str
    baseline_label: str | None


class Rule(Reply):
    rule: str
    passed: bool
    detail: Message


class Gate(Reply):
    verdict: Literal["pending", "ready", "blocked", "undecided", "partial"]
    stage: str | None
    summary: Message | None
    rules: list[Rule] = []


class Partial(Reply):
    cases: int
    of: int


class Summary(Reply):
    cases: int
    passed: int
    failed: int
    errored: int
    avg_score: float | None
    cost_usd: float | None


class Rca(Reply):
    """A diagnosis."""

    id: str
    status: Literal["done"] = "done"
    result: Object
    """`diagnosis` has `cause`, `kind` (setup or system) and `evidence`; `fix` has `summary`."""


class Row(Reply):
    """A case that changed, is flaky or was diagnosed."""

    item_id: str
    title: str
    kind: str
    """Such as regressed, noise, new_failure, errored or fixed."""
    flaky: bool = False
    baseline_label: str | None = None
    candidate_label: str | None = None
    baseline_output: str | None = None
    candidate_output: str | None = None
    reason: str | None = None
    rca: Rca | None = None


class ChangeTest(Reply):
    test_id: str
    project_id: str
    status: JobStatus
    job_id: str | None
    error: Message | None
    progress: Progress
    gate: Gate
    label: str | None = None
    baseline_label: str | None = None
    run_id: str | None = None
    partial: Partial | None = None
    baseline_summary: Summary | None = None
    candidate_summary: Summary | None = None
    true_pass_rate: float | None = None
    """The candidate's, without the cases that were diagnosed as setup issues."""
    counts: dict[str, int] = {}
    rows: list[Row] = []
    """A page of them, regressions first."""
    total_rows: int = 0
    cost_usd: float | None = None
    warnings: list[Message] = []


class ListedTest(Reply):
    test_id: str
    project_id: str
    created_at: datetime
    verdict: str
    summary: Message | None


class ChangeTests(Reply):
    change_tests: list[ListedTest]
    total: int


class AppliedFix(Reply):
    item_id: str
    files: list[str]
    summary: str


class Traces(Reply):
    traces: list[Object]
