"""A model as the target. Its tools are answered from the case, so none of the user's code runs."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from evalake.errors import CallError
from evalake.models.model import Completion, Model
from evalake.models.spec import ModelSpec
from evalake.parsing.text import as_text
from evalake.records import Case, Message, Transcript, Turn
from evalake.records.cases import ANSWERED
from evalake.targets import credentials
from evalake.targets.base import Estimate
from evalake.targets.conversation import Conversation, LiveVariant
from evalake.targets.recorded import OwnAnswers
from evalake.targets.script import Script

if TYPE_CHECKING:
    from evalake.models.session import Session

_TYPICAL_OUTPUT_TOKENS = 300


class ModelVariant(LiveVariant):
    @cached_property
    def model(self) -> Model:
        given = {name: getattr(self.spec, name) for name in ModelSpec.__struct_fields__}
        given |= credentials.sent({"params": self.spec.params}, self.context.variables)
        return Model(ModelSpec(**given), self.context.variables)

    @cached_property
    def _own(self) -> OwnAnswers:
        return OwnAnswers(self.name, self.spec, self.context)

    async def answer(self, case: Case, trial: int, session: Session | None) -> Transcript:
        if not case.get(ANSWERED):
            return await super().answer(case, trial, session)
        transcript = await self._own.answer(case, trial, session)
        transcript.notes = ["This is the case's own answer. The model was not called."]
        return transcript

    def request_hash(self, case: Case) -> str:
        return self._own.request_hash(case) if case.get(ANSWERED) else super().request_hash(case)

    def estimate(self, case: Case) -> Estimate:
        return self._own.estimate(case) if case.get(ANSWERED) else super().estimate(case)

    async def _reply(self, talk: Conversation) -> None:
        transcript, spec = talk.transcript, self.spec
        if transcript.tool_calls is None:
            transcript.tool_calls, transcript.sandbox = [], True
        for _ in range(spec.max_steps):
            completion = await self.model.complete(
                talk.session,
                transcript.messages,
                role="target",
                tools=spec.tools or None,
                response_format=spec.response_format,
            )
            transcript.messages.append(completion.message)
            transcript.calls.append(completion.call)
            transcript.finish_reason = completion.finish_reason
            talk.add_latency(completion.call.latency_ms)
            if spec.tools:
                transcript.turns.append(_turn(completion))
            if not completion.message.tool_calls:
                return
            _answer_tools(talk, completion.message)
        raise CallError(
            f"the model was still calling tools after {spec.max_steps} steps. "
            "If that is right, raise the variant's max_steps."
        )

    def _also_asked(self, case: Case) -> Any:
        return case.get("tool_results")

    def _check_target(self, cases: Sequence[Case], calls: bool) -> None:
        model = self.model
        if calls:
            self._check_credentials()
            model.check(self.spec.response_format)
            credentials.sent(self.settings, self.context.variables)  # so that they are masked

    def _estimate_replies(self, case: Case, script: Script) -> Estimate:
        results = case.get("tool_results") if self.spec.tools else None
        calls = script.most_replies + len(results or ())
        said = [message.content for message in script.opening] + script.follow_ups
        text = "".join(said + [as_text(each) for each in (self.spec.tools, results) if each])
        limits = [self.spec.params.get(key) for key in ("max_tokens", "max_completion_tokens")]
        tokens = min([_TYPICAL_OUTPUT_TOKENS, *(n for n in limits if isinstance(n, int))])
        each = self.model.estimate(text, tokens)
        return Estimate(calls, None if each is None else each * calls)


def _answer_tools(talk: Conversation, message: Message) -> None:
    transcript, results = talk.transcript, talk.case.get("tool_results") or {}
    assert transcript.tool_calls is not None
    for asked in message.tool_calls:
        call = copy(asked)
        call.reply, call.result = talk.user_turn, results.get(call.name)
        transcript.tool_calls.append(call)
        if call.name in results:
            transcript.messages.append(
                Message("tool", as_text(call.result), tool_call_id=call.id, name=call.name)
            )
    for call in message.tool_calls:
        if call.name not in results:
            transcript.test_problem = True
            raise CallError(
                f'the model called the tool "{call.name}", and the case has no result for it. '
                f'Add "{call.name}" to the case\'s tool_results.'
            )


def _turn(completion: Completion) -> Turn:
    call = completion.call
    return Turn(
        model=call.model,
        output=completion.message.content,
        tool_calls=[each.name for each in completion.message.tool_calls],
        input_tokens=call.input_tokens,
        output_tokens=call.output_tokens,
        latency_ms=call.latency_ms,
        model_version=completion.model_version,
    )
