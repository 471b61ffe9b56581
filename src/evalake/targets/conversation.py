"""The one conversation loop, which every live target answers in."""

import os
from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

from evalake.errors import CallError, InputError, SettingError, Stopped
from evalake.models.model import Model
from evalake.parsing.functions import describe_error
from evalake.parsing.tool_calls import mark_tool_errors
from evalake.records import Case, Message, Transcript, content_hash, total
from evalake.targets import credentials
from evalake.targets.base import Estimate, Variant, storable
from evalake.targets.customer import next_message
from evalake.targets.script import Script

if TYPE_CHECKING:
    from evalake.models.session import Session

_CUSTOMER_TOKENS = 50
_SYSTEM_ROLES = ("system", "developer")
_NOT_REPEATED = (
    "not tried again, since a write tool such as {} may have run. "
    "If tests reach only test data, declare `sandbox: true`"
)


class Conversation:
    """One trial in progress. A target adds each of its replies to the transcript."""

    replies = 0
    """How many of the user's messages have been answered."""
    usage_known = True
    unaccounted = False
    """The target may have run tools since its last reply."""
    raw: Any = None
    """The last reply as it came from an endpoint or a function."""
    unread: tuple[str, ...] = ()
    """The keys of `raw` that nothing was taken from."""

    def __init__(self, case: Case, script: Script, session: Session) -> None:
        self.case, self.script, self.session = case, script, session
        self.transcript = Transcript(messages=list(script.opening))

    @property
    def message(self) -> str:
        return self.transcript.messages[-1].content

    @property
    def system_prompt(self) -> str:
        return "\n\n".join([m.content for m in self.script.opening if m.role in _SYSTEM_ROLES])

    @property
    def history(self) -> list[dict[str, str]]:
        """What was said before the message that is being answered."""
        return [
            {"role": message.role, "content": message.content}
            for message in self.transcript.messages[:-1]
            if message.role == "user" or (message.role == "assistant" and not message.tool_calls)
        ]

    @property
    def user_turn(self) -> int:
        """How many user messages came before the one that is being answered."""
        return sum(message.role == "user" for message in self.transcript.messages) - 1

    @property
    def trace_id(self) -> str:
        self.transcript.trace_id = self.transcript.trace_id or os.urandom(16).hex()
        return self.transcript.trace_id

    def note(self, text: str) -> None:
        if text not in self.transcript.notes:
            self.transcript.notes.append(text)

    def add_latency(self, latency_ms: float | None) -> None:
        if latency_ms is not None:
            self.transcript.latency_ms = (self.transcript.latency_ms or 0.0) + latency_ms

    def add_up_usage(self) -> None:
        transcript = self.transcript
        calls = transcript.calls
        if not self.usage_known:
            return
        if len(calls) == 1 and (call := calls[0]).role == "target":
            transcript.input_tokens, transcript.output_tokens = (
                call.input_tokens,
                call.output_tokens,
            )
            transcript.cost_usd = call.cost_usd
        elif calls := [call for call in calls if call.role == "target"]:
            transcript.input_tokens = total(call.input_tokens for call in calls)
            transcript.output_tokens = total(call.output_tokens for call in calls)
            transcript.cost_usd = total(call.cost_usd for call in calls)


