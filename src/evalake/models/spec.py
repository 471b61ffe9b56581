"""The settings of a model, and the limits on calls."""

from typing import Annotated, Any

from msgspec import Meta, Struct

_Usd = Annotated[float, Meta(ge=0)]


class Price(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """US dollars per million tokens. Cached tokens cost `input` unless they have a price."""

    input: _Usd
    output: _Usd = 0.0
    cached_input: _Usd | None = None
    cache_write: _Usd | None = None


class ModelSpec(Struct, kw_only=True, frozen=True):
    """A model, such as `openai/gpt-4o-mini`, and how to reach it."""

    model: str
    base_url: str | None = None
    api_key: str | None = None
    headers: dict[str, str] = {}
    params: dict[str, Any] = {}
    """Sent as they are, such as `temperature`."""
    price: Price | None = None


class Limits(Struct, kw_only=True, frozen=True):
    """Bounds on the calls of one run."""

    concurrency: Annotated[int, Meta(ge=1)] = 16
    timeout_s: Annotated[float, Meta(gt=0)] = 120.0
    """For one request, from connecting to the last byte of its reply."""
    retries: Annotated[int, Meta(ge=0)] = 8
    """After a server error or a broken connection. With 0, nothing is ever sent twice."""
    max_cost: _Usd | None = None
    """In US dollars."""
