"""What a span's OpenTelemetry GenAI and OpenInference attributes say about it."""

import math
import re
from typing import Any

from evalake.parsing.json import decode_json, first
from evalake.parsing.message_shapes import text_of
from evalake.records import Message
from evalake.traces.payloads import decoded, messages_in, model_input, model_output
from evalake.traces.spans import Kind, Span

Attributes = dict[str, Any]

# Langfuse's observation types, OpenInference's span kinds and GenAI's operations.
KINDS: dict[str, Kind] = {
    "generation": "model",
    "llm": "model",
    "chat": "model",
    "text_completion": "model",
    "completion": "model",
    "generate_content": "model",
    "tool": "tool",
    "execute_tool": "tool",
    "agent": "agent",
    "invoke_agent": "agent",
    "chain": "workflow",
    "workflow": "workflow",
    "invoke_workflow": "workflow",
    "retriever": "retriever",
    "retrieval": "retriever",
}
_KIND = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type",
         "traceloop.span.kind", "langfuse.observation.type")  # fmt: skip
_INPUT = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "tool_arguments",
          "gen_ai.input.messages", "input.value", "gcp.vertex.agent.llm_request", "gen_ai.prompt",
          "traceloop.entity.input", "langfuse.observation.input")  # fmt: skip
_OUTPUT = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response",
           "gen_ai.retrieval.documents", "gen_ai.output.messages", "output.value",
           "gcp.vertex.agent.llm_response", "gen_ai.completion", "traceloop.entity.output",
           "langfuse.observation.output")  # fmt: skip
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_TOKENS_IN = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_TOKENS_OUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens",
               "llm.token_count.completion")  # fmt: skip
# BeeAI logs events as spans: `tool.search.start-12`, `agent.react.update-14`.
_EVENT_SPAN = re.compile(r"(tool|agent|backend)\.[\w.]+\.(\w+)-\d+")


def describe(span: Span, attributes: Attributes) -> Span:
    """Fill in what the span does not say already."""
    if span.kind == "custom":
        span.kind = _kind(attributes)
    if span.input is None:
        span.input = first(attributes, _INPUT)
    if span.output is None:
        span.output = first(attributes, _OUTPUT)
    if event := _EVENT_SPAN.fullmatch(span.name):
        _read_event(span, attributes, *event.groups())
    span.input, span.output = decoded(span.input), decoded(span.output)
    if span.kind == "tool":
        span.name = str(first(attributes, ("gen_ai.tool.name", "tool.name")) or span.name)
        span.call_id = text(first(attributes, ("gen_ai.tool.call.id", "tool_call.id", "tool.id")))
    elif span.kind == "retriever":
        documents = [each.get("document") for each in _listed(attributes, "retrieval.documents")]
        span.output = documents or span.output
    elif span.kind == "model":
        _describe_model_call(span, attributes)
    return span


def number(value: Any) -> float | None:
    """A figure, which exports often write as text."""
    try:
        return float(value) if math.isfinite(float(value)) else None
    except TypeError, ValueError, OverflowError:
        return None


def count(value: Any) -> int | None:
    return None if (figure := number(value)) is None else int(figure)


def text(value: Any) -> str | None:
    return None if value is None or value == "" else str(value)


def _kind(attributes: Attributes) -> Kind:
    if named := first(attributes, _KIND):
        return KINDS.get(str(named).lower(), "custom")
    if "gen_ai.tool.name" in attributes:
        return "tool"
    return "model" if first(attributes, _MODEL) else "custom"


def _read_event(span: Span, attributes: Attributes, source: str, event: str) -> None:
    """Of the many events of one call, only one has all of it."""
    if (source, event) == ("agent", "update") and "tool.name" in attributes and span.output:
        span.kind, span.input = "tool", attributes.get("tool.parameters")
    elif (source, event) != ("backend", "start"):
        span.kind = "custom"


def _describe_model_call(span: Span, attributes: Attributes) -> None:
    span.sent = (
        messages_in(span.input)
        or _flat_messages(attributes, "llm.input_messages", "gen_ai.prompt")
        or model_input(span.input)
    )
    system = text_of(decode_json(attributes.get("gen_ai.system_instructions")))
    if system and span.sent and span.sent[0].role != "system":
        span.sent.insert(0, Message("system", system))
    if messages_in(span.output):
        span.received = model_output(span.output)
    elif "gen_ai.output.messages" not in attributes:  # which is empty when the call failed
        flat = _flat_messages(attributes, "llm.output_messages", "gen_ai.completion")
        span.received = flat or model_output(span.output)
    span.model = span.model or text(first(attributes, _MODEL))
    if span.input_tokens is None and span.output_tokens is None:
        span.input_tokens = count(first(attributes, _TOKENS_IN))
        span.output_tokens = count(first(attributes, _TOKENS_OUT))
    if span.cost_usd is None:
        span.cost_usd = number(first(attributes, ("llm.cost.total", "gen_ai.usage.cost")))


def _flat_messages(attributes: Attributes, *prefixes: str) -> list[Message]:
    """Messages spread over keys such as `llm.input_messages.0.message.role`."""
    messages = []
    for item in (item for prefix in prefixes for item in _listed(attributes, prefix)):
        message = _inner(item, "message")
        parts = [_inner(part, "message_content") for part in _in_order(message.get("contents"))]
        calls = [_inner(call, "tool_call") for call in _in_order(message.get("tool_calls"))]
        role = message.get("role") or ("assistant" if "completion" in prefixes[-1] else "user")
        content = message.get("content") or parts
        messages.append(message | {"role": role, "content": content, "tool_calls": calls})
    return messages_in(messages)


def _listed(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}."):
            *path, last = key.removeprefix(f"{prefix}.").split(".", 10)
            node = tree
            for step in path:
                if not isinstance(node.get(step), dict):
                    node[step] = {}
                node = node[step]
            node[last] = value
    return _in_order(tree)


def _in_order(numbered: Any) -> list[dict[str, Any]]:
    if not isinstance(numbered, dict):
        return []
    keys = sorted(filter(str.isdecimal, numbered), key=lambda key: (len(key), key))
    return [numbered[key] for key in keys if isinstance(numbered[key], dict)]


def _inner(item: dict[str, Any], key: str) -> dict[str, Any]:
    inner = item.get(key)
    return inner if isinstance(inner, dict) else item
