"""A transcript as numbered steps, and what the model could see in it."""

from evalake.graders.judges.evidence import documents, question
from evalake.graders.text import comparable
from evalake.parsing.text import as_text
from evalake.records import Case, Message, ToolCall, Transcript


def steps_of(case: Case, transcript: Transcript) -> list[Message]:
    """One per message, in order, with its tool calls written out. Step 1 is the first."""
    messages = list(transcript.messages)
    if not messages and (asked := question(case, transcript)):
        messages.append(Message("user", asked))
    if not messages or messages[-1].role == "user" or transcript.output not in _said(messages):
        messages.append(Message("assistant", transcript.output or ""))
    # A service reports its calls beside its messages. They go with the reply that they led to.
    inside = any(m.tool_calls for m in messages) and any(m.role == "tool" for m in messages)
    apart = [] if inside else list(transcript.tool_calls or ())
    steps, asked_so_far = [], 0
    for message in messages:
        asked_so_far += message.role == "user"
        calls = [_call(call) for call in message.tool_calls if inside]
        if message.role == "assistant":
            due = [c for c in apart if c.reply < asked_so_far or message is messages[-1]]
            apart = [call for call in apart if call not in due]
            calls += [f"{_call(call)}\n{_outcome(call)}" for call in due]
        steps.append(Message(message.role, "\n".join([*calls, message.content]).strip()))
    return steps


def could_see(case: Case, transcript: Transcript, tools: object = None) -> str:
    """Everything recorded that the model was given, which leaves out its own words."""
    given = [m.content for m in transcript.messages if m.role != "assistant"]
    if not any(m.role == "user" for m in transcript.messages):
        given.append(question(case, transcript))
    given += [_outcome(call) for call in transcript.tool_calls or ()]
    given += [m.content for t in transcript.turns for m in t.messages_in if m.role != "assistant"]
    if found := documents(case, transcript):
        given += [context.text for context in found.contexts]
    return "\n".join([*given, as_text(tools) if tools else ""])


def holds(text: str, part: str) -> bool:
    """Whatever the letter case, spacing or style of quotes."""
    return comparable(part.strip(), True, True) in comparable(text, True, True)


def _said(messages: list[Message]) -> list[str | None]:
    return [None, *(message.content for message in messages if message.role == "assistant")]


def _call(call: ToolCall) -> str:
    return f"[calls {call.name} {as_text(call.arguments or {})}]"


def _outcome(call: ToolCall) -> str:
    if call.error is not None:
        return f"[error: {call.error}]"
    return "" if call.result is None else f"[result: {as_text(call.result)}]"
