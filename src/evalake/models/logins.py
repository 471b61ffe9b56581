"""The machine's login to a cloud, found and renewed by that cloud's own library."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

from evalake.errors import SettingError
from evalake.models.failures import Failure
from evalake.models.sigv4 import Signer
from evalake.parsing.secrets import protect

Sign = Callable[[bytes], Awaitable[dict[str, str]]]
"""From a request's body to the headers that authorise it. Raises Failure."""

# Both libraries renew a login over three minutes before it expires.
KEPT_S = 60.0
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class _Kept[T]:
    """What `fetch` gave a moment ago. It runs on a thread, as it may wait for the network."""

    def __init__(self, fetch: Callable[[], T]) -> None:
        self._fetch, self._lock, self._until = fetch, threading.Lock(), 0.0

    async def get(self) -> T:
        if time.time() >= self._until:
            await asyncio.to_thread(self._renew)
        return self._value

    def _renew(self) -> None:
        with self._lock:
            if time.time() >= self._until:
                try:
                    self._value = self._fetch()
                except Exception as error:  # a login may run any helper, with errors of its own
                    raise Failure("unreachable", f"the login cannot be renewed: {error}") from None
                self._until = time.time() + KEPT_S


def aws_region() -> str:
    """That of the AWS profile in use, or nothing."""
    return _from_aws(lambda session: session.get_config_variable("region")) or ""


def aws(url: str, region: str) -> Sign:
    login = _from_aws(lambda session: session.get_credentials())
    if login is None:
        cause = "no AWS login: set AWS_BEARER_TOKEN_BEDROCK, AWS_PROFILE or an access key"
        raise SettingError(cause, ("model",))

    def fetch() -> Signer:
        keys = login.get_frozen_credentials()
        protect(keys.secret_key, "AWS_SECRET_ACCESS_KEY")
        protect(keys.token or "", "AWS_SESSION_TOKEN")
        return Signer(url, region, keys.access_key, keys.secret_key, keys.token)

    signer = _Kept(fetch)

    async def sign(body: bytes) -> dict[str, str]:
        return (await signer.get()).headers(body)

    return sign


def google() -> tuple[Sign, str | None]:
    """By the application default credentials. Also their project, if they name one."""
    from google.auth import default
    from google.auth.transport.requests import Request

    try:
        login, project = default([_GOOGLE_SCOPE])
    except Exception as error:  # a key file of the wrong shape raises Python's own errors
        fix = "Set GOOGLE_APPLICATION_CREDENTIALS, or run: gcloud auth application-default login"
        raise SettingError(f"no Google login ({error}). {fix}", ("model",)) from None

    def fetch() -> dict[str, str]:
        if not login.valid:
            login.refresh(Request())
        protect(login.token, "google-token")
        headers: dict[str, str] = {}
        login.apply(headers)
        return headers

    headers = _Kept(fetch)
    return lambda _: headers.get(), project


def _from_aws[T](read: Callable[[Any], T]) -> T:
    from botocore.session import Session

    try:
        return read(Session(profile=os.environ.get("AWS_PROFILE_NAME") or None))
    except Exception as error:  # a `credential_process` may be missing, or print anything
        raise SettingError(f"the AWS login cannot be read: {error}", ("model",)) from None
