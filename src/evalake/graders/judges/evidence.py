"""What a judge is shown of a case and its transcript. Every piece of it is fenced."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from evalake.graders.judges.asking import fence
from evalake.parsing.expected import expected_of, is_expected
from evalake.parsing.messages import read_contexts
from evalake.parsing.text import as_text
from evalake.records import Case, Context, Message, ToolCall, Transcript


class Documents(NamedTuple):
    contexts: list[Context]
    origin: Literal["retrieved", "case"]


def documents(case: Case, transcript: Transcript) -> Documents | None:
    """What the target really retrieved, even if that was nothing, else the case's own."""
    if transcript.contexts is not None:
        return Documents(transcript.contexts, "retrieved")
    own = case.get("contexts") or expected_of(case).context
    return Documents(read_contexts(own), "case") if own else None


def reference(case: Case, given: Any = None) -> str | None:
    """The right answer: the one given to the grader, else the case's."""
    if given is None:
        given = case.get("expected")
        if is_expected(given):
            given = expected_of(case).ground_truth
    return None if given is None else as_text(given).strip() or None


def question(case: Case, transcript: Transcript) -> str:
    """What was asked, without the prompt template around it when the case has it bare."""
    for name in ("question", "query", "input"):
        if (value := case.get(name)) is not None:
            return as_text(value)
    return "\n".join(m.content for m in transcript.messages if m.role == "user")


def section(title: str, label: str, value: Any) -> str:
    """A titled block, or nothing when there is no value."""
    return "" if value is None else f"{title}:\n{fence(label, as_text(value))}"


def joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))


def answer_section(answer: str | None) -> str:
    if answer is None or not answer.strip():
        return "The assistant gave no answer."
    return section("The assistant's final answer", "answer", answer)


def documents_section(found: Documents | None) -> str:
    if found is None:
        return ""
    blocks = [fence("document", context.text) for context in found.contexts]
    return "\n".join(["The documents:", *blocks]) if blocks else "No documents were retrieved."


def conversation_section(case: Case, transcript: Transcript, show_system: bool = False) -> str:
    """Everything before the final answer, after the simulated customer's goal.

    Call ids and timings are left out, so that equal conversations share one verdict.
    """
    blocks = list(_blocks(transcript, show_system))
    if not any(m.role == "user" for m in transcript.messages) and (
        asked := question(case, transcript)
    ):
        blocks.insert(0, fence("user", asked))
    if transcript.tool_calls_cut:
        blocks.append("(More tool calls were made than were recorded.)")
    customer = case.get("customer")
    goal = customer.get("goal") if isinstance(customer, dict) else None
    return joined(
        section("The user was a simulated customer with this goal", "goal", goal),
        "\n".join(["The conversation, in order:", *blocks]) if blocks else "",
    )


def _blocks(transcript: Transcript, show_system: bool) -> Iterator[str]:
    messages, calls = transcript.messages, transcript.tool_calls or []
    # A service reports its calls beside its messages; they go after the message they answer.
    in_messages = sum(len(message.tool_calls) for message in messages) == len(calls)
    remaining = iter(calls)
    by_reply: defaultdict[int, list[ToolCall]] = defaultdict(list)
    for call in () if in_messages else calls:
        by_reply[call.reply].append(call)
    final = _final_reply(messages)
    asked = 0
    for message in messages:
        role = "system" if message.role == "developer" else message.role
        shown = role in ("user", "assistant") or (role == "system" and show_system)
        if role == "tool" and not calls:
            yield fence("tool_result", message.content)
        elif shown and message is not final and message.content.strip():
            yield fence(role, message.content)
        if role == "user":
            yield from map(_call_block, by_reply.pop(asked, ()))
            asked += 1
        if in_messages:
            yield from (_call_block(next(remaining)) for _ in message.tool_calls)
    for unplaced in by_reply.values():
        yield from map(_call_block, unplaced)


def _final_reply(messages: list[Message]) -> Message | None:
    """The last reply, which is shown on its own, unless the conversation went on after it."""
    last = messages[-1] if messages else None
    return last if last and last.role == "assistant" and not last.tool_calls else None


def _call_block(call: ToolCall) -> str:
    block = fence("tool_call", f"{call.name} {as_text(call.arguments or {})}")
    if call.error is not None:
        return f"{block}\n{fence('tool_error', call.error)}"
    if call.result is not None:
        return f"{block}\n{fence('tool_result', as_text(call.result))}"
    return block
