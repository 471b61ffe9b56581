"""A recorded conversation as a custom grader sees it, and as the built-in ones do."""

from typing import Any, Self

import msgspec
from msgspec import Struct

from evalake.errors import InputError
from evalake.graders.outcomes import run_of
from evalake.graders.trace_reader import Trace, parse_trace
from evalake.graders.views import EvalCase, EvalMetrics, EvalRun, run_view
from evalake.parsing.json import as_plain
from evalake.parsing.messages import case_transcript
from evalake.parsing.tool_calls import read_tool_calls
from evalake.records import Case, Transcript


class Subject(Struct, gc=False):
    """One case to grade, in NorthStar's terms and in ours."""

    recorded: EvalCase
    bare: Case
    transcript: Transcript

    @classmethod
    def of(cls, recorded: EvalCase) -> Self:
        answer = {"messages": recorded.messages, "input": recorded.input, "trace": recorded.trace}
        bare = Case(id=recorded.id, fields=answer)
        transcript = case_transcript(bare)
        transcript.latency_ms = recorded.metrics.latency_ms
        transcript.cost_usd = recorded.metrics.cost_usd
        return cls(recorded, bare, transcript)

    @property
    def case(self) -> Case:
        """With all of its fields, which the deterministic plan never needs."""
        fields, recorded = self.bare.fields, self.recorded
        if "id" not in fields:
            fields["id"], fields["metadata"] = recorded.id, recorded.metadata
            fields["expected"] = msgspec.to_builtins(recorded.expected, enc_hook=str)
            fields["metrics"] = recorded.metrics.model_dump()
        return self.bare

    @classmethod
    def with_run(cls, recorded: EvalCase, run: EvalRun) -> Self:
        """The run's answer in place of the case's own. What it lacks is the case's."""
        record = msgspec.structs.asdict(recorded) | {"messages": run.messages}
        if run.metrics != EvalMetrics():
            record["metrics"] = run.metrics
        if run.trace is not None:
            record["trace"] = _payload(run.trace)
        subject = cls.of(EvalCase.model_validate(record))
        if not run.messages:
            outputs = [output.model_dump() | {"role": "tool"} for output in run.tool_outputs or ()]
            said = {"content": run.final_response, "tool_calls": run.tool_calls}
            messages = [said | {"role": "assistant"}, *outputs]
            subject = cls.of(msgspec.structs.replace(subject.recorded, messages=messages))
        if not subject.transcript.tool_calls:  # a service reports its calls beside its messages
            calls = run.tool_calls
            subject.transcript.tool_calls = None if calls is None else read_tool_calls(calls)
        subject.transcript.output = run.final_response
        return subject

    def run(self) -> EvalRun:
        """Raises `InputError` for a malformed trace."""
        return run_view(run_of(self.case, self.transcript) | {"messages": self.recorded.messages})


def normalize_messages(
    messages: list[dict[str, Any]],
    *,
    metrics: EvalMetrics | dict[str, Any] | None = None,
    metadata: dict[str, Any] | None = None,
    trace: Trace | dict[str, Any] | None = None,
) -> EvalRun:
    """The reply, tool calls and tool outputs of a conversation. Raises `ValueError`."""
    record = {
        "id": "run",
        "messages": [as_plain(message) for message in messages],
        "metrics": metrics or {},
        "metadata": metadata or {},
        "trace": _payload(trace) if isinstance(trace, Trace) else trace,
    }
    subject = Subject.of(EvalCase.model_validate(record))
    if subject.transcript.error is not None:
        raise InputError(subject.transcript.error)
    return subject.run()


def normalize_trace_payload(payload: dict[str, Any] | None) -> Trace | None:
    """The graded `run` of a trace, with its `spans` and `events` in order. Raises `ValueError`."""
    return None if payload is None else parse_trace(payload)


def _payload(trace: Trace) -> Any:
    listed = {"sessions": [{"id": trace.run.session_id}], "runs": [trace.run]}
    return msgspec.to_builtins(
        listed | {"spans": trace.spans, "events": trace.events}, enc_hook=str
    )
