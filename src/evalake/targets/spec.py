"""A variant as it is written in an evaluation file."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from evalake.datasets.spec import DatasetSpec
from evalake.models.spec import ModelSpec, Price
from evalake.targets.writes import Writes

Target = Literal["model", "endpoint", "python", "recorded"]
EndpointFormat = Literal["default", "openai", "custom"]


class EndpointSpec(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """A running service, and how to talk to it."""

    url: str
    format: EndpointFormat | None = None
    """`custom` when there is a `body`, else `default`."""
    body: Any = None
    """The custom format's JSON template."""
    stream: bool = False
    """Ask for a streamed reply, in the openai format."""
    reply_path: str | None = None
    tool_calls_path: str | None = None
    contexts_path: str | None = None
    api_key: str | None = None
    """Sent as `Authorization: Bearer`."""
    headers: dict[str, str] = {}
    sandbox: bool = False
    """Test requests touch no real data."""

    def __post_init__(self) -> None:
        if self.body is not None and self.format in ("default", "openai"):
            raise ValueError(f"the {self.format} format has its own body. Use format: custom")
        if self.stream and self.format != "openai":
            raise ValueError("only the openai format can be streamed")


class VariantSpec(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """What is tested. With no target, the dataset's own messages are graded."""

    model: str | None = None
    """The target, or with `endpoint` or `python` a name that is sent along."""
    endpoint: str | EndpointSpec | None = None
    python: str | None = None
    recorded: str | DatasetSpec | None = None
    base_url: str | None = None
    api_key: str | None = None
    headers: dict[str, str] = {}
    params: dict[str, Any] = {}
    price: Price | None = None
    prompt: str | None = None
    system: str | None = None
    system_file: str | None = None
    tools: list[dict[str, Any]] = []
    """OpenAI function schemas."""
    response_format: dict[str, Any] | None = None
    max_steps: Annotated[int, Meta(ge=1)] = 20
    """How many model calls one reply may take in the tool loop."""
    version: str | None = None
    serves_versions: bool = False
    """The service really switches on the version, model and prompt that it is sent."""
    sandbox: bool = False
    """The endpoint or Python function touches no real data."""
    commit: str | None = None
    note: str | None = None

    def __post_init__(self) -> None:
        named = [key for key in ("endpoint", "python", "recorded") if getattr(self, key)]
        if len(named) > 1:
            raise ValueError(f"a variant has one target, but this has {' and '.join(named)}")
        if self.system is not None and self.system_file is not None:
            raise ValueError("give system or system_file, not both")

    @property
    def target(self) -> Target:
        if self.endpoint is not None:
            return "endpoint"
        if self.python is not None:
            return "python"
        return "model" if self.model is not None and self.recorded is None else "recorded"


class TargetContext(Struct, frozen=True):
    """What the variants of one evaluation share."""

    base_dir: Path
    variables: dict[str, Any] = {}
    """The environment's."""
    customer_model: ModelSpec | None = None
    tool_error_pattern: str | None = None
    writes: Writes = field(default_factory=Writes)