class LiveVariant(Variant):
    """A variant whose target is really called."""

    _says_sandbox: bool | None = None
    """Whether every reply so far has. None before the first."""

    @abstractmethod
    async def _reply(self, talk: Conversation) -> None:
        """Answer the last message, or raise CallError."""

    def script(self, case: Case) -> Script:
        return self.templates.script(case)

    def _also_asked(self, case: Case) -> Any:
        """What else of the case reaches the target, besides its script."""
        return None

    def _estimate_replies(self, case: Case, script: Script) -> Estimate:
        return Estimate(script.most_replies, None)

    async def answer(self, case: Case, trial: int, session: Session | None) -> Transcript:
        assert session is not None
        try:
            script = self.script(case)
        except InputError as error:
            return storable(Transcript(error=str(error), test_problem=True))
        return (await self.converse(Conversation(case, script, session))).transcript

    async def converse(self, talk: Conversation) -> Conversation:
        """Play the script. If it breaks, what happened before stays in the transcript."""
        transcript, script = talk.transcript, talk.script
        try:
            await self._ask(talk)
            for text in script.follow_ups:
                await self._follow_up(talk, Message("user", text))
            if script.customer:
                await self._play_customer(talk)
            transcript.output = transcript.messages[-1].content
        except Stopped:
            raise
        except (CallError, InputError) as error:
            transcript.error = str(error)
        except Exception as error:
            transcript.error = f"cannot read the reply: {describe_error(error)}"
        if transcript.tool_calls:
            try:
                mark_tool_errors(transcript.tool_calls, self.context.tool_error_pattern)
            except InputError as error:
                transcript.error, transcript.test_problem = str(error), True
        if transcript.error is not None:
            self._note_possible_write(talk)
        talk.add_up_usage()
        talk.transcript = storable(transcript)
        return talk

    def request_hash(self, case: Case) -> str:
        try:
            script = self.script(case)
            asked = [script, self._also_asked(case), self.context.tool_error_pattern]
        except InputError:  # a stored variant may not fit a new case; `answer` says why
            return case.input_hash
        if script.customer and (played_by := self.context.customer_model):
            settings = {"model": played_by.model, "params": played_by.params}
            asked.append(credentials.hashed(settings, self.context.variables))
        return content_hash(asked)

    def estimate(self, case: Case) -> Estimate:
        script = self.script(case)
        own = self._estimate_replies(case, script)
        if not script.customer:
            return own
        calls = script.most_replies - 1 - len(script.follow_ups)
        seen = script.opening[-1].content * script.most_replies + repr(script.customer)
        each = self._customer_model.estimate(seen, _CUSTOMER_TOKENS)
        cost = None if each is None else each * calls
        return Estimate(own.calls + calls, total((own.cost_usd, cost)))

    def _check_case(self, case: Case, calls: bool) -> None:
        script = self.script(case)
        if script.customer and (model := self._customer_model) and calls:
            model.check()
        self._check_script(case, script)

    def _check_script(self, case: Case, script: Script) -> None:
        """Refuse a case that this target cannot be asked."""

    def _check_credentials(self) -> None:
        for at in credentials.withheld(self.settings):
            raise SettingError(
                "this value was never stored, and no variant with the same address has it today. "
                "Write it as ${NAME}, which a stored variant can read again.",
                at,
            )

    @cached_property
    def _customer_model(self) -> Model:
        if self.context.customer_model is None:
            raise InputError(
                "it has a simulated customer, but the evaluation names no model to play them. "
                "Add one, such as customer_model: {model: openai/gpt-4o-mini}"
            )
        try:
            return Model(self.context.customer_model, self.context.variables)
        except SettingError as error:
            raise error.under("customer_model") from None

    @property
    def _in_sandbox(self) -> bool:
        return not self.acts or bool(self._says_sandbox)

    async def _ask(self, talk: Conversation) -> None:
        transcript = talk.transcript
        try:
            await self._reply(talk)
        finally:
            if transcript.tool_calls and self.acts:
                self.context.writes.learn(call.name for call in transcript.tool_calls)
        self._says_sandbox = transcript.sandbox and self._says_sandbox is not False

    def _note_possible_write(self, talk: Conversation) -> None:
        transcript, tool = talk.transcript, self.context.writes.known
        replied = transcript.latency_ms is not None
        unlisted = replied and (transcript.tool_calls is None or transcript.tool_calls_cut)
        if tool and (talk.unaccounted or unlisted) and not self._in_sandbox:
            transcript.possible_write = tool
            transcript.error = f"{transcript.error} ({_NOT_REPEATED.format(tool)})"

    async def _follow_up(self, talk: Conversation, message: Message) -> None:
        talk.replies += 1
        talk.transcript.messages.append(message)
        await self._ask(talk)

    async def _play_customer(self, talk: Conversation) -> None:
        customer = talk.script.customer
        assert customer is not None
        while talk.replies + 1 < customer.max_messages:
            text, stops = await next_message(
                self._customer_model, talk.session, customer, talk.transcript
            )
            if text:
                await self._follow_up(talk, Message("user", text, simulated=True))
            if stops:
                return
        talk.note(f"The simulated customer used all {customer.max_messages} messages.")
