"""Which calls are made directly, and where to. LiteLLM makes the others, at many times the CPU.

A provider that is not in `DIRECT` has a route for its usual set-up and parameters only.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any, NamedTuple
from urllib.parse import quote

from evalake.errors import SettingError
from evalake.models import anthropic, bedrock, gemini, logins, ollama, openai
from evalake.models.prices import table_entry
from evalake.models.providers import DIRECT, SELF_HOSTED, Access, join_path
from evalake.parsing.secrets import protect

_AZURE_VERSION = "2025-02-01-preview"
_COMMON_PARAMS = frozenset((
    "temperature", "top_p", "max_tokens", "max_completion_tokens", "seed", "stop", "tools",
    "frequency_penalty", "presence_penalty", "reasoning_effort", "tool_choice", "response_format",
))  # fmt: skip
_CONVERSING = re.compile(r"([a-z-]+\.)?(anthropic\.claude|amazon\.nova|meta\.llama[3-9])[\w.:-]*")
# With one of these variables or parameters, LiteLLM has a login or an address of its own making.
_AWS_SET_UPS = ("AWS_ROLE_NAME", "AWS_WEB_IDENTITY_TOKEN")
_LOGIN_PARAMS = ("aws_", "vertex_")
_ORIGIN = re.compile(r"https?://[^/?]+/?")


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
    sign: logins.Sign | None = None
    write_request: Callable[..., dict[str, Any]] | None = None
    """In place of the format's."""

    def sends(self, params: Mapping[str, Any]) -> bool:
        if self.params is None:
            return True
        functions = all("function" in tool for tool in params.get("tools") or ())
        return functions and self.params.issuperset(params)


def route_of(provider: str, name: str, access: Access, params: Iterable[str] = ()) -> Route | None:
    """Raises SettingError when the route needs a login that this machine lacks."""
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
    if provider in SELF_HOSTED:
        return _self_hosted(provider, access)
    if provider not in _USUAL or any(key.startswith(_LOGIN_PARAMS) for key in params):
        return None
    return _USUAL[provider](name, access)


def _self_hosted(provider: str, access: Access) -> Route | None:
    if not (base_url := access.base_url or _variable(f"{provider.upper()}_API_BASE")):
        return None
    headers = openai.auth_headers(_key(access, f"{provider.upper()}_API_KEY"))
    return Route(openai, join_path(base_url, openai.CHAT_PATH), headers, params=_COMMON_PARAMS)


def _azure(name: str, access: Access) -> Route | None:
    base_url = access.base_url or _variable("AZURE_API_BASE")
    key = _key(access, "AZURE_OPENAI_API_KEY", "AZURE_API_KEY")
    headers = {"api-key": key} if key else openai.auth_headers(_key(access, "AZURE_AD_TOKEN"))
    version = _variable("AZURE_API_VERSION") or _AZURE_VERSION
    usual = _ORIGIN.fullmatch(base_url) and version[0].isdigit() and "/" not in name
    if not (usual and (headers or access.base_url)):
        return None
    deployment = f"{base_url.rstrip('/')}/openai/deployments/{quote(name)}"
    return Route(
        openai,
        f"{deployment}{openai.CHAT_PATH}?api-version={version}",
        headers,
        params=_COMMON_PARAMS,
        renames_max_tokens=bool(re.search(r"\bo\d\b|gpt-[5-9]", name)),
    )


def _bedrock(name: str, access: Access) -> Route | None:
    listed = table_entry(f"bedrock/{name}").get("litellm_provider") == "bedrock_converse"
    converses = _CONVERSING.fullmatch(name) or (listed and "/" not in name)
    if not converses or any(map(_variable, _AWS_SET_UPS)):
        return None
    base_url, region = access.base_url, ""
    if not base_url:
        region = _variable("AWS_REGION_NAME") or _variable("AWS_REGION") or logins.aws_region()
        if not re.fullmatch(r"(?!cn-)[a-z]{2}-[a-z-]+-\d+", region):
            return None
        own = f"https://bedrock-runtime.{region}.amazonaws.com"
        base_url = _variable("AWS_BEDROCK_RUNTIME_ENDPOINT") or own
    url = join_path(base_url, f"/model/{quote(name)}/converse")
    key = _key(access, "AWS_BEARER_TOKEN_BEDROCK")
    return Route(
        bedrock,
        url,
        openai.auth_headers(key),
        params=_taken_by(f"bedrock/{name}", bedrock.PARAMS),
        sign=None if key or access.base_url else logins.aws(url, region),
    )


def _vertex(name: str, access: Access) -> Route | None:
    location = _variable("VERTEXAI_LOCATION") or "us-central1"
    base_url = _variable("VERTEXAI_API_BASE") or _vertex_origin(location)
    usual = re.fullmatch(r"(gemini|claude)-[\w.@-]+", name) and re.fullmatch(r"[a-z\d-]+", location)
    own_login = not (access.base_url or access.api_key or _variable("VERTEXAI_CREDENTIALS"))
    if not (usual and own_login and _ORIGIN.fullmatch(base_url)):
        return None
    sign, project = logins.google()
    if not (project := _variable("VERTEXAI_PROJECT") or project):
        raise SettingError("the Google login names no project: set VERTEXAI_PROJECT", ("model",))
    place = join_path(base_url, f"/v1/projects/{project}/locations/{location}/publishers")
    if name.startswith("gemini"):
        url = f"{place}/google/models/{name}:generateContent"
        return Route(gemini, url, {}, params=gemini.PARAMS, sign=sign)
    return Route(
        anthropic,
        f"{place}/anthropic/models/{name}:rawPredict",
        {},
        params=_taken_by(f"vertex_ai/{name}", anthropic.VERTEX_PARAMS),
        sign=sign,
        write_request=anthropic.write_vertex_request,
    )


def _vertex_origin(location: str) -> str:
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if "-" not in location:  # several regions, such as `eu`
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com"


def _taken_by(model: str, params: frozenset[str]) -> frozenset[str]:
    """Only some hosted models take a response format. LiteLLM imitates it for the others."""
    takes = any(on for key, on in table_entry(model).items() if "native_structured_output" in key)
    return params if takes else params - {"response_format"}


def _fireworks(name: str, access: Access) -> Route | None:
    key = _key(access, "FIREWORKS_API_KEY", "FIREWORKS_AI_API_KEY")
    if not name.startswith("accounts/") or not (key or access.base_url):
        return None
    own = _variable("FIREWORKS_API_BASE") or "https://api.fireworks.ai/inference/v1"
    url = join_path(access.base_url or own, openai.CHAT_PATH)
    return Route(openai, url, openai.auth_headers(key), params=_COMMON_PARAMS)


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
    "fireworks_ai": _fireworks,
    "gemini": _gemini,
    "ollama": _ollama,
    "ollama_chat": _ollama,
    "vertex_ai": _vertex,
}


def _key(access: Access, *variables: str) -> str | None:
    """A default key never goes to a `base_url`."""
    if access.api_key or access.base_url:
        return access.api_key
    return next((protect(key, name) for name in variables if (key := _variable(name))), None)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
