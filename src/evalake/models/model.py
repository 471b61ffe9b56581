"""A model, whoever serves it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from evalake.errors import CallError, SettingError, Stopped
from evalake.models.failures import Failure
from evalake.models.openai import read_embeddings
from evalake.models.params import read_params, refused_defaults, usable_defaults, write_tools
from evalake.models.prices import Tiers, cost_of, tiers_of
from evalake.models.providers import Access, family_of, read_access, split_name
from evalake.models.replies import Answer, Usage
from evalake.models.spec import ModelSpec, Price
from evalake.parsing.secrets import expand_setting
from evalake.records import Call, CallRole, Message

if TYPE_CHECKING:
    from evalake.models.budget import Hold
    from evalake.models.direct import DirectClient
    from evalake.models.session import Session

_CHARACTERS_PER_TOKEN = 4
_REMEMBERED_TOOL_TURNS = 4096
_UNPRICED = (
    "a cost limit needs the price of {}, which is unknown. "
    "Add `price: {{input: 0.15, output: 0.60}}`, in US dollars per million tokens."
)


class Completion(Struct):
    """`finish_reason` is `stop`, `length`, `tool_calls`, `refusal`, or the provider's own word."""

    message: Message
    call: Call
    finish_reason: str | None = None
    model_version: str | None = None


class Client(Protocol):
    """A way to reach a provider. Each method also returns the latency in milliseconds."""

    async def complete(
        self,
        session: Session,
        messages: Sequence[Message],
        params: dict[str, Any],
        reasoning: Mapping[str, Any],
    ) -> tuple[Answer, float]: ...

    async def embed(
        self, session: Session, texts: Sequence[str], params: dict[str, Any]
    ) -> tuple[bytes, float]: ...


