"""The settings of a judge."""

from typing import Any

import msgspec

from evalake.errors import SettingError
from evalake.models.params import read_numbers
from evalake.models.spec import ModelSpec
from evalake.parsing.settings import build
from evalake.parsing.text import fold
from evalake.parsing.yaml import plain

_INLINE_PARAMS = {fold(name): name for name in ("temperature", "top_p", "max_tokens", "seed")}


class JudgeSpec(ModelSpec, kw_only=True, frozen=True):
    """The model that judges."""

    fallback: ModelSpec | None = None
    """Judges every variant instead, when one of them is the judge's own model."""


def read_judge(raw: Any) -> JudgeSpec:
    """A judge from `provider/name`, a model's keys, or `{provider, name, temperature}`."""
    if isinstance(raw, ModelSpec):
        return JudgeSpec(**msgspec.structs.asdict(raw))
    return build(JudgeSpec, _model_keys(raw))


def _model_keys(raw: Any) -> Any:
    if isinstance(raw, str):
        return {"model": raw}
    if not isinstance(raw, dict):
        return raw
    keys: dict[str, Any] = {}
    params: dict[str, Any] = {}
    named: dict[str, Any] = {}
    for key, value in raw.items():
        word = fold(key)
        if word in _INLINE_PARAMS:
            params[_INLINE_PARAMS[word]] = plain(value)
        elif word == "params" and isinstance(value, dict):
            params |= value
        elif word in ("provider", "name", "model") and isinstance(value, str):
            named[word] = value
        else:
            keys[key] = _model_keys(value) if word == "fallback" else value
    if "name" in named and "model" in named:
        raise SettingError('give "model" or "name", not both', ("name",))
    if name := named.get("model", named.get("name")):
        keys["model"] = f"{named['provider']}/{name}" if "provider" in named else name
    return keys | {"params": read_numbers(params)} if params else keys
