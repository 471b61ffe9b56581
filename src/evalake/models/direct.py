"""Providers that are called over our own connections, each in its own format."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from evalake.errors import CallError
from evalake.models import anthropic
from evalake.models.failures import Failure
from evalake.models.providers import Access
from evalake.models.replies import Answer
from evalake.models.routes import Route
from evalake.models.session import Session
from evalake.models.transport import Address, Reply
from evalake.records import Message

_encode = msgspec.json.Encoder().encode


class DirectClient:
    def __init__(self, name: str, route: Route, access: Access) -> None:
        self._name, self.route = name, route
        self._keyless = bool(access.base_url) and not access.api_key
        headers = route.headers | access.headers
        self._chat = Address(route.chat_url, headers)
        self._embeddings = route.embeddings_url and Address(route.embeddings_url, headers)
        self._service = f"{name} at {self._chat.label}"

    async def complete(
        self,
        session: Session,
        messages: Sequence[Message],
        params: dict[str, Any],
        reasoning: Mapping[str, Any],
    ) -> tuple[Answer, float]:
        if self.route.renames_max_tokens and "max_tokens" in params:
            params = dict(params)
            params.setdefault("max_completion_tokens", params.pop("max_tokens"))
        write = self.route.write_request or self.route.format.write_request
        request = write(self._name, messages, params, reasoning)
        reply = await self._post(session, self._chat, request)
        return self.route.format.read_reply(reply.body), reply.latency_ms

    async def embed(
        self, session: Session, texts: Sequence[str], params: dict[str, Any]
    ) -> tuple[bytes, float]:
        if self.route.format is anthropic:
            raise CallError("Anthropic has no embedding models")
        assert self._embeddings
        request = {"model": self._name, "input": texts, **params}
        reply = await self._post(session, self._embeddings, request)
        return reply.body, reply.latency_ms

    async def _post(self, session: Session, address: Address, request: dict[str, Any]) -> Reply:
        try:
            body, sign = _encode(request), self.route.sign

            async def send() -> Reply:
                # A signature expires, so each try gets its own.
                signature = await sign(body) if sign else None
                return await session.connections.post(address, body, signature)

            return await session.call(send, self._service, address)
        except UnicodeEncodeError as error:
            raise CallError(f"the request is not valid Unicode: {error.reason}") from None
        except Failure as failure:
            if failure.status == 401 and self._keyless:
                raise failure.noting("a custom address is sent only the model's api_key") from None
            raise
