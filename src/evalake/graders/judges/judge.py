"""A judge: a model that is asked for verdicts, each of them bought once."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from evalake.errors import CallError, SettingError
from evalake.graders.base import Services
from evalake.graders.judges.asking import (
    FENCE_RULE,
    Asked,
    Unreadable,
    ask_json,
    ask_until_read,
    read_object,
    response_format,
)
from evalake.models.model import Completion, Model
from evalake.parsing.secrets import redact
from evalake.parsing.text import as_text
from evalake.records import Call, Case, Grade, Message, content_hash, total

# Raise it when the wording of any judge's prompt changes: grades then get a new hash.
PROMPT_VERSION = "1"
_MAX_KEPT_REPLY = 20_000
# For an estimate before the run, when the answer is not known yet.
_PROMPT_OVERHEAD, _VERDICT_TOKENS = "word " * 500, 150


@dataclass(frozen=True)
class Question[T]:
    """What a judge is asked. It holds no pass mark, so changing one buys nothing again."""

    task: str
    material: str
    form: str
    """The reply's form, in words."""
    schema: Mapping[str, Any] | None
    read: Callable[[dict[str, Any]], T]
    criteria: str = ""
    """The user's own instructions."""

    @property
    def messages(self) -> list[Message]:
        form = f"Reply with one JSON object and nothing else: {self.form}"
        return [
            Message("system", f"{self.task}\n\n{FENCE_RULE}\n\n{form}"),
            Message("user", f"{self.criteria}\n\n{self.material}".strip()),
        ]


class Judge:
    """What `Panel.bind` puts in a grader's `judge`. Its `repr` is its identity, for hashes."""

    name: str
    provider: str
    temperature: float | None
    identity: str

    def __repr__(self) -> str:
        return f"{self.name} ({self.identity})"

    def estimate(self, text: str) -> float | None:
        """What one verdict on about this much text costs."""
        return None

    async def reply(
        self, question: Question[Any], services: Services, record: Callable[[Call], None]
    ) -> dict[str, Any]:
        """A readable reply, as the JSON value that is stored."""
        raise NotImplementedError


class ModelJudge(Judge):
    def __init__(self, model: Model) -> None:
        spec = model.spec
        self.model, self.name, self.provider = model, model.name, model.provider
        self.temperature = spec.params.get("temperature", 0)
        # What can change a verdict: no credential, and no price.
        self.identity = content_hash([model.name, spec.base_url, spec.params, PROMPT_VERSION])

    def estimate(self, text: str) -> float | None:
        return self.model.estimate(_PROMPT_OVERHEAD + text, _VERDICT_TOKENS)

    async def reply(
        self, question: Question[Any], services: Services, record: Callable[[Call], None]
    ) -> dict[str, Any]:
        messages = question.messages

        async def buy() -> dict[str, Any]:
            asked = await ask_json(
                self.model,
                services.session,
                messages,
                question.read,
                role="judge",
                record=record,
                schema=question.schema,
            )
            return _stored(asked, None if self.model.refuses("temperature") else self.temperature)

        key = content_hash(["verdict", self.identity, messages, question.schema], 16)
        stored: dict[str, Any] = await services.remember(key, buy)
        return stored


class FunctionJudge(Judge):
    """A user's `completion_fn`. Its verdicts are not stored: nothing says what it will do next."""

    def __init__(self, function: Callable[..., Any], model: str | None, temperature: float) -> None:
        self.function, self.model, self.temperature = function, model, temperature
        called = getattr(function, "__qualname__", type(function).__qualname__)
        self.name, self.provider = model or called, "completion_fn"
        self.identity = content_hash([called, model, temperature, PROMPT_VERSION])

    async def reply(
        self, question: Question[Any], services: Services, record: Callable[[Call], None]
    ) -> dict[str, Any]:
        async def complete(messages: list[Message]) -> Completion:
            services.session.budget.check()
            try:
                raw = await asyncio.to_thread(
                    self.function,
                    model=self.model,
                    messages=[{"role": m.role, "content": m.content} for m in messages],
                    temperature=self.temperature,
                    response_format=response_format(None),
                )
                completion = self._completion(await raw if inspect.isawaitable(raw) else raw)
            except Exception as error:
                raise CallError(redact(f"{type(error).__name__}: {error}")) from error
            record(completion.call)
            return completion

        asked = await ask_until_read(complete, question.messages, question.read)
        return _stored(asked, self.temperature)

    def _completion(self, raw: Any) -> Completion:
        if not (choices := _part(raw, "choices")):
            raise ValueError("completion_fn must return a chat completion with `choices`")
        usage = _part(raw, "usage")
        tokens = _part(usage, "prompt_tokens"), _part(usage, "completion_tokens")
        return Completion(
            message=Message("assistant", _part(_part(choices[0], "message"), "content") or ""),
            call=Call("judge", self.name, *(n if isinstance(n, int) else None for n in tokens)),
            finish_reason=_part(choices[0], "finish_reason"),
            model_version=None,
        )


class Hearing:
    """The questions behind one grade, and what their verdicts cost."""

    def __init__(self, judge: Judge, services: Services) -> None:
        self._judge, self._services = judge, services
        self._calls: list[Call] = []
        self._replies: list[str] = []
        self._tasks: list[str] = []
        self._model_version: str | None = None
        self._temperature = judge.temperature

    async def ask[T](self, question: Question[T]) -> T:
        self._tasks.append(question.task + question.criteria + question.form)
        try:
            stored = await self._judge.reply(question, self._services, self._record)
        except Unreadable as error:
            self._replies.append(error.reply)
            raise
        self._replies.append(stored["reply"])
        self._model_version, self._temperature = stored["model_version"], stored["temperature"]
        return question.read(read_object(stored["reply"]))

    def _record(self, call: Call) -> None:
        self._calls.append(call)
        self._services.record(call)

    def details(self) -> dict[str, Any]:
        judge = self._judge
        reused = bool(self._replies) and not self._calls
        return {
            "provider": judge.provider,
            "model": judge.name,
            "model_version": self._model_version,
            "temperature": self._temperature,
            "prompt_version": PROMPT_VERSION,
            "config_hash": content_hash([judge.identity, self._tasks, PROMPT_VERSION], 6),
            "cost_usd": 0.0 if reused else total(call.cost_usd for call in self._calls),
            "reused": reused,
            "reply": "\n".join(self._replies)[:_MAX_KEPT_REPLY],
        }


async def hear(
    judge: Any, services: Services, decide: Callable[[Hearing], Awaitable[Grade]]
) -> Grade:
    """The grade that `decide` reaches, marked as a judge's. A failed call makes it errored."""
    if not isinstance(judge, Judge):
        raise SettingError("this grader has no judge yet. Grade with EvalSuite or an evaluation")
    hearing = Hearing(judge, services)
    try:
        grade = await decide(hearing)
    except CallError as error:
        grade = Grade.errored(f"judge {judge.name}: {error}")
    grade.source = "judge"
    grade.details = (grade.details or {}) | hearing.details()
    return grade


def estimate_verdicts(judge: Judge, case: Case, calls: int = 1) -> tuple[int, float | None]:
    """The calls for one trial of a case, and what they might cost."""
    cost = judge.estimate(as_text(case.fields))
    return calls, None if cost is None else calls * cost


def _stored(asked: Asked[Any], temperature: float | None) -> dict[str, Any]:
    reply, version = redact(asked.completion.message.content), asked.completion.model_version
    return {"reply": reply, "model_version": version, "temperature": temperature}


def _part(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
