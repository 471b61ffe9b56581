"""An evaluation file as it is written."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from evalake.datasets import DatasetSpec
from evalake.evaluations.gate_spec import GateSpec
from evalake.evaluations.schedule_spec import ScheduleSpec
from evalake.graders.judges import JudgeSpec
from evalake.models.spec import ModelSpec, Price
from evalake.parsing.settings import Amount
from evalake.targets.spec import VariantSpec

Positive = Annotated[float, Meta(gt=0)]


class InlineModel(Struct, kw_only=True, frozen=True):
    """A top-level `model`, spelled out."""

    name: str | None = None
    model: str | None = None
    """In place of `name`, as a variant has it."""
    provider: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    seed: int | None = None
    base_url: str | None = None
    api_key: str | None = None
    headers: dict[str, str] = {}
    params: dict[str, Any] = {}
    price: Price | None = None

    def __post_init__(self) -> None:
        if (self.name is None) == (self.model is None):
            raise ValueError("name the model once, such as {provider: openai, name: gpt-4o-mini}")


class Prompt(Struct, kw_only=True, frozen=True):
    template: str
    system: str | None = None


class ResponseFormat(Struct, kw_only=True, frozen=True):
    """Ask models for JSON. A schema is also checked."""

    type: Literal["json", "text"] = "json"
    schema: dict[str, Any] | None = None


class TrialLimits(Struct, kw_only=True, frozen=True):
    """Each adds a grader that fails a trial above it."""

    latency_ms: Positive | None = None
    tokens: Positive | None = None
    output_tokens: Positive | None = None
    cost: Positive | None = None


class EvaluationSpec(Struct, kw_only=True, frozen=True):
    """A dataset, the variants that answer it, the graders that score them, and the gate."""

    name: str | None = None
    description: str | None = None
    dataset: str | list[Any] | DatasetSpec | None = None
    prompt: str | Prompt | None = None
    system: str | None = None
    trials: Annotated[int, Meta(ge=1, le=1_000)] = 1
    variants: dict[str, str | VariantSpec] = {}
    production: str | None = None
    graders: list[Any] = []
    plan: Literal["deterministic", "quality", "agentic", "trace"] | None = None
    judge: JudgeSpec | str | None = None
    gate: GateSpec = GateSpec()
    schedule: str | ScheduleSpec | None = None
    customer_model: str | ModelSpec | None = None
    tool_kinds: dict[str, str] = {}
    tool_error_pattern: str | None = None
    environments: dict[str, dict[str, Any] | None] = {}
    vars: dict[str, Any] = {}
    tags: list[str] = []
    skip: bool = False
    concurrency: Annotated[int, Meta(ge=1)] | None = None
    timeout_s: Positive | None = None
    retries: Annotated[int, Meta(ge=0)] | None = None
    max_cost: Amount | None = None

    # TestPion's shape; `testpion.py` says what each stands for.
    type: Literal["llm", "rag", "agent"] = "llm"
    model: str | InlineModel | list[str | InlineModel] | None = None
    evaluators: list[Any] = []
    assertions: list[Any] = []
    response_format: ResponseFormat | None = None
    limits: TrialLimits = TrialLimits()
    timeout_ms: Positive | None = None
    input: Any = None
    expected: Any = None
    question: str | None = None
    contexts: list[Any] | None = None
    answer: str | None = None
