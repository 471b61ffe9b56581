"""Every other provider, through LiteLLM, which is imported only when one is used."""

import logging
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cache
from time import perf_counter
from typing import TYPE_CHECKING, Any

from evalake.errors import SettingError
from evalake.models import openai
from evalake.models.failures import Failure, failure_of
from evalake.models.providers import Access
from evalake.models.replies import Answer, gist
from evalake.parsing.secrets import protect
from evalake.records import Message

if TYPE_CHECKING:
    from evalake.models.session import Session

_KEY_SUFFIXES = ("_API_KEY", "_API_TOKEN", "_AD_TOKEN", "_SESSION_TOKEN", "_SECRET_ACCESS_KEY")
# These sign requests with the machine's own login, whatever key they are given.
_OWN_LOGIN = ("vertex_ai", "sagemaker", "github_copilot", "chatgpt")

# Set during our calls only: the hosts that the call was redirected to and did not go to.
_refused_hosts: ContextVar[list[str] | None] = ContextVar("refused_hosts", default=None)


@cache
def _litellm() -> Any:
    # Otherwise importing it downloads tables and reads any .env file.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
    os.environ["LITELLM_MODE"] = "PRODUCTION"
    import litellm

    litellm.suppress_debug_info = True  # it prints to standard output
    litellm.disable_hf_tokenizer_download = True
    litellm.OpenAIConfig.max_retries = 0  # some providers drop the argument of the same name
    if "LITELLM_LOG" not in os.environ:  # its log repeats our errors, with secrets unmasked
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    _keep_redirects_at_home()
    return litellm


def _keep_redirects_at_home() -> None:
    """LiteLLM follows any redirect, with key headers and body, and has no setting against it."""
    import httpx

    build = httpx.AsyncClient._build_redirect_request

    def guarded(self: Any, request: httpx.Request, response: httpx.Response) -> httpx.Request:
        following, refused = build(self, request, response), _refused_hosts.get()
        here, there = request.url, following.url
        if refused is not None and (here.scheme, here.netloc) != (there.scheme, there.netloc):
            refused.append(there.netloc.decode())
            raise httpx.TooManyRedirects("redirected to another service", request=request)
        return following

    httpx.AsyncClient._build_redirect_request = guarded  # type: ignore[method-assign]


def providers() -> set[str]:
    return {getattr(provider, "value", provider) for provider in _litellm().provider_list}


class LiteLLMClient:
    def __init__(self, provider: str, name: str, access: Access) -> None:
        self._model = f"{provider}/{name}"
        self._options: dict[str, Any] = {"num_retries": 0, "max_retries": 0}
        if access.headers:
            self._options["extra_headers"] = access.headers
        if access.base_url and provider.startswith(_OWN_LOGIN):
            cause = f"{provider} would send this machine's login to a custom address"
            raise SettingError(cause, ("base_url",))
        if access.base_url:
            # Given no key, LiteLLM would send the provider's default one to this address.
            self._options |= {"api_base": access.base_url, "api_key": access.api_key or "none"}
        elif access.api_key:
            self._options["api_key"] = access.api_key
        for variable, value in os.environ.items():
            if variable.endswith(_KEY_SUFFIXES):
                protect(value, variable)
        missing = _litellm().validate_environment(self._model)["missing_keys"]
        # Other credentials, such as a cloud's, may come from places that this does not look in.
        only_keys = missing and all(each.endswith("_API_KEY") for each in missing)
        if only_keys and "api_key" not in self._options:
            raise SettingError(f"no key: set {' or '.join(missing)}, or add api_key", ("model",))

    async def complete(
        self,
        session: Session,
        messages: Sequence[Message],
        params: dict[str, Any],
        reasoning: Mapping[str, Any],
    ) -> tuple[Answer, float]:
        request = openai.write_request(self._model, messages, params, reasoning)
        body, latency_ms = await self._call(session, _litellm().acompletion, request)
        return openai.read_reply(body), latency_ms

    async def embed(
        self, session: Session, texts: Sequence[str], params: dict[str, Any]
    ) -> tuple[bytes, float]:
        request = {"model": self._model, "input": list(texts), **params}
        return await self._call(session, _litellm().aembedding, request)

    async def _call(
        self, session: Session, function: Callable[..., Awaitable[Any]], request: dict[str, Any]
    ) -> tuple[bytes, float]:
        async def send() -> tuple[bytes, float]:
            refused: list[str] = []
            started, token = perf_counter(), _refused_hosts.set(refused)
            try:
                # The session's own time-out comes first.
                timeout = session.limits.timeout_s + 1
                response = await function(**(request | self._options | {"timeout": timeout}))
            except Exception as error:
                if refused:
                    raise Failure("denied", f"{self._model} redirects to {refused[0]}") from None
                raise self._failure(error) from None
            finally:
                _refused_hosts.reset(token)
            latency_ms = (perf_counter() - started) * 1e3
            return response.model_dump_json(warnings=False).encode(), latency_ms

        return await session.call(send, self._model, self)

    def _failure(self, error: Exception) -> Failure:
        said = str(error).encode(errors="replace")
        status = getattr(error, "status_code", None)
        if isinstance(error, _litellm().Timeout):
            return Failure("timeout", f"{self._model} timed out")
        if not isinstance(status, int):
            return Failure("rejected", f"{self._model} failed: {gist(said)}")
        response = getattr(error, "response", None)
        headers = getattr(error, "litellm_response_headers", None) or getattr(
            response, "headers", {}
        )
        lowered = {name.lower(): value for name, value in headers.items()}
        # Its own message leaves out the provider's error code, which tells quota from rate.
        body = getattr(response, "_content", b"") or said
        return failure_of(self._model, status, lowered, body)