class Model:
    """Making one reads no key and opens no connection."""

    def __init__(self, spec: ModelSpec, variables: Mapping[str, Any] | None = None) -> None:
        self.spec, self._variables = spec, variables
        try:
            written = expand_setting(spec.model, variables)
        except SettingError as error:
            raise error.under("model") from None
        self.provider, self._bare_name = split_name(written, bool(spec.base_url))
        self.name = f"{self.provider}/{self._bare_name}"
        self.family = family_of(self._bare_name)
        self._params = read_params(spec.params)
        self._refused: set[str] = set()
        self._reasoning: dict[str, Any] = {}

    @property
    def price(self) -> Price | None:
        return self._tiers[0][1] if self._tiers else None

    def refuses(self, default: str) -> bool:
        """Whether one of our `defaults` has had to be dropped."""
        return default in self._refused

    def check(self, response_format: dict[str, Any] | None = None) -> None:
        """Raise SettingError if no call could work, as when the key is missing."""
        self._client(
            self._params | ({"response_format": response_format} if response_format else {})
        )

    def check_priced(self) -> None:
        """Raise SettingError if a limit on cost could not be kept."""
        if self.price is None:
            raise SettingError(_UNPRICED.format(self.name), ("model",))

    def estimate(self, input_text: str, output_tokens: int) -> float | None:
        """Roughly what a call would cost, or None when the price is unknown."""
        return cost_of(Usage(_tokens(len(input_text)), output_tokens), self._tiers)

    async def complete(
        self,
        session: Session,
        messages: Sequence[Message],
        *,
        role: CallRole,
        tools: Sequence[dict[str, Any]] | None = None,
        response_format: dict[str, Any] | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> Completion:
        """One reply. `tools` and `response_format` are in OpenAI's shapes.

        `defaults` are evalake's own wishes, and are dropped if the model refuses them.
        """
        params = self._params
        if tools:
            params = params | {"tools": write_tools(tools)}
        if response_format:
            params = params | {"response_format": response_format}

        size = sum([len(message.content) for message in messages])
        hold = None if session.limits.max_cost is None else await self._reserve(session, size)
        try:
            if defaults:
                answer, latency_ms = await self._negotiate(session, messages, params, defaults)
            else:
                answer, latency_ms = await self._client(params).complete(
                    session, messages, params, self._reasoning
                )
            said = answer.message
            call = self._call(role, answer.usage, latency_ms)
            self._charge(session, hold, call, size, len(said.content))
        finally:
            if hold:
                session.budget.release(hold)
        if answer.reasoning and said.tool_calls:
            self._reasoning[said.tool_calls[0].id or ""] = answer.reasoning
            if len(self._reasoning) > _REMEMBERED_TOOL_TURNS:
                del self._reasoning[next(iter(self._reasoning))]
        return Completion(said, call, answer.finish_reason, answer.model_version)

    async def embed(self, session: Session, texts: Sequence[str]) -> tuple[list[list[float]], Call]:
        """One vector for each text, in order."""
        size = sum(map(len, texts))
        hold = None if session.limits.max_cost is None else await self._reserve(session, size)
        try:
            direct = self._direct
            client = direct if direct and direct.route.embeddings_url else self._litellm
            body, latency_ms = await client.embed(session, texts, self._params)
            vectors, usage = read_embeddings(body)
            call = self._call("embedding", usage, latency_ms)
            self._charge(session, hold, call, size, 0)
        finally:
            if hold:
                session.budget.release(hold)
        if len(vectors) != len(texts):
            raise CallError(f"{self.name} gave {len(vectors)} vectors for {len(texts)} texts")
        return vectors, call

    async def _negotiate(
        self,
        session: Session,
        messages: Sequence[Message],
        params: dict[str, Any],
        defaults: Mapping[str, Any],
    ) -> tuple[Answer, float]:
        dropped: set[str] = set()
        while True:
            wished = usable_defaults(defaults, params, self._refused | dropped)
            try:
                sent = wished | params
                answered = await self._client(sent).complete(
                    session, messages, sent, self._reasoning
                )
            except Failure as failure:
                if not (refused := refused_defaults(failure, wished)):
                    raise
                dropped |= refused
            else:
                self._refused |= dropped  # only now is it clear that they were the trouble
                return answered

    async def _reserve(self, session: Session, input_size: int) -> Hold:
        least_usd = cost_of(Usage(_tokens(input_size), 0), self._tiers)
        if least_usd is None:
            raise Stopped(_UNPRICED.format(self.name))
        return await session.budget.reserve(self, least_usd)

    def _call(self, role: CallRole, usage: Usage, latency_ms: float) -> Call:
        cost = cost_of(usage, self._tiers)
        if self.provider == "openrouter" and usage.cost_usd and not self.spec.price:
            cost = usage.cost_usd  # the price depends on where it routed the call
        return Call(role, self.name, usage.input_tokens, usage.output_tokens, cost, latency_ms)

    def _charge(
        self, session: Session, hold: Hold | None, call: Call, input_size: int, output_size: int
    ) -> None:
        paid = call.cost_usd
        if hold:
            if paid is None:  # a reply without usage still cost something, and the limit must hold
                paid = cost_of(Usage(_tokens(input_size), _tokens(output_size)), self._tiers)
            hold.paid_usd = paid
        session.budget.spent_usd += paid or 0.0

    @cached_property
    def _tiers(self) -> Tiers:
        if self.spec.price:
            return ((0, self.spec.price),)
        return tiers_of(self.name, str(self._params.get("service_tier", "")))

    def _client(self, params: Mapping[str, Any]) -> Client:
        direct = self._direct
        return direct if direct and direct.route.sends(params) else self._litellm

    @cached_property
    def _access(self) -> Access:
        return read_access(self.spec, self.provider, self._variables)

    @cached_property
    def _direct(self) -> DirectClient | None:
        from evalake.models.direct import DirectClient
        from evalake.models.routes import route_of

        route = route_of(self.provider, self._bare_name, self._access, self._params)
        return DirectClient(self._bare_name, route, self._access) if route else None

    @cached_property
    def _litellm(self) -> Client:
        from evalake.models.litellm import LiteLLMClient

        return LiteLLMClient(self.provider, self._bare_name, self._access)


def _tokens(characters: int) -> int:
    return -(-characters // _CHARACTERS_PER_TOKEN)
