"""A Python function as the target."""

import asyncio
import inspect
import json
import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from copy import deepcopy
from functools import cached_property, partial
from time import perf_counter
from typing import Any

from evalake import recorder
from evalake.errors import CallError, SettingError, suggest
from evalake.parsing.functions import describe_error, load_function, signature_of, source_hash
from evalake.parsing.json import TOO_DEEP, as_plain, first, is_too_deep
from evalake.parsing.messages import read_contexts
from evalake.parsing.text import as_text
from evalake.records import Case
from evalake.targets import credentials
from evalake.targets.answers import Answer, checked, read_usage
from evalake.targets.block import BLOCK, read_block
from evalake.targets.conversation import Conversation, LiveVariant
from evalake.targets.script import Script
from evalake.targets.sources import records_tools, takes_case
from evalake.targets.threads import in_thread

_REPLY_KEYS = ("reply", "output")
_KEYS = frozenset((*_REPLY_KEYS, "tool_calls", "contexts", "usage", "model", "error", BLOCK))
_OFFERED: dict[str, Callable[[Conversation, credentials.Settings], Any]] = {
    "history": lambda talk, _: talk.history,
    "system_prompt": lambda talk, _: talk.system_prompt or None,
    "model": lambda _, settings: settings.get("model"),
    "version": lambda _, settings: settings.get("version"),
    "params": lambda _, settings: deepcopy(settings.get("params", {})),
    "case": lambda talk, _: deepcopy(talk.case.fields),
}


