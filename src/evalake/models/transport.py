"""One HTTP request, on the cheapest path that httpx's aiohttp transport has."""

import re
import ssl
import sys
import zlib
from base64 import b64encode
from collections.abc import Mapping
from functools import cached_property
from time import perf_counter
from typing import Any
from urllib.request import getproxies, proxy_bypass

from msgspec import Struct

from evalake.errors import SettingError
from evalake.models.failures import Failure, Kind, failure_of
from evalake.parsing.secrets import protect, redact

# httpx imports its optional command line, with click, rich and pygments, unless that fails.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]

import aiohttp  # noqa: E402
import httpx  # noqa: E402
from httpx_aiohttp.transport import AiohttpResponseStream, AiohttpTransport  # noqa: E402

MAX_REPLY_BYTES = 64 * 2**20
_MAX_REDIRECTS = 3
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_DEFAULT_HEADERS = {"content-type": "application/json", "user-agent": "evalake"}
_EXTENSIONS = {"timeout": {"connect": 10.0}}
# Idle connections are closed before the five seconds after which many servers close them.
_POOL = httpx.Limits(max_connections=None, keepalive_expiry=4)


class Reply(Struct):
    status: int
    headers: Mapping[str, str]
    """Looked up in any letter case."""
    body: bytes
    latency_ms: float


