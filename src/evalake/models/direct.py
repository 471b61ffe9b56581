"""Providers that are called over our own connections, in OpenAI's or Anthropic's format."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from evalake.errors import CallError
from evalake.models import anthropic, openai
from evalake.models.failures import Failure
from evalake.models.providers import DIRECT, Access, join_path
from evalake.models.replies import Answer
from evalake.models.session import Session
from evalake.models.transport import Address, Reply
from evalake.records import Message

_encode = msgspec.json.Encoder().encode


class DirectClient:
    def __init__(self, provider: str, name: str, access: Access) -> None:
        self._name = name
        self._format = anthropic if provider == "anthropic" else openai
        self._keyless = not access.api_key
        # OpenAI's reasoning models refuse `max_tokens`, and all its models take the newer name.
        self._renames_max_tokens = provider == "openai" and not access.base_url
        base_url = access.base_url or DIRECT[provider].base_url
        headers = self._format.auth_headers(access.api_key) | access.headers
        self._chat = Address(join_path(base_url, self._format.CHAT_PATH), headers)
        self._embeddings = Address(join_path(base_url, openai.EMBEDDINGS_PATH), headers)
        self._service = f"{name} at {self._chat.label}"

    async def complete(
        self,
        session: Session,
        messages: Sequence[Message],
        params: dict[str, Any],
        reasoning: Mapping[str, Any],
    ) -> tuple[Answer, float]:
        if self._renames_max_tokens and "max_tokens" in params:
            params = dict(params)
            params.setdefault("max_completion_tokens", params.pop("max_tokens"))
        request = self._format.write_request(self._name, messages, params, reasoning)
        reply = await self._post(session, self._chat, request)
        return self._format.read_reply(reply.body), reply.latency_ms

    async def embed(
        self, session: Session, texts: Sequence[str], params: dict[str, Any]
    ) -> tuple[bytes, float]:
        if self._format is anthropic:
            raise CallError("Anthropic has no embedding models")
        request = {"model": self._name, "input": texts, **params}
        reply = await self._post(session, self._embeddings, request)
        return reply.body, reply.latency_ms

    async def _post(self, session: Session, address: Address, request: dict[str, Any]) -> Reply:
        try:
            send = partial(session.connections.post, address, _encode(request))
            return await session.call(send, self._service, address)
        except UnicodeEncodeError as error:
            raise CallError(f"the request is not valid Unicode: {error.reason}") from None
        except Failure as failure:
            if failure.status == 401 and self._keyless:
                raise failure.noting("a custom address is sent only the model's api_key") from None
            raise
