"""Which calls are made directly, and where to. LiteLLM makes the others, at many times the CPU.

A provider that is not in `DIRECT` has a route for its usual set-up and parameters only.
"""

import os
import re
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple
from urllib.parse import quote

from evalake.models import anthropic, bedrock, gemini, ollama, openai
from evalake.models.prices import table_entry
from evalake.models.providers import DIRECT, Access, join_path
from evalake.parsing.secrets import protect

_AZURE_VERSION = "2025-02-01-preview"
_AZURE_PARAMS = frozenset(
    [
        "temperature",
        "top_p",
        "max_tokens",
        "max_completion_tokens",
        "seed",
        "stop",
        "frequency_penalty",
        "presence_penalty",
        "reasoning_effort",
        "tools",
        "tool_choice",
        "response_format",
    ]
)
_CONVERSING = re.compile(r"([a-z-]+\.)?(anthropic\.claude|amazon\.nova|meta\.llama[3-9])[\w.:-]*")
# With one of these, LiteLLM picks another login or address.
_AWS_SET_UPS = (
    *("AWS_PROFILE_NAME", "AWS_ROLE_NAME", "AWS_WEB_IDENTITY_TOKEN"),
    "AWS_BEDROCK_RUNTIME_ENDPOINT",
)


class Route(NamedTuple):
    format: ModuleType
    """It has `write_request` and `read_reply`."""
    chat_url: str
    headers: dict[str, str]
    embeddings_url: str | None = None
    params: frozenset[str] | None = None
    """Those that it can send. None is any."""
    renames_max_tokens: bool = False
    """OpenAI's reasoning models take only `max_completion_tokens`."""
    sign: Callable[[bytes], dict[str, str]] | None = None

    def sends(self, params: Mapping[str, Any]) -> bool:
        if self.params is None:
            return True
        functions = all("function" in tool for tool in params.get("tools") or ())
        return functions and self.params.issuperset(params)


def route_of(provider: str, name: str, access: Access) -> Route | None:
    # Some of OpenAI's models have no chat completions; LiteLLM bridges to the Responses API.
    if table_entry(f"{provider}/{name}").get("mode") == "responses" and (
        provider == "azure" or not access.base_url
    ):
        return None
    if provider in DIRECT:
        format = anthropic if provider == "anthropic" else openai
        base_url = access.base_url or DIRECT[provider].base_url
        return Route(
            format,
            join_path(base_url, format.CHAT_PATH),
            format.auth_headers(access.api_key),
            join_path(base_url, openai.EMBEDDINGS_PATH),
            renames_max_tokens=provider == "openai" and not access.base_url,
        )
    find = _USUAL.get(provider)
    return find(name, access) if find else None


def _azure(name: str, access: Access) -> Route | None:
    base_url = access.base_url or _variable("AZURE_API_BASE")
    key = _key(access, "AZURE_OPENAI_API_KEY", "AZURE_API_KEY")
    version = _variable("AZURE_API_VERSION") or _AZURE_VERSION
    resource = re.fullmatch(r"https?://[^/?]+/?", base_url)
    if not (resource and (key or access.base_url) and version[0].isdigit()) or "/" in name:
        return None
    deployment = f"{base_url.rstrip('/')}/openai/deployments/{quote(name)}"
    return Route(
        openai,
        f"{deployment}{openai.CHAT_PATH}?api-version={version}",
        {"api-key": key} if key else {},
        params=_AZURE_PARAMS,
        renames_max_tokens=bool(re.search(r"\bo\d\b|gpt-[5-9]", name)),
    )


def _bedrock(name: str, access: Access) -> Route | None:
    if not _CONVERSING.fullmatch(name) or any(map(_variable, _AWS_SET_UPS)):
        return None
    region = _variable("AWS_REGION_NAME") or _variable("AWS_REGION")
    if not (access.base_url or re.fullmatch(r"(?!cn-)[a-z]{2}-[a-z-]+-\d+", region)):
        return None
    base_url = access.base_url or f"https://bedrock-runtime.{region}.amazonaws.com"
    url = join_path(base_url, f"/model/{quote(name)}/converse")
    key, sign = _key(access, "AWS_BEARER_TOKEN_BEDROCK"), None
    if not (key or access.base_url):
        key_id, secret = _variable("AWS_ACCESS_KEY_ID"), _key(access, "AWS_SECRET_ACCESS_KEY")
        if not (key_id and secret):
            return None
        sign = bedrock.signer(url, region, key_id, secret, _key(access, "AWS_SESSION_TOKEN"))
    return Route(bedrock, url, openai.auth_headers(key), params=bedrock.PARAMS, sign=sign)


def _gemini(name: str, access: Access) -> Route | None:
    key = _key(access, "GOOGLE_API_KEY", "GEMINI_API_KEY")
    if not re.fullmatch(r"gemini-[\w.-]+", name) or not (key or access.base_url):
        return None
    own = _variable("GEMINI_API_BASE") or "https://generativelanguage.googleapis.com/v1beta"
    url = join_path(access.base_url or own, f"/models/{name}:generateContent")
    return Route(gemini, url, {"x-goog-api-key": key} if key else {}, params=gemini.PARAMS)


def _ollama(name: str, access: Access) -> Route:
    base_url = access.base_url or _variable("OLLAMA_API_BASE") or "http://localhost:11434"
    headers = openai.auth_headers(_key(access, "OLLAMA_API_KEY"))
    return Route(ollama, join_path(base_url, "/api/chat"), headers, params=ollama.PARAMS)


_USUAL = {
    "azure": _azure,
    "bedrock": _bedrock,
    "gemini": _gemini,
    "ollama": _ollama,
    "ollama_chat": _ollama,
}


def _key(access: Access, *variables: str) -> str | None:
    """A default key never goes to a `base_url`."""
    if access.api_key or access.base_url:
        return access.api_key
    return next((protect(key, name) for name in variables if (key := _variable(name))), None)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
