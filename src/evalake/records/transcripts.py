"""What every target gives and every grader reads."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

CallRole = Literal["target", "judge", "customer", "embedding", "diagnosis", "suggestion"]

# Of tokens or attempts, so that sums of them fit a 64-bit column.
MAX_COUNT = 2**31 - 1
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]


class ToolCall(Struct, omit_defaults=True, gc=False):
    """A tool call and, when it is known, how it ended."""

    name: str
    arguments: Any = None
    """An object, or the text as it came when that was not valid JSON."""
    result: Any = None
    error: str | None = None
    id: str | None = None
    reply: int = 0
    """How many user messages came before the one that this call answers."""
    duration_ms: float | None = None
    attempt: int | None = None
    agent: str | None = None
    parent: str | None = None


class Message(Struct, omit_defaults=True, gc=False):
    """One message of a conversation, as text."""

    role: str
    content: str = ""
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    name: str | None = None
    simulated: bool = False
    """Written by the simulated customer."""


class Context(Struct):
    """A retrieved document."""

    id: str
    text: str


class Turn(Struct, omit_defaults=True, gc=False):
    """One model call inside an agent."""

    model: str | None = None
    messages_in: list[Message] = []
    output: str | None = None
    tool_calls: list[str] = []
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency_ms: float | None = None
    wait_ms: float | None = None
    attempt: int | None = None
    agent: str | None = None
    parent: str | None = None
    params: dict[str, Any] = {}
    model_version: str | None = None


class Call(Struct, omit_defaults=True, gc=False):
    """One paid call. What is not known is None, never 0."""

    role: CallRole
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    latency_ms: float | None = None


class Transcript(Struct, kw_only=True, omit_defaults=True, gc=False):
    """How one attempt at a case went. Usage and timing are the target's alone."""

    messages: list[Message] = []
    output: str | None = None
    """The last reply. None when there is none."""
    error: str | None = None
    """Why the attempt broke. An errored transcript is not graded."""
    test_problem: bool = False
    """The error is the test's own, such as a tool call that it gives no result for."""
    tool_calls: list[ToolCall] | None = None
    """None when the target does not report them, which is not the same as making none."""
    tool_calls_cut: bool = False
    """More calls were made than `tool_calls` holds."""
    contexts: list[Context] | None = None
    """What the target really retrieved. None when it does not say."""
    turns: list[Turn] = []
    turns_cut: bool = False
    """More model calls were made than `turns` holds."""
    trace: dict[str, Any] | None = None
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    finish_reason: str | None = None
    sandbox: bool = False
    """Its tools touched no real data."""
    possible_write: str | None = None
    """A write tool of the service, when the attempt broke without showing whether it ran."""
    trace_id: str | None = None
    session_id: str | None = None
    intent: str | None = None
    notes: list[str] = []
    """What was cut or ignored while reading the replies."""
    masks: list[str] = []
    """Those that replaced a secret in it. Any other text that looks like a mask is just text."""
    calls: list[Call] = []
    """Every call that evalake paid for, the simulated customer's included."""

    @property
    def replies(self) -> list[str]:
        """Everything that the assistant said, in order."""
        said = [m.content for m in self.messages if m.role == "assistant" and m.content.strip()]
        return said or ([] if self.output is None else [self.output])


class Trial(Struct, omit_defaults=True, gc=False):
    """One attempt at one case by one variant. `trial` counts from 0."""

    variant: str
    case_id: str
    trial: int
    variant_hash: str
    request_hash: str
    """With `variant_hash`, says what was asked of whom: a trial is reused only when both match."""
    transcript: Transcript
    reused_from: str | None = None
    """The run that paid for it, when this one did not."""


def total[Number: (int, float)](values: Iterable[Number | None]) -> Number | None:
    """The sum, or None when any part is unknown or there are no parts."""
    parts = list(values)
    return None if not parts or None in parts else sum(parts)  # type: ignore[arg-type]
