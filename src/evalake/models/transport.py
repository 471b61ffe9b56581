"""One HTTP request, through aiohttp: httpx takes several times the CPU per call."""

import os
import re
import ssl
import zlib
from base64 import b64encode
from collections.abc import Mapping
from functools import cached_property
from gzip import GzipFile
from io import BytesIO
from time import perf_counter
from urllib.parse import quote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from msgspec import Struct
from yarl import URL

from evalake.errors import SettingError
from evalake.models.failures import Failure, Kind, failure_of
from evalake.parsing.secrets import protect, redact

MAX_REPLY_BYTES = 64 * 2**20
_MAX_HEADER_BYTES = 2**16
_MAX_REDIRECTS = 3
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_DEFAULT_HEADERS = {
    "content-type": "application/json",
    "user-agent": "evalake",
    "accept-encoding": "identity",
}
_CONNECT_S = 10.0
# Idle connections are closed before the five seconds after which many servers close them.
_IDLE_S = 4.0
_LEFT_UNQUOTED = "%/:?@[]!$&'()*+,;=|"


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
            self.url = _parse(url.strip())
        except ValueError:
            raise SettingError(f'"{redact(url)}" is not a URL such as https://host/path') from None
        _protect_login(self.url)
        self.origin = _origin(self.url)
        self.label = _label(self.url)
        self.headers = dict(_DEFAULT_HEADERS)
        for name, value in (headers or {}).items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise SettingError(f'"{name}" cannot be the name of a header')
            if not value.strip().isprintable():
                raise SettingError(f'the header "{name}" holds a line break or control character')
            self.headers[name.lower()] = value.strip()


