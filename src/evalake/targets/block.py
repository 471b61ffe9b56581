"""The `ninjaeval` block, in which a service tells a test what it did."""

from typing import Any

from evalake.errors import InputError
from evalake.models.spec import Price
from evalake.parsing.message_shapes import text_of
from evalake.parsing.messages import read_contexts, read_messages
from evalake.parsing.text import excerpt
from evalake.recorder import MAX_TURN_MESSAGES, MAX_TURN_TEXT, MAX_TURNS
from evalake.records import Message, Turn
from evalake.records.transcripts import Count
from evalake.targets.answers import Amount, Answer, checked, read_usage

BLOCK = "ninjaeval"

# The `ninjaeval` package on PyPI stops at these without saying so.
_SDK_TOOL_CALLS, _SDK_TURNS = 50, 20
_BLOCK_KEYS = frozenset((
    "version", "tool_calls", "turns", "contexts", "session_id", "intent", "sandbox",
    "dropped_tool_calls", "dropped_turns", "unseen",
))  # fmt: skip
_TURN_DETAILS = {
    "model": str, "latency_ms": Amount, "wait_ms": Amount, "attempt": Count, "agent": str,
    "parent": str, "params": dict, "model_version": str,
}  # fmt: skip
_TURN_KEYS = frozenset((
    *_TURN_DETAILS, "messages_in", "output", "tool_calls", "prompt_tokens", "completion_tokens",
    "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "cost_usd",
))  # fmt: skip


def read_block(block: Any, answer: Answer, price: Price | None) -> None:
    """Add the block to `answer`. What cannot be read is noted, and the rest is kept."""
    if not isinstance(block, dict):
        answer.cut(f"The {BLOCK} block was ignored: it is not an object, but {excerpt(block)}.")
        return
    if block.get("version") not in (1, "1"):
        answer.notes.append(f"The block's version is {excerpt(block.get('version'))}; read as 1.")
    answer.notes += [f'Ignored the block\'s "{key}".' for key in block if key not in _BLOCK_KEYS]
    answer.sandbox |= block.get("sandbox") is True
    for key in ("session_id", "intent"):
        if block.get(key) is not None:
            setattr(answer, key, text_of(block[key]))
    if block.get("contexts") is not None:
        answer.contexts = read_contexts(block["contexts"])
    _read_turns(block, answer, price)
    _read_tool_calls(block, answer)


def _read_tool_calls(block: dict[str, Any], answer: Answer) -> None:
    raw = block.get("tool_calls")
    # A recorder with no tool wrapped sends an empty list, which must not hide the reply's calls.
    if raw or (raw is not None and not answer.tool_calls):
        answer.read_tool_calls(raw)
    # Calls that the reply lists are the service's own account, and may be whole all the same.
    if block.get("unseen") and (raw or not answer.tool_calls):
        answer.cut(text_of(block["unseen"]))
    seen = len(answer.tool_calls or ())
    asked = sum(len(turn.tool_calls) for turn in answer.turns)
    if dropped := block.get("dropped_tool_calls"):
        answer.cut(f"The service made {dropped} more tool calls than the {seen:,} it reported.")
    elif dropped is None and raw and seen == _SDK_TOOL_CALLS:
        answer.cut(
            f"The block has exactly {seen} tool calls, where the ninjaeval package cuts its list, "
            "so there may have been more. evalake.recorder reports them all."
        )
    elif asked > seen:
        answer.cut(
            f"The model asked for {asked} tool calls, but {seen} were reported. "
            "Record each with @tool or record_tool_call."
        )


def _read_turns(block: dict[str, Any], answer: Answer, price: Price | None) -> None:
    raw = block.get("turns") or []
    if not isinstance(raw, list) or not all(isinstance(turn, dict) for turn in raw):
        answer.notes.append(f"Ignored the block's turns: expected objects, not {excerpt(raw)}.")
        return
    if not raw:
        return
    answer.turns = [_read_turn(turn, answer.notes) for turn in raw[:MAX_TURNS]]
    answer.calls = []
    for number, fields in enumerate(raw):
        call = read_usage(fields, checked(fields.get("model"), str), price)
        call.latency_ms = checked(fields.get("latency_ms"), Amount)
        answer.calls.append(call)
        if number < MAX_TURNS:
            turn = answer.turns[number]
            turn.input_tokens, turn.output_tokens = call.input_tokens, call.output_tokens
    if len(raw) > MAX_TURNS:
        answer.notes.append(f"Only the first {MAX_TURNS} of {len(raw):,} turns were kept.")
    dropped = block.get("dropped_turns")
    if dropped or (dropped is None and len(raw) == _SDK_TURNS):
        answer.calls_cut = True
        answer.notes.append(
            f"The block's turns stop at its limit of {len(raw)}, so tokens and cost are unknown."
        )


def _read_turn(raw: dict[str, Any], notes: list[str]) -> Turn:
    def cut(text: str) -> str:
        if len(text) <= MAX_TURN_TEXT + 1:  # one more for the mark of a text that came cut
            return text
        notes.append(f"Texts in turns were cut at {MAX_TURN_TEXT:,} characters.")
        return text[:MAX_TURN_TEXT] + "…"

    turn = Turn()
    notes += [f'Ignored a turn\'s "{key}".' for key in raw if key not in _TURN_KEYS]
    for key, kind in _TURN_DETAILS.items():
        if (value := checked(raw.get(key), kind)) is not None:
            setattr(turn, key, value)
        elif raw.get(key) is not None:
            notes.append(f'Ignored a turn\'s "{key}": {excerpt(raw[key])}.')
    if raw.get("output") is not None:
        turn.output = cut(text_of(raw["output"]))
    asked = Answer()
    asked.read_tool_calls(raw.get("tool_calls"))
    turn.tool_calls = [call.name for call in asked.tool_calls or ()]
    try:
        said = read_messages(raw.get("messages_in") or [])[-MAX_TURN_MESSAGES:]
        turn.messages_in = [Message(message.role, cut(message.content)) for message in said]
    except InputError as error:
        notes.append(f'Ignored a turn\'s "messages_in": {error}')
    return turn
