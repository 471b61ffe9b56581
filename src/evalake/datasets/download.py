"""Fetching a URL, within limits of time and size."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

import httpx

from evalake.datasets.source import MAX_FILE_SIZE, MB, Source
from evalake.errors import InputError
from evalake.parsing.secrets import redact

TIMEOUT_S = 60
TOTAL_TIMEOUT_S = 900

_FORMATS = {
    "ndjson": "jsonl",
    "jsonl": "jsonl",
    "json": "json",
    "csv": "csv",
    "tab-separated": "tsv",
    "yaml": "yaml",
    "markdown": "markdown",
    "parquet": "parquet",
    "spreadsheetml": "xlsx",
}


@contextmanager
def download(url: str, headers: Mapping[str, str]) -> Iterator[tuple[Source, str | None]]:
    """A temporary copy, and the format that the server says it has."""
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise InputError(redact(f"The dataset's url is not valid: {error}")) from None
    # The name is stored with each case, and a query or a user name may hold a credential.
    name = redact(str(address.copy_with(userinfo=b"", query=None, fragment=None)))

    def keep_headers_at_home(request: httpx.Request) -> None:
        if (request.url.scheme, request.url.netloc) != (address.scheme, address.netloc):
            for header in headers:
                request.headers.pop(header, None)

    client = httpx.Client(
        follow_redirects=True, timeout=TIMEOUT_S, event_hooks={"request": [keep_headers_at_home]}
    )
    try:
        request = client.build_request("GET", address, headers=headers)
        with (
            client,
            fetch(client, request, name, TOTAL_TIMEOUT_S, MAX_FILE_SIZE) as (reply, source),
        ):
            if not reply.is_success:
                raise InputError(
                    f"Cannot fetch {name}: HTTP {reply.status_code} {reply.reason_phrase}."
                )
            if _start(source.path).lower().startswith((b"<!doctype html", b"<html")):
                raise InputError(f"{name} is a web page. Use the address of the raw file.")
            kind = reply.headers.get("content-type", "").lower()
            yield source, next((each for word, each in _FORMATS.items() if word in kind), None)
    except (httpx.HTTPError, UnicodeEncodeError) as error:
        cause = str(error) or type(error).__name__
        raise InputError(redact(f"Cannot fetch {name}: {cause}")) from None


@contextmanager
def fetch(
    client: httpx.Client, request: httpx.Request, name: str, seconds: float, max_size: int
) -> Iterator[tuple[httpx.Response, Source]]:
    """The reply, with its body in a temporary file. Raises `httpx.HTTPError` past a limit."""
    # httpx would unpack without a bound. `Source` unpacks gzip within one.
    request.headers["Accept-Encoding"] = "identity"
    deadline = monotonic() + seconds
    with TemporaryDirectory(prefix="evalake-") as folder:
        path = Path(folder, "body")
        with closing(client.send(request, stream=True)) as reply, path.open("wb") as file:
            for chunk in reply.iter_raw():
                file.write(chunk)
                if monotonic() > deadline:
                    raise httpx.ReadTimeout(f"it takes over {seconds:g} seconds")
                if file.tell() > max_size:
                    raise httpx.DecodingError(f"it holds more than {max_size // MB:,} MB")
        yield reply, Source(path, name, gzipped=_start(path).startswith(b"\x1f\x8b"))


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(15)