class Address:
    """Where requests go, and the headers that all of them carry. Raises SettingError."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        try:
            self.url = _Url(url.strip())
            valid = self.url.scheme in ("http", "https") and self.url.host
        except (httpx.InvalidURL, ValueError):
            valid = False
        if not valid or (self.url.port or 0) > 65535:
            raise SettingError(f'"{redact(url)}" is not a URL such as https://host/path')
        protect(self.url.password, "password")
        if self.url.userinfo:  # it is sent as a Basic header, which a service may echo
            pair = f"{self.url.username}:{self.url.password}"
            for encoding in ("utf-8", "latin-1"):
                protect(b64encode(pair.encode(encoding, "replace")).decode(), "password")
        self.origin = (self.url.scheme, self.url.host, self.url.port)
        self.label = f"{self.url.scheme}://{self.url.netloc.decode()}{self.url.path}"
        """For messages: without the user, password and query, which may be secret."""
        self.headers = dict(_DEFAULT_HEADERS)
        for name, value in (headers or {}).items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise SettingError(f'"{name}" cannot be the name of a header')
            if not value.strip().isprintable():
                raise SettingError(f'the header "{name}" holds a line break or control character')
            self.headers[name.lower()] = value.strip()


class _Url(httpx.URL):
    """The transport asks for the text on every call."""

    @cached_property
    def _text(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return self._text


class _Post(httpx.Request):
    """Just what the transport reads. httpx would parse the headers anew for every call."""

    method = "POST"
    extensions = _EXTENSIONS

    def __init__(self, url: httpx.URL, headers: Any, body: bytes) -> None:
        self.url, self.headers, self._content = url, headers, body


class Connections:
    """A session's open connections. Proxies and certificates come from the environment."""

    def __init__(self) -> None:
        self._transports: dict[tuple[str, str, int | None], AiohttpTransport] = {}

    async def post(
        self, address: Address, body: bytes, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """A 2xx reply, or a Failure."""
        sent = address.headers
        if headers:
            sent = sent | {name.lower(): value for name, value in headers.items()}
        url: httpx.URL = address.url
        try:
            transport = self._transports.get(address.origin) or self._open(address)
            started = perf_counter()
            for _ in range(_MAX_REDIRECTS + 1):
                response = await transport.handle_async_request(_Post(url, sent, body))
                status, content = response.status_code, await _read(response, address)
                if status < 300:
                    return Reply(
                        status, response.headers, content, (perf_counter() - started) * 1e3
                    )
                if status >= 400 or "location" not in response.headers:
                    raise failure_of(address.label, status, response.headers, content)
                url = url.join(response.headers["location"])
                # Headers and body are for this service only, and other codes turn POST into GET.
                if status not in (307, 308) or (url.scheme, url.host, url.port) != address.origin:
                    break
        except (httpx.HTTPError, httpx.InvalidURL, aiohttp.ClientError, OSError, ValueError) as e:
            raise _broken(address, e) from None
        elsewhere = url.copy_with(userinfo=b"", query=None)
        message = f"{address.label} redirects to {elsewhere}. If that is right, use it as the URL."
        raise Failure("denied", message, status)

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()
        self._transports.clear()

    def _open(self, address: Address) -> AiohttpTransport:
        proxy = _proxy_for(address.url)
        secure = "https" in (address.url.scheme, proxy and proxy.url.scheme)
        transport = AiohttpTransport(secure and self._ssl_context, limits=_POOL, proxy=proxy)
        self._transports[address.origin] = transport
        return transport

    @cached_property
    def _ssl_context(self) -> ssl.SSLContext:
        try:
            return httpx.create_ssl_context()
        except OSError as error:
            message = f"the certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be read: {error}"
            raise Failure("denied", message) from None


def _proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    proxies = getproxies()
    named = proxies.get(url.scheme) or proxies.get("all")
    if not named or proxy_bypass(url.netloc.decode()) or proxy_bypass(url.host):
        return None
    proxy = httpx.Proxy(named if "://" in named else f"http://{named}")
    if proxy.url.scheme.startswith("socks"):
        raise Failure("denied", "SOCKS proxies are not supported: set HTTPS_PROXY to an HTTP one")
    return proxy


async def _read(response: httpx.Response, address: Address) -> bytes:
    # Going through httpx's stream and headers would take longer than the reading itself.
    assert isinstance(response.stream, AiohttpResponseStream)
    arriving = response.stream._aiohttp_response
    parts, size = [], 0
    try:
        while chunk := await arriving.content.readany():
            parts.append(chunk)
            size += len(chunk)
            _require_small(size, address)
    finally:
        arriving.release()
    content = b"".join(parts)
    if "content-encoding" in arriving.headers:
        for encoding in response.headers.get_list("content-encoding", split_commas=True)[::-1]:
            content = _unpacked(content, encoding.lower(), address)
    return content


def _unpacked(content: bytes, encoding: str, address: Address) -> bytes:
    """httpx would unpack without a bound, and a few kilobytes can unpack to gigabytes."""
    if encoding in ("br", "zstd"):
        message = f"{address.label} packed its reply with {encoding}. Only gzip can be read."
        raise Failure("rejected", message)
    if encoding in ("gzip", "deflate"):
        try:
            content = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(content, MAX_REPLY_BYTES + 1)
        except zlib.error as error:
            raise httpx.DecodingError(str(error)) from None
        _require_small(len(content), address)
    return content


def _require_small(size: int, address: Address) -> None:
    if size > MAX_REPLY_BYTES:
        limit = f"{MAX_REPLY_BYTES / 2**20:g} MiB"
        raise Failure("rejected", f"the reply from {address.label} is over {limit}")


def _broken(address: Address, error: Exception) -> Failure:
    cause = error.__cause__ or error
    kind: Kind = "transient"
    said = f"the connection to {address.label} broke: {cause}"
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        kind = "denied"
        said = (
            f"the certificate of {address.label} is not trusted: {cause.certificate_error}. "
            "For a private authority, set SSL_CERT_FILE."
        )
    elif isinstance(cause, aiohttp.ClientConnectorError):
        kind, said = "unreachable", f"cannot connect to {address.label}: {cause.os_error}"
    elif isinstance(cause, aiohttp.ConnectionTimeoutError):
        kind, said = "unreachable", f"cannot connect to {address.label}: it timed out"
    elif isinstance(cause, aiohttp.ClientHttpProxyError):
        kind, said = "unreachable", f"the proxy answered {cause.status} for {address.label}"
    elif isinstance(cause, aiohttp.ClientResponseError):  # its own text holds the whole URL
        said = f"{address.label} did not answer in HTTP: {cause.message}"
    elif isinstance(error, ValueError | httpx.InvalidURL):
        kind, said = "rejected", f"the request to {address.label} cannot be sent: {error}"
    return Failure(kind, said)
