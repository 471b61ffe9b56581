"""What a request may hold. A field that is not listed here is refused."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from evalake.errors import suggest
from evalake.evaluations.editing.values import as_data
from evalake.targets.spec import EndpointFormat

NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"

Name = Annotated[str, Field(pattern=NAME)]
Line = Annotated[str, Field(min_length=1, max_length=2_000)]
Trials = Annotated[int, Field(ge=1, le=100)]
Object = dict[str, Any]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _plain_json(cls, value: Any) -> Any:
        """Python's parser lets through what no file could hold, and pydantic gives no hint."""
        if isinstance(value, bytes):
            raise ValueError("send JSON, with the header Content-Type: application/json")
        if isinstance(value, dict) and cls.model_config["extra"] == "forbid":
            for key in sorted(value.keys() - cls.model_fields.keys()):
                raise ValueError(f'unknown field "{key[:100]}". {suggest(key, cls.model_fields)}')
        as_data(value)
        return value


class Judge(Body):
    model: Line
    """Such as `anthropic/claude-sonnet-4-6`."""
    fallback: Line | None = None
    """Judges instead when `model` is the one being tested."""


class ProjectSettings(Body):
    """What is left out stays as it is, and null removes it."""

    description: str | None = None
    trials: Trials | None = None
    graders: list[str | Object] | None = None
    """Applied to every case. None may run code or name a model."""
    gate: Object | None = None
    """As in an evaluation file, such as `{"min_score": 0.8, "stages": {"smoke": {}}}`."""
    judge: Judge | None = None
    customer_model: Line | None = None
    """Plays the customer in cases that have one."""
    tool_kinds: dict[str, str] | None = None


class NewProject(ProjectSettings):
    id: Name
    """Also names its file, `<id>.yaml`."""


class Confirmation(Body):
    confirm: str
    """The project's id."""


class EndpointHeaders(Body):
    """The headers may also be the whole body."""

    headers: dict[str, str] = {}
    """Replace those saved before. With none, they are removed."""
    version_id: str | None = None
    """The version whose address they are for. By default, production."""

    @model_validator(mode="before")
    @classmethod
    def _wrap(cls, value: Any) -> Any:
        is_bare = isinstance(value, dict) and value.keys().isdisjoint(cls.model_fields)
        return {"headers": value} if is_bare else value


class Change(Body):
    """What is left out keeps production's value."""

    system_prompt: str | None = None
    model: Line | None = None
    """`provider/name`, or a name beside `provider`."""
    provider: Line | None = None
    params: Object | None = None
    """Added to production's. A null removes one."""
    tools: list[Object] | None = None
    """OpenAI function schemas."""
    code_sha: Line | None = None
    note: str | None = None


class Endpoint(Body):
    url: Line | None = None
    """Unless it is the same as before, no key or header is carried over."""
    format: EndpointFormat | None = None
    body: Object | None = None
    """The custom format's template."""
    stream: bool | None = None
    reply_path: Line | None = None
    tool_calls_path: Line | None = None
    contexts_path: Line | None = None
    sandbox: bool | None = None
    """Test requests touch no real data."""


class Draft(Change):
    """A version. What is left out keeps production's value."""

    prompt: str | None = None
    """The user's message as a template, such as `{{question}}`. By default, the case's input."""
    base_url: Line | None = None
    """An OpenAI- or Anthropic-compatible server."""
    endpoint: Endpoint | None = None
    """Your running service, in place of a model."""
    version: Line | None = None
    """Sent to the endpoint."""
    serves_versions: bool | None = None
    """The endpoint really switches on the version, model and prompt that it is sent."""


class NewVersion(Draft):
    project_id: str
    label: Name | None = None
    """By default the next of v1, v2, ..."""


class Case(Body):
    """Any other field is kept too, as a template variable."""

    model_config = ConfigDict(extra="allow")

    id: Line | None = None
    title: str | None = None
    input: Any = None
    """What the user says."""
    expected: Any = None
    checks: list[str | Object] | None = None
    """Such as `not: "guaranteed"` or `calls get_order`."""
    expected_tool_calls: list[Object] | None = None
    tool_results: Object | None = None
    follow_ups: list[str] | None = None
    tags: list[str] | None = None


class NewDataset(Body):
    cases: list[Case] = []


class Scope(Body):
    trials: Trials | None = None
    stage: str | None = None
    """Run only this stage of the gate. It never ships."""
    item_ids: list[str] = []
    """Run only these cases. It never ships."""
    environment: str | None = None


class TestChange(Change, Scope):
    """What is left out keeps production's value."""


class NewChangeTest(Scope):
    project_id: str | None = None
    """Needed only without `version_id`."""
    version_id: str | None = None
    """The candidate. By default, the production version as its files stand now."""


class NewBaseline(Body):
    environment: str | None = None


class Analysis(Body):
    item_ids: list[str] = []
    """By default, every failing case."""


class Promotion(Body):
    reason: str | None = None
    """Needed unless the verdict is `ready`."""


class Probe(Body):
    message: str | None = None
    version_id: str | None = None
    """By default, production."""
    draft: Draft | None = None
    """Changes to that version, which are not saved."""
    environment: str | None = None


class Suggestion(Body):
    description: str | None = None
    """What the product must and must not do, beside its prompt."""
    count: Annotated[int, Field(ge=1, le=50)] = 8
    model: Line | None = None
    """Writes them. By default, the project's judge."""


TraceFilter = Literal["flagged", "errors", "low_scores"]
