"""The user's running service as the target."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from evalake.errors import CallError, InputError, SettingError
from evalake.models.failures import Failure
from evalake.parsing import vault
from evalake.parsing.json import TooDeep, is_too_deep
from evalake.parsing.message_shapes import text_of
from evalake.parsing.messages import read_contexts
from evalake.parsing.secrets import mask_json
from evalake.parsing.templates import lookup, placeholders, require_known
from evalake.parsing.text import as_text, excerpt
from evalake.recorder import TEST_HEADER
from evalake.records import Case
from evalake.targets import credentials, formats, streams
from evalake.targets.answers import Answer, checked, read_usage
from evalake.targets.block import BLOCK, read_block
from evalake.targets.conversation import Conversation, LiveVariant
from evalake.targets.paths import MISSING, at_path, likely_reply_paths, steps
from evalake.targets.script import Script
from evalake.targets.spec import EndpointSpec, TargetContext, VariantSpec

if TYPE_CHECKING:
    from evalake.models.transport import Address

_OPENAI_MESSAGE = "choices.0.message"


class EndpointVariant(LiveVariant):
    def __init__(self, name: str, spec: VariantSpec, context: TargetContext) -> None:
        given = spec.endpoint
        assert given is not None
        endpoint = EndpointSpec(url=given) if isinstance(given, str) else given
        self._endpoint = endpoint = replace(endpoint, body=formats.parse_template(endpoint.body))
        self._format = endpoint.format or ("default" if endpoint.body is None else "custom")
        names = placeholders(endpoint.body)
        self._case_names = sorted(n for n in names if n.partition(".")[0] not in formats.BODY_NAMES)
        self._sends_message = not {"message", "messages"}.isdisjoint(names) or not names
        if self._format == "custom" and not (self._case_names or names & {"message", "messages"}):
            raise SettingError(
                'the custom format needs a body that holds the message, such as {q: "{{message}}"}',
                ("endpoint", "body"),
            )
        super().__init__(name, replace(spec, endpoint=endpoint), context, self._case_names)

    @property
    def location(self) -> str:
        return str(self._public["endpoint"]["url"]).strip()

    @cached_property
    def deployment(self) -> str:
        url = urlsplit(self.location)
        host = re.sub(r"^(localhost|\[::1]|0\.0\.0\.0)(?=:|$)", "127.0.0.1", url.netloc.lower())
        host = host.removesuffix(":443" if url.scheme == "https" else ":80")
        return url._replace(netloc=host, path=url.path.rstrip("/")).geturl()

    @cached_property
    def _sent(self) -> credentials.Settings:
        return credentials.sent(self.settings, self.context.variables)

    @cached_property
    def _address(self) -> Address:
        from evalake.models.transport import Address

        endpoint = self._sent["endpoint"]

        def redeemed(value: str, *at: str) -> str:
            if not vault.is_ticket(value):
                return value
            return vault.redeem(value, vault.origin_of(endpoint["url"]), at)

        headers = {}
        if key := redeemed(endpoint.get("api_key", ""), "api_key").strip():
            headers["authorization"] = key if key.startswith("Bearer ") else f"Bearer {key}"
        for name, value in endpoint.get("headers", {}).items():
            headers[name.lower()] = redeemed(value, "headers", name)
        try:
            return Address(endpoint["url"].strip(), headers)
        except InputError as error:
            raise SettingError(str(error), ("endpoint",)) from None

    async def _reply(self, talk: Conversation) -> None:
        if self._format == "custom":
            body = formats.custom_body(talk, self._sent, self.templates.fields(talk.case))
        elif self._format == "openai":
            body = formats.openai_body(talk, self._sent)
        else:
            body = formats.default_body(talk, self._sent)
        trace_id = talk.trace_id
        # A span's id need only be new within its trace.
        headers = {
            TEST_HEADER: f"evalake-{trace_id}",
            "traceparent": f"00-{trace_id}-{trace_id[:12]}{talk.replies + 1:04x}-01",
        }
        talk.unaccounted = True
        try:
            reply = await talk.session.post(
                self._address, json.dumps(body).encode(), headers, is_safe=self._is_safe
            )
        except CallError as error:
            talk.unaccounted = isinstance(error, Failure) and error.may_have_acted
            raise
        # Masked before anything is cut, or half of a secret would survive.
        text = reply.body.decode(errors="replace").removeprefix("\ufeff")
        talk.raw = text = mask_json(text, talk.transcript.masks)
        try:
            if is_too_deep(raw := json.loads(text), text):
                raise TooDeep
            talk.raw = raw
        except RecursionError:
            raise TooDeep from None
        except ValueError:
            kind = reply.headers.get("content-type", "")
            if "event-stream" in kind or text.startswith("data: {"):
                talk.raw = streams.assemble(text.encode())
        answer = self._read(talk, reply.latency_ms)
        answer.add_to(talk, reply.latency_ms, sandbox=not self.acts)
        talk.unaccounted = False
        if answer.reply is None:
            raise CallError(self._no_reply(talk.raw))

    def _is_safe(self, failure: Failure) -> bool:
        # After a time-out, the first request may still be running.
        return self._in_sandbox or not (failure.kind == "timeout" or self.context.writes.known)

    @cached_property
    def _paths(self) -> tuple[str, str]:
        """Of the reply and of the tool calls."""
        endpoint, is_openai = self._endpoint, self._format == "openai"
        return (
            endpoint.reply_path or (f"{_OPENAI_MESSAGE}.content" if is_openai else "reply"),
            endpoint.tool_calls_path
            or (f"{_OPENAI_MESSAGE}.tool_calls" if is_openai else "tool_calls"),
        )

    def _read(self, talk: Conversation, latency_ms: float) -> Answer:
        raw, answer = talk.raw, Answer()
        read = {BLOCK, "usage", "model"}

        def take(path: str) -> Any:
            if (value := at_path(raw, path)) is not MISSING:
                read.update(steps(path)[:1] or (raw if isinstance(raw, dict) else ()))
            return value

        reply, calls = map(take, self._paths)
        if calls is not MISSING:
            answer.read_tool_calls(calls)
        if self._format == "openai":
            answer.omits_no_calls = at_path(raw, BLOCK) is MISSING and not talk.transcript.turns
            answer.finish_reason = checked(take("choices.0.finish_reason"), str)
            if reply is None or reply is MISSING:
                refusal = checked(take(f"{_OPENAI_MESSAGE}.refusal"), str)
                reply = refusal or ("" if answer.tool_calls else None)
            # Given tools, a chat service lists its calls. Otherwise it may run its own unseen.
            if calls is MISSING and self.spec.tools:
                answer.tool_calls = []
        if reply is not MISSING and reply is not None:
            answer.reply = text_of(reply) if self._format == "openai" else as_text(reply)
        if path := self._endpoint.contexts_path:
            if (contexts := take(path)) is MISSING:
                answer.notes.append(f'The reply has nothing at the contexts_path "{path}".')
            answer.contexts = read_contexts(None if contexts is MISSING else contexts)

        fields = raw if isinstance(raw, dict) else {}
        model = checked(fields.get("model"), str) or self._sent.get("model")
        answer.calls = [read_usage(fields.get("usage"), model, self.spec.price)]
        answer.calls[0].latency_ms = latency_ms
        if fields.get(BLOCK) is not None:
            read_block(fields[BLOCK], answer, self.spec.price)
        talk.unread = tuple(key for key in fields if key not in read)
        return answer

    def _no_reply(self, raw: Any) -> str:
        missing = f'the endpoint\'s answer has no reply at "{self._paths[0]}": {excerpt(raw)}.'
        if (isinstance(raw, dict) and raw.get("error")) or not (paths := likely_reply_paths(raw)):
            return missing
        return f'{missing} If the reply is at "{paths[0]}", set that as the endpoint\'s reply_path.'

    def script(self, case: Case) -> Script:
        return self.templates.script(case, None if self._sends_message else self._also_asked(case))

    def _also_asked(self, case: Case) -> Any:
        if not self._case_names:
            return None
        fields = self.templates.fields(case)
        return {name: lookup(fields, name) for name in self._case_names}

    def _check_target(self, cases: Sequence[Case], calls: bool) -> None:
        try:
            require_known(self._case_names, [*self._known_names(cases), *formats.BODY_NAMES])
        except SettingError as error:
            raise error.under("endpoint", "body") from None
        if calls:
            self._check_credentials()
            self._address  # noqa: B018 (refuses a bad URL or header, or a variable that is not set)

    def _check_script(self, case: Case, script: Script) -> None:
        if script.opening[-1].role != "user":
            raise InputError("an input that is a chat must end with the user's message")
        if self._format == "custom":
            self._also_asked(case)
            formats.check_carries(self._endpoint.body, script)
