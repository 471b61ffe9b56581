"""Fetching a dataset's URL."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

import httpx

from evalake.datasets.source import MAX_FILE_SIZE, Source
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

    with TemporaryDirectory(prefix="evalake-") as folder:
        source = Source(Path(folder, "dataset"), name)
        try:
            with (
                httpx.Client(
                    # httpx would unpack without a bound. `Source` unpacks gzip within one.
                    headers={"Accept-Encoding": "identity"},
                    follow_redirects=True,
                    timeout=TIMEOUT_S,
                    event_hooks={"request": [keep_headers_at_home]},
                ) as client,
                client.stream("GET", address, headers=headers) as reply,
                source.path.open("wb") as file,
            ):
                if not reply.is_success:
                    raise InputError(
                        f"Cannot fetch {name}: HTTP {reply.status_code} {reply.reason_phrase}."
                    )
                deadline = monotonic() + TOTAL_TIMEOUT_S
                for chunk in reply.iter_raw():
                    if monotonic() > deadline:
                        raise httpx.ReadTimeout(f"it takes over {TOTAL_TIMEOUT_S:g} seconds")
                    file.write(chunk)
                    if file.tell() > MAX_FILE_SIZE:
                        raise source.too_large(MAX_FILE_SIZE)
        except (httpx.HTTPError, UnicodeEncodeError) as error:
            cause = str(error) or type(error).__name__
            raise InputError(redact(f"Cannot fetch {name}: {cause}")) from None
        with source.path.open("rb") as saved:
            start = saved.read(15).lower()
        if start.startswith((b"<!doctype html", b"<html")):
            raise InputError(f"{name} is a web page. Use the address of the raw file.")
        kind = reply.headers.get("content-type", "").lower()
        served = next((each for word, each in _FORMATS.items() if word in kind), None)
        yield Source(source.path, name, gzipped=start.startswith(b"\x1f\x8b")), served
