"""Who serves a model, and which key and headers may be sent there."""

import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from evalake.errors import SettingError
from evalake.models.prices import listed_providers, table_entry
from evalake.models.spec import ModelSpec
from evalake.parsing import vault
from evalake.parsing.secrets import (
    SECRET_NAME,
    expand_setting,
    protect,
    protect_header,
    protect_url,
)


class Provider(NamedTuple):
    base_url: str
    key_variables: tuple[str, ...]


# Always called directly, and with any parameter. All but Anthropic use OpenAI's format.
DIRECT = {
    "openai": Provider("https://api.openai.com/v1", ("OPENAI_API_KEY",)),
    "anthropic": Provider("https://api.anthropic.com", ("ANTHROPIC_API_KEY",)),
    "cerebras": Provider("https://api.cerebras.ai/v1", ("CEREBRAS_API_KEY",)),
    "deepinfra": Provider("https://api.deepinfra.com/v1/openai", ("DEEPINFRA_API_KEY",)),
    "deepseek": Provider("https://api.deepseek.com/beta", ("DEEPSEEK_API_KEY",)),
    "groq": Provider("https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
    "mistral": Provider("https://api.mistral.ai/v1", ("MISTRAL_API_KEY",)),
    "moonshot": Provider("https://api.moonshot.ai/v1", ("MOONSHOT_API_KEY",)),
    "nvidia_nim": Provider("https://integrate.api.nvidia.com/v1", ("NVIDIA_NIM_API_KEY",)),
    "openrouter": Provider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "sambanova": Provider("https://api.sambanova.ai/v1", ("SAMBANOVA_API_KEY",)),
    "together_ai": Provider(
        "https://api.together.ai/v1", ("TOGETHER_API_KEY", "TOGETHERAI_API_KEY")
    ),
    "xai": Provider("https://api.x.ai/v1", ("XAI_API_KEY",)),
}
# Servers in OpenAI's format that have no address of their own.
SELF_HOSTED = ("hosted_vllm", "litellm_proxy", "lm_studio")
_ALIASES = {"together": "together_ai", "google": "gemini", "openai-compatible": "openai"}
_FAMILIES = {
    "anthropic": r"claude",
    "deepseek": r"deepseek",
    "openai": r"gpt|\bo\d\b",
    "google": r"gemini|gemma",
    "meta": r"llama",
    "mistral": r"m[ia]\w*[sx]tral|codestral|devstral",
    "qwen": r"qwen|qwq",
    "xai": r"grok",
}


class Access(NamedTuple):
    """A model's settings with `${...}` read. `base_url` is None for the provider's own address."""

    base_url: str | None
    api_key: str | None
    headers: dict[str, str]


def split_name(name: str, has_base_url: bool) -> tuple[str, str]:
    """The provider, and the name that it knows the model by."""
    prefix, slash, bare = name.strip().partition("/")
    if not slash and prefix and has_base_url:
        return "openai", prefix
    if not prefix or not bare:
        likely = table_entry(prefix).get("litellm_provider", "")
        example = f"{likely}/{prefix}" if likely in DIRECT else "openai/gpt-4o-mini"
        raise SettingError(f'write "{name}" as provider/name, such as "{example}"', ("model",))
    provider = _ALIASES.get(prefix.lower(), prefix.lower())
    if provider not in (*DIRECT, *SELF_HOSTED) and provider not in listed_providers():
        from evalake.models.litellm import providers

        if provider not in (known := providers()):
            if has_base_url:
                hint = f'For an OpenAI-compatible server, write "openai/{name}".'
            elif near := get_close_matches(provider, known, n=1, cutoff=0.75):
                hint = f'Did you mean "{near[0]}"?'
            else:
                hint = f'For a server of your own, write "openai/{bare}" and add its base_url.'
            raise SettingError(f'unknown provider "{prefix}". {hint}', ("model",))
    return provider, bare


def family_of(bare_name: str) -> str:
    """Who made a model, wherever it is hosted. An unfamiliar model is a family of its own."""
    name = bare_name.lower()
    return next((maker for maker, sign in _FAMILIES.items() if re.search(sign, name)), name)


def read_access(spec: ModelSpec, provider: str, variables: Mapping[str, Any] | None) -> Access:
    def read(text: str | None, *at: str, secret: bool = False) -> str:
        try:
            value = expand_setting(text or "", variables, secret=secret).strip()
            (protect_url if at[0] == "base_url" else protect_header)(text or "", variables)
        except SettingError as error:
            raise error.under(*at) from None
        if text and not value and at[0] != "headers":
            raise SettingError(f"{text} is empty", at)
        if secret:
            protect(re.sub(r"(?i)^(bearer|basic|token) ", "", value), at[-1], credential=True)
        return value

    base_url = read(spec.base_url, "base_url")
    key = read(spec.api_key, "api_key", secret=True)
    headers = {
        name: read(value, "headers", name, secret=_is_secret(name))
        for name, value in spec.headers.items()
    }
    if direct := DIRECT.get(provider):
        # Whoever points a provider's SDK elsewhere does not want their cases sent to the provider.
        for ending in ("BASE_URL", "API_BASE"):
            base_url = base_url or os.environ.get(f"{provider.upper()}_{ending}", "")
        if base_url.rstrip("/") in (direct.base_url, direct.base_url + "/v1"):
            base_url = ""
        if not base_url and not key:
            key = _default_key(direct)
    if base_url:
        _check_url(base_url)

    def redeemed(value: str, *at: str) -> str:
        if not vault.is_ticket(value):
            return value
        return vault.redeem(value, secret_origin(base_url, provider), at)

    headers = {name: redeemed(value, "headers", name) for name, value in headers.items()}
    return Access(base_url or None, redeemed(key, "api_key") or None, headers)


def secret_origin(base_url: str | None, provider: str) -> str:
    """What a saved secret is bound to: the origin, or a provider's own address by its name."""
    return vault.origin_of(base_url) if base_url else provider


def join_path(base_url: str, path: str) -> str:
    """`path` under `base_url`, which may already end with part of it, and may have a query."""
    parts = urlsplit(base_url)
    base = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix(path)
    if path.startswith("/v1/"):
        base = base.removesuffix("/v1")
    return parts._replace(path=base + path).geturl()


def _check_url(base_url: str) -> None:
    from evalake.models.transport import Address

    try:
        Address(base_url)
    except SettingError as error:
        raise error.under("base_url") from None


def _is_secret(header: str) -> bool:
    return bool(SECRET_NAME.search(header)) or header.lower() == "cookie"


def _default_key(provider: Provider) -> str:
    for name in provider.key_variables:
        if key := os.environ.get(name, "").strip():
            return protect(key, name)
    raise SettingError(f"no key: set {provider.key_variables[0]}, or add api_key", ("model",))
