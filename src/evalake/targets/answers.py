"""One reply from the user's own code, and how it enters the transcript."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from evalake.errors import InputError
from evalake.models.prices import cost_of, tiers_of
from evalake.models.replies import Usage
from evalake.models.spec import Price
from evalake.parsing.json import decode_json, first
from evalake.parsing.tool_calls import read_tool_calls
from evalake.recorder import MAX_TOOL_CALLS
from evalake.records import Call, Context, Message, ToolCall, Turn
from evalake.records.transcripts import Count
from evalake.targets.conversation import Conversation

Amount = Annotated[float, Meta(ge=0, le=1e15)]


class Answer(Struct, kw_only=True):
    """What an endpoint or a function said, and what it told of how it got there."""

    reply: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_calls_cut: bool = False
    omits_no_calls: bool = False
    """Its format leaves out an empty list of tool calls."""
    contexts: list[Context] | None = None
    turns: list[Turn] = []
    calls: list[Call] = []
    calls_cut: bool = False
    finish_reason: str | None = None
    sandbox: bool = False
    session_id: str | None = None
    intent: str | None = None
    notes: list[str] = []

    def read_tool_calls(self, raw: Any) -> None:
        """Keep every call that can be read. If one cannot, checks must not trust the rest."""
        raw = decode_json(raw)
        items = [] if raw is None else raw if isinstance(raw, list) else [raw]
        self.tool_calls = []
        for number, item in enumerate(items[:MAX_TOOL_CALLS], 1):
            try:
                self.tool_calls += read_tool_calls([item])
            except InputError as error:
                self.cut(str(error).replace("tool call 1", f"Tool call {number}", 1))
        if len(items) > MAX_TOOL_CALLS:
            self.cut(f"Only the first {MAX_TOOL_CALLS:,} of {len(items):,} tool calls were kept.")

    def cut(self, why: str) -> None:
        self.tool_calls_cut = True
        self.notes.append(why)

    def add_to(self, talk: Conversation, latency_ms: float, *, sandbox: bool) -> None:
        transcript = talk.transcript
        partly = talk.replies and (self.tool_calls is None) != (transcript.tool_calls is None)
        if partly and not self.omits_no_calls:
            self.cut("Only some of the replies reported their tool calls.")
        if self.tool_calls is not None:
            for call in self.tool_calls:
                call.reply = talk.user_turn
            transcript.tool_calls = (transcript.tool_calls or []) + self.tool_calls
        transcript.tool_calls_cut |= self.tool_calls_cut
        if self.contexts is not None:
            transcript.contexts = _merged(self.contexts, transcript.contexts or [])
        transcript.turns += self.turns
        transcript.turns_cut |= self.calls_cut or len(self.calls) > len(self.turns) > 0
        transcript.calls += self.calls
        talk.usage_known &= bool(self.calls) and not self.calls_cut
        for paid in self.calls:
            talk.session.charge(paid.cost_usd)
        for turn in self.turns:
            latency_ms -= turn.wait_ms or 0
        talk.add_latency(max(0.0, latency_ms))
        transcript.finish_reason = self.finish_reason
        transcript.sandbox = sandbox or (self.sandbox and (transcript.sandbox or not talk.replies))
        transcript.session_id = self.session_id or transcript.session_id
        transcript.intent = self.intent or transcript.intent
        for note in self.notes:
            talk.note(note)
        if self.reply is not None:
            transcript.messages.append(Message("assistant", self.reply))


def read_usage(usage: Any, model: str | None, price: Price | None) -> Call:
    """A call from token counts under OpenAI's or Anthropic's names, or with its own `cost_usd`."""
    if not isinstance(usage, dict):
        return Call("target", model)

    def count(*names: str, within: Any = usage) -> int | None:
        found: int | None = (
            checked(first(within, names), Count) if isinstance(within, dict) else None
        )
        return found

    details = first(usage, ("prompt_tokens_details", "input_tokens_details"))
    prompt, output = (
        count("prompt_tokens", "input_tokens"),
        count("completion_tokens", "output_tokens"),
    )
    read, written = count("cache_read_input_tokens") or 0, count("cache_creation_input_tokens") or 0
    if prompt is not None and "prompt_tokens" not in usage:
        prompt += read + written  # Anthropic counts its cache apart
    read = read or count("cached_tokens") or count("cached_tokens", within=details) or 0
    written = written or count("cache_write_tokens") or 0
    cost = checked(usage.get("cost_usd"), Amount)
    if cost is None and prompt is not None and output is not None and (model or price):
        tiers = ((0, price),) if price else tiers_of(model or "")
        cost = cost_of(Usage(prompt, output, read, written), tiers)
    return Call("target", model, prompt, output, cost)


def checked(value: Any, kind: Any) -> Any:
    """The value as `kind`, or None when it is not one."""
    try:
        return None if value is None else msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        return None


def _merged(latest: list[Context], earlier: list[Context]) -> list[Context]:
    """The documents of a conversation, the latest reply's first, each with an id of its own."""
    merged = list(latest)
    for context in earlier:
        if context not in merged:
            taken = any(each.id == context.id for each in merged)
            merged.append(
                Context(f"{context.id}#{len(merged) + 1}", context.text) if taken else context
            )
    return merged