class PythonVariant(LiveVariant):
    @property
    def location(self) -> str:
        return str(self._public["python"])

    @cached_property
    def deployment(self) -> str:
        where, _, function = self.location.rpartition(":")
        module = os.path.normpath(where.strip()).removesuffix(".py").replace(os.sep, ".")
        return f"{module}:{function.strip()}"

    @cached_property
    def _source_hash(self) -> str:
        try:
            return source_hash(self.location, self.context.base_dir)
        except SettingError as error:
            raise error.under("python") from None

    @cached_property
    def _sent(self) -> credentials.Settings:
        return credentials.sent(self.settings, self.context.variables)

    @cached_property
    def _function(self) -> Callable[..., Any]:
        recorder.instrument()  # first, since the user's module may import a function by name
        try:
            return load_function(self.location, self.context.base_dir)
        except SettingError as error:
            raise error.under("python") from None
        finally:
            credentials.protect_environment()  # last, since the module may load a .env file

    @cached_property
    def _parameters(self) -> dict[str, bool]:
        """Those that the function names after the message, and whether each has a default."""
        function = self._function
        try:
            signature = signature_of(function)
        except SettingError as error:
            raise error.under("python") from None
        named = list(signature.parameters.values())[1:]
        wanted = {p.name: p.default is not p.empty for p in named if p.name in _OFFERED}
        try:
            signature.bind("", **wanted)
        except TypeError as error:
            unknown = [p.name for p in named if p.name not in wanted and p.default is p.empty]
            hint = suggest(unknown[0], _OFFERED) if unknown else ""
            raise SettingError(
                f"cannot call {self.location}: {error}. It is given the message, and any of "
                f"{', '.join(_OFFERED)} that it names. {hint if 'mean' in hint else ''}".strip(),
                ("python",),
            ) from None
        return wanted

    @cached_property
    def _takes_case(self) -> bool | None:
        return takes_case(self.location, self.context.base_dir)

    @cached_property
    def _records_tools(self) -> bool:
        return records_tools(self.location, self.context.base_dir)

    async def _reply(self, talk: Conversation) -> None:
        structure = None if talk.replies else talk.script.structure
        named = {
            name: value
            for name, has_default in self._parameters.items()
            if (value := _OFFERED[name](talk, self._sent)) is not None or not has_default
        }
        message = talk.message if structure is None else deepcopy(structure)
        if talk.replies and self._parameters.keys().isdisjoint(("history", "case")):
            talk.note('The function takes no "history", so it saw each message by itself.')
        async with talk.session.budgeted(self):
            with recorder.capture(force=True) as run:
                started = perf_counter()
                result, problem = await self._call(partial(self._function, message, **named), talk)
                latency_ms = (perf_counter() - started) * 1000
        answer = Answer()
        try:
            if problem is None:
                problem = self._read(result, talk, answer)
        finally:
            # Even a crashed trial may have run a write tool, and paid for calls.
            self._add_recording(run, answer)
            answer.add_to(talk, latency_ms, sandbox=self.spec.sandbox)
        if problem is not None:
            raise CallError(f"{self.location} {problem}")

    async def _call(self, call: Callable[[], Any], talk: Conversation) -> tuple[Any, str | None]:
        """What the function returned, or else what went wrong."""
        timeout_s = talk.session.limits.timeout_s
        deadline = asyncio.timeout(timeout_s)
        error: BaseException | None = None
        try:
            async with deadline:
                if inspect.iscoroutinefunction(self._function):
                    result = call()
                else:
                    result, error = await in_thread(lambda: _joined(call()))
                if inspect.isawaitable(result):
                    result = await result
                if isinstance(result, AsyncIterator):
                    result = "".join([piece async for piece in result])
        except (Exception, SystemExit, asyncio.CancelledError) as raised:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            result, error = None, raised
        if deadline.expired():
            talk.unaccounted = True
            return None, f"gave no answer within {timeout_s:g} seconds"
        if error is None:
            return result, None
        problem = f"raised {describe_error(error)}"
        if isinstance(error, BrokenExecutor) and ".py:" in self.location:
            # A pool's processes are not forked, so they must import what they run, by its name.
            problem += f'. For a process pool to find its module, name it as "{self.deployment}"'
        return result, problem

    def _read(self, result: Any, talk: Conversation, answer: Answer) -> str | None:
        if type(result) is not str:
            result = as_plain(result)
            if not isinstance(result, str | int | float | list | dict):
                kind = "nothing" if result is None else f"a {type(result).__name__}"
                return f'returned {kind}. Return the reply as text, or as {{"reply": ...}}.'
            try:
                text = json.dumps(result, default=_plain, skipkeys=True)
                too_deep = is_too_deep(result := json.loads(text), text)
            except RecursionError:
                too_deep = True
            if too_deep:
                return f"returned a value that cannot be read: {TOO_DEEP}"
        talk.raw = result
        if not isinstance(result, dict) or result.keys().isdisjoint(_KEYS - {"model"}):
            answer.reply = as_text(result)
            return None
        talk.unread = tuple(key for key in result if key not in _KEYS)
        if "tool_calls" in result:
            answer.read_tool_calls(result["tool_calls"])
        if result.get("contexts") is not None:
            answer.contexts = read_contexts(result["contexts"])
        if result.get("usage") is not None:
            model = checked(result.get("model"), str) or self._sent.get("model")
            answer.calls = [read_usage(result["usage"], model, self.spec.price)]
        if result.get(BLOCK) is not None:
            read_block(result[BLOCK], answer, self.spec.price)
        if result.get("error"):
            return f"reported an error: {as_text(result['error'])}"
        if (reply := first(result, _REPLY_KEYS)) is None:
            return 'returned no "reply"'
        answer.reply = as_text(reply)
        return None

    def _add_recording(self, run: recorder.Run, answer: Answer) -> None:
        if run.tool_calls or run.turns or run.context or run.unseen():
            block = run.block() or {}
            if not run.tool_calls:
                del block["tool_calls"]
            read_block(block, answer, self.spec.price)
        # That no call was recorded means something only if calls would have been.
        if answer.tool_calls is None and self._records_tools:
            answer.tool_calls = []

    def script(self, case: Case) -> Script:
        return self.templates.script(case, "" if self._takes_case else None)

    def _also_asked(self, case: Case) -> Any:
        return None if self._takes_case is False else case.fields

    def _check_target(self, cases: Sequence[Case], calls: bool) -> None:
        if calls:
            self._check_credentials()
            self._sent, self._parameters  # noqa: B018 (each refuses what is wrong with it)


def _joined(result: Any) -> Any:
    """A function may yield its reply piece by piece."""
    return "".join(result) if isinstance(result, Iterator) else result


def _plain(value: Any) -> Any:
    return str(value) if (plain := as_plain(value)) is value else plain
