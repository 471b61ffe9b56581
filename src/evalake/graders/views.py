"""The `case` and `run` that an object's `grade(case, run)` is given, wherever it is used."""

from typing import Any, Self

import msgspec
from msgspec import Struct

from evalake.graders.trace_reader import Trace, parse_trace
from evalake.parsing.expected import NOTHING, Expected, is_expected, read_expected
from evalake.parsing.json import as_plain
from evalake.parsing.settings import Amount, build


class Dumps:
    """Pydantic's two ways out, which NorthStar's users call."""

    __slots__ = ()

    def model_dump(self, *, mode: str = "json") -> dict[str, Any]:
        """Plain JSON values, whatever the `mode`."""
        dumped: dict[str, Any] = msgspec.to_builtins(self, enc_hook=str)
        return dumped

    def model_dump_json(self, *, indent: int | None = None) -> str:
        encoded = msgspec.json.encode(self, enc_hook=str)
        return (msgspec.json.format(encoded, indent=indent) if indent else encoded).decode()


class EvalMetrics(Dumps, Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, gc=False):
    latency_ms: Amount | None = None
    cost_usd: Amount | None = None


class EvalCase(Dumps, Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One recorded conversation, and what is expected of it."""

    id: str
    messages: list[dict[str, Any]]
    input: Any = None
    trace: Any = None
    expected: Expected = NOTHING
    metrics: EvalMetrics = EvalMetrics()
    metadata: dict[str, Any] = {}

    @classmethod
    def model_validate(cls, record: Any) -> Self:
        """A checked case from keys and values. Raises `ValueError`."""
        record = as_plain(record)
        try:
            return msgspec.convert(record, cls)
        except msgspec.ValidationError:
            # Slower, but reads what people type, and names the nearest key.
            return build(cls, record)


class EvalToolCall(Dumps, Struct, frozen=True, kw_only=True):
    id: str | None = None
    name: str
    arguments: Any = None


class EvalToolOutput(Dumps, Struct, frozen=True, kw_only=True):
    tool_call_id: str | None = None
    name: str | None = None
    content: Any = None


class EvalToolInteraction(Dumps, Struct, frozen=True, kw_only=True):
    call: EvalToolCall
    output: EvalToolOutput | None = None


class EvalRun(Dumps, Struct, frozen=True, kw_only=True):
    """The `run` of `grade(case, run)`. Its tool lists are None when calls were not recorded."""

    messages: list[dict[str, Any]] = []
    system_prompts: list[str] = []
    user_messages: list[dict[str, Any]] = []
    assistant_messages: list[dict[str, Any]] = []
    final_response: str | None = None
    tool_calls: list[EvalToolCall] | None = []
    tool_outputs: list[EvalToolOutput] | None = []
    tool_interactions: list[EvalToolInteraction] | None = []
    trace: Trace | None = None
    metrics: EvalMetrics = EvalMetrics()
    metadata: dict[str, Any] = {}


def run_view(run: dict[str, Any]) -> EvalRun:
    """From the `run` of a code grader. Raises `InputError` for a malformed trace."""
    metrics = {name: run["metrics"][name] for name in EvalMetrics.__struct_fields__}
    trace = None if run["trace"] is None else parse_trace(run["trace"])
    return msgspec.convert(run | {"metrics": metrics, "trace": trace}, EvalRun)


def views_of(case: dict[str, Any], run: dict[str, Any]) -> tuple[EvalCase, EvalRun]:
    """From the `case` and `run` of a code grader. A text `expected` is the ground truth."""
    given, viewed = case.get("expected"), run_view(run)
    if isinstance(given, str) and given.strip():
        given = {"ground_truth": given}
    return EvalCase(
        id=case["id"],
        messages=viewed.messages,
        input=case.get("input"),
        trace=run["trace"],
        expected=read_expected(given) if is_expected(given) else NOTHING,
        metrics=viewed.metrics,
        metadata=viewed.metadata,
    ), viewed