class Connections:
    """A session's open connections. Proxies and certificates come from the environment."""

    def __init__(self) -> None:
        self._clients: dict[str, aiohttp.ClientSession] = {}

    async def post(
        self, address: Address, body: bytes, headers: Mapping[str, str] | None = None
    ) -> Reply:
        """A 2xx reply, or a Failure. `headers` replace the address's, in any letter case."""
        sent = address.headers
        if headers:
            sent = sent | {name.lower(): value for name, value in headers.items()}
        url = address.url
        try:
            client = self._clients.get(address.origin) or self._open(address)
            started = perf_counter()
            for _ in range(_MAX_REDIRECTS + 1):
                response = await client.post(url, data=body, headers=sent, allow_redirects=False)
                status, content = response.status, await _read(response, address)
                if status < 300:
                    return Reply(
                        status, response.headers, content, (perf_counter() - started) * 1e3
                    )
                if status >= 400 or "location" not in response.headers:
                    raise failure_of(address.label, status, response.headers, content)
                url = _parse(urljoin(str(url), response.headers["location"]))
                # Headers and body are for this service only, and other codes turn POST into GET.
                if status not in (307, 308) or _origin(url) != address.origin:
                    break
                url = url.with_user(address.url.user).with_password(address.url.password)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _broken(address, error) from None
        message = (
            f"{address.label} redirects to {_label(url)}. If that is right, use it as the URL."
        )
        raise Failure("denied", message, status)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()
        self._clients.clear()

    def _open(self, address: Address) -> aiohttp.ClientSession:
        proxy = _proxy_for(address.url)
        if proxy:
            _protect_login(proxy)
        secure = "https" in (address.url.scheme, proxy and proxy.scheme)
        trusted = self._ssl_context if secure else True
        client = self._clients[address.origin] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_S, ssl=trusted),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_S),
            proxy=proxy,
            auto_decompress=False,
            max_field_size=_MAX_HEADER_BYTES,
        )
        return client

    @cached_property
    def _ssl_context(self) -> ssl.SSLContext:
        import certifi

        file, folder = (os.environ.get(name) for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
        try:
            return ssl.create_default_context(
                cafile=file or (None if folder else certifi.where()), capath=folder or None
            )
        except OSError as error:
            message = f"the certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be read: {error}"
            raise Failure("denied", message) from None


def _parse(text: str) -> URL:
    """Raises ValueError. yarl would rewrite escapes in the path and query, which may be signed."""
    url, parts = URL(text), urlsplit(text)
    if url.scheme not in ("http", "https") or not url.host or not text.isprintable():
        raise ValueError("it is not an HTTP address")
    path, query = (quote(part, _LEFT_UNQUOTED) for part in (parts.path, parts.query))
    return URL.build(
        scheme=url.scheme, authority=url.raw_authority, path=path, query_string=query, encoded=True
    )


def _protect_login(url: URL) -> None:
    if url.user or url.password:
        protect(url.password or "", "password")
        # It is sent as a Basic header, which a service or a proxy may echo.
        pair = f"{url.user or ''}:{url.password or ''}"
        for encoding in ("utf-8", "latin-1"):
            protect(b64encode(pair.encode(encoding, "replace")).decode(), "password")


def _origin(url: URL) -> str:
    return f"{url.scheme}://{url.host_port_subcomponent}"


def _label(url: URL) -> str:
    """For messages: without the user, password and query, which may be secret."""
    return _origin(url) + url.path


def _proxy_for(url: URL) -> URL | None:
    proxies = getproxies()
    named = proxies.get(url.scheme) or proxies.get("all")
    if not named or any(proxy_bypass(str(h)) for h in (url.host_port_subcomponent, url.raw_host)):
        return None
    if named.startswith("socks") and "://" in named:
        raise Failure("denied", "SOCKS proxies are not supported: set HTTPS_PROXY to an HTTP one")
    try:
        return _parse(named if "://" in named else f"http://{named}")
    except ValueError:
        raise Failure("denied", "the proxy in the environment is not a URL") from None


async def _read(response: aiohttp.ClientResponse, address: Address) -> bytes:
    parts, size, arriving = [], 0, response.content
    try:
        while not arriving.at_eof():
            parts.append(await arriving.readany())
            size += len(parts[-1])
            _require_small(size, address)
    finally:
        response.release()
    content = b"".join(parts)
    if "content-encoding" in response.headers:
        for encoding in ",".join(response.headers.getall("content-encoding")).split(",")[::-1]:
            content = _unpacked(content, encoding.strip().lower(), address)
    return content


def _unpacked(content: bytes, encoding: str, address: Address) -> bytes:
    """Within the limit, since a few kilobytes can unpack to gigabytes."""
    if encoding in ("br", "zstd"):
        message = f"{address.label} packed its reply with {encoding}. Only gzip can be read."
        raise Failure("rejected", message)
    try:
        if encoding in ("gzip", "x-gzip"):
            content = GzipFile(fileobj=BytesIO(content)).read(MAX_REPLY_BYTES + 1)
        elif encoding == "deflate":
            unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
            content = unpacker.decompress(content, MAX_REPLY_BYTES + 1)
            if not unpacker.eof and len(content) <= MAX_REPLY_BYTES:
                raise EOFError("the packed reply ends early")
    except (zlib.error, EOFError) as error:
        raise aiohttp.ClientPayloadError(str(error)) from None
    _require_small(len(content), address)
    return content


def _require_small(size: int, address: Address) -> None:
    if size > MAX_REPLY_BYTES:
        limit = f"{MAX_REPLY_BYTES / 2**20:g} MiB"
        raise Failure("rejected", f"the reply from {address.label} is over {limit}")


def _broken(address: Address, error: Exception) -> Failure:
    kind: Kind = "transient"
    said = f"the connection to {address.label} broke: {error}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        kind = "denied"
        said = (
            f"the certificate of {address.label} is not trusted: {error.certificate_error}. "
            "For a private authority, set SSL_CERT_FILE."
        )
    elif isinstance(error, aiohttp.ClientProxyConnectionError):
        kind = "unreachable"
        said = f"cannot connect to the proxy for {address.label}: {error.os_error}"
    elif isinstance(error, aiohttp.ClientConnectorError):
        kind, said = "unreachable", f"cannot connect to {address.label}: {error.os_error}"
    elif isinstance(error, aiohttp.ConnectionTimeoutError):
        kind, said = "unreachable", f"cannot connect to {address.label}: it timed out"
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        kind, said = "unreachable", f"the proxy answered {error.status} for {address.label}"
    elif isinstance(error, aiohttp.ClientResponseError):  # its own text holds the whole URL
        said = f"{address.label} did not answer in HTTP: {error.message}"
    elif isinstance(error, ValueError):
        kind, said = "rejected", f"the request to {address.label} cannot be sent: {error}"
    return Failure(kind, said)
