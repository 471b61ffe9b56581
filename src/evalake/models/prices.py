"""Prices, read from the table that LiteLLM ships. Importing LiteLLM itself takes seconds."""

import re
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from evalake.models.replies import Usage
from evalake.models.spec import Price

Tiers = tuple[tuple[float, Price], ...]
"""Each price, after the number of input tokens above which it holds. The first is at 0."""

_TABLE_FILE = "model_prices_and_context_window_backup.json"
_KEYS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
_LONG_PROMPT = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
# For a hosted model, the table's zeros may only mean that nobody filled the price in.
_FREE_PROVIDERS = ("ollama", "lemonade")


def cost_of(usage: Usage, tiers: Tiers) -> float | None:
    """What a call cost, or None when the price or a count is unknown."""
    if not tiers or usage.input_tokens is None or usage.output_tokens is None:
        return None
    price = tiers[0][1]
    for above, dearer in tiers[1:]:
        if usage.input_tokens > above:
            price = dearer
    fresh = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
    return (
        fresh * price.input
        + usage.cached_tokens * (price.input if price.cached_input is None else price.cached_input)
        + usage.cache_write_tokens * (price.cache_write or price.input)
        + usage.output_tokens * price.output
    ) / 1e6


@lru_cache(maxsize=1024)
def tiers_of(model_name: str, service_tier: str = "") -> Tiers:
    """`model_name` may lack its provider."""
    entry = table_entry(model_name)
    if "tiered_pricing" in entry:
        found = [(t["range"][0], _price(t)) for t in entry["tiered_pricing"] if "range" in t]
    else:
        suffixes = {int(m[2]) * 1000: m[1] for key in entry if (m := _LONG_PROMPT.fullmatch(key))}
        found = [
            (above, _price(entry, f"{suffix}_{service_tier}", suffix))
            for above, suffix in sorted({0: "", **suffixes}.items())
        ]
    tiers = tuple((above, price) for above, price in found if price is not None)
    if any(price.input or price.output for _, price in tiers):
        return tiers
    return tiers if entry.get("litellm_provider") in _FREE_PROVIDERS else ()


def table_entry(model_name: str) -> dict[str, Any]:
    """What the table says of a model; empty when it is not there."""
    provider, _, bare = model_name.partition("/")
    if bare.startswith("ft:"):
        bare = ":".join(bare.split(":")[:2])  # a fine-tuned model is listed by its base
    if entry := _entry(model_name):
        return entry
    entry = _entry(bare)
    return entry if entry.get("litellm_provider", "").startswith(provider) else {}


def listed_providers() -> set[str]:
    return {name.partition("/")[0] for name in _table() if "/" in name}


def _price(entry: dict[str, Any], *suffixes: str) -> Price | None:
    per_million = {}
    for name, key in _KEYS.items():
        costs = [entry.get(key + suffix) for suffix in (*suffixes, "")]
        if known := [cost for cost in costs if isinstance(cost, int | float)]:
            per_million[name] = round(known[0] * 1e6, 9)
    needed = {"input"} if entry.get("mode") == "embedding" else {"input", "output"}
    return Price(**per_million) if needed <= per_million.keys() else None


def _entry(name: str) -> dict[str, Any]:
    raw = _table().get(name)
    return {} if raw is None else msgspec.json.decode(raw, type=dict[str, Any])


@cache
def _table() -> dict[str, msgspec.Raw]:
    """Each entry stays undecoded until it is asked for."""
    package = find_spec("litellm")
    assert package and package.origin
    data = Path(package.origin).with_name(_TABLE_FILE).read_bytes()
    return msgspec.json.decode(data, type=dict[str, msgspec.Raw])
