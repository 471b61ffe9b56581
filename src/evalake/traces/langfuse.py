"""A client for Langfuse's public API. It only ever sends GET."""

import base64
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from itertools import batched, count, islice, zip_longest
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from evalake.datasets.download import fetch
from evalake.datasets.source import MB
from evalake.errors import CallError, InputError, NotFoundError, suggest
from evalake.parsing.json import load_json
from evalake.parsing.secrets import protect, redact
from evalake.records import now
from evalake.traces.attributes import number
from evalake.traces.observations import Record, langfuse_trace, read_score, scored_trace
from evalake.traces.spans import Selection, Trace

REGIONS = {
    "eu": "https://cloud.langfuse.com",
    "us": "https://us.cloud.langfuse.com",
    "jp": "https://jp.cloud.langfuse.com",
    "hipaa": "https://hipaa.cloud.langfuse.com",
}
TIMEOUT_S = 60
TOTAL_TIMEOUT_S = 120
MAX_REPLY_SIZE = 100 * MB
MAX_PAGES = 1_000
ATTEMPTS = 6
MAX_WAIT_S = 120

_FIELDS = "core,basic,io,model,usage,metadata,trace_context"
_KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")


class _Absent(NotFoundError):
    """The server has no such endpoint or record."""


class _Page(msgspec.Struct):
    data: list[Record]
    meta: Record = {}


def base_url(region: str | None, url: str | None) -> str:
    """No region is a default, so a self-hosted server's keys never go to the cloud."""
    if region and url:
        raise InputError("Give a Langfuse region or a URL, not both.")
    if region:
        name = region.strip().lower().replace("japan", "jp")
        if name not in REGIONS:
            raise InputError(f'Unknown Langfuse region "{region}". {suggest(name, REGIONS)}')
        return REGIONS[name]
    url = url or os.environ.get("LANGFUSE_BASE_URL") or os.environ.get("LANGFUSE_HOST")
    if not url:
        raise InputError(
            f"Say where Langfuse is: a region ({', '.join(REGIONS)}), a URL, or LANGFUSE_BASE_URL."
        )
    try:
        address = httpx.URL(url.strip())
    except httpx.InvalidURL as error:
        raise InputError(f"The Langfuse URL is not valid: {error}") from None
    if address.scheme not in ("http", "https") or address.userinfo:
        raise InputError("The Langfuse URL must start with https:// or http://, and hold no key.")
    return str(address).rstrip("/").removesuffix("/api/public")


class Langfuse(AbstractContextManager["Langfuse"]):
    """One project, opened with its public and secret key, by default those in the environment."""

    def __init__(self, url: str, given: tuple[str, str] | None = None) -> None:
        values = dict(zip(_KEYS, given or (os.environ.get(n, "") for n in _KEYS), strict=True))
        if missing := [name for name, value in values.items() if not value.strip()]:
            raise InputError(
                f"Set {' and '.join(missing)}. Find them in the Langfuse project's settings."
            )
        keys = ":".join(protect(value.strip(), name) for name, value in values.items())
        token = protect(base64.b64encode(keys.encode()).decode(), _KEYS[1])
        self.url = url
        self._client = httpx.Client(headers={"Authorization": f"Basic {token}"}, timeout=TIMEOUT_S)

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def recent(self, selection: Selection, since: datetime, limit: int) -> list[Trace]:
        """The newest traces that the selection keeps."""
        try:
            return self._current(list(islice(self._ids(selection, since), limit)))
        except _Absent:  # a server without the current API
            listed = self._pages("traces", fromTimestamp=since.isoformat(), fields="core", limit=50)
            traces = (self._legacy(str(each.get("id"))) for each in listed)
            return list(islice(filter(selection.keeps, traces), limit))

    def by_id(self, ids: Sequence[str]) -> list[Trace]:
        try:
            traces = self._current(ids)
        except _Absent:
            traces = list(map(self._legacy, ids))
        if missing := set(ids) - {trace.id for trace in traces}:
            raise NotFoundError(f"This Langfuse project has no trace {', '.join(sorted(missing))}.")
        return traces

    def _ids(self, selection: Selection, since: datetime) -> Iterator[str]:
        window = {"fromStartTime": since.isoformat(), "toStartTime": now().isoformat()}
        finders: list[Iterator[Any]] = []
        if selection.only != "low_scores":
            level = {"level": "ERROR"} if selection.only else {}
            found = self._pages("v2/observations", fields="core", limit=1000, **window, **level)
            finders.append(each.get("traceId") for each in found)
        if selection.only in ("low_scores", "flagged"):
            named = {"name": selection.score} if selection.score else {}
            scores = self._scores(fromTimestamp=since.isoformat(), **named)
            finders.append(scored_trace(s) for s in scores if selection.is_low(read_score(s)))
        # In turn, so that many errors do not crowd out every low score.
        seen: set[str] = set()
        for ids in zip_longest(*(_distinct(finder) for finder in finders)):
            yield from _distinct(iter(ids), seen)

    def _current(self, ids: Sequence[str]) -> list[Trace]:
        options = {"fields": _FIELDS, "expandMetadata": "attributes", "limit": 100}
        found = {key: list(self._pages("v2/observations", traceId=key, **options)) for key in ids}
        scores: dict[str | None, list[Record]] = {}
        for some in batched(ids, 50, strict=False):
            for score in self._scores(traceId=",".join(some)):
                scores.setdefault(scored_trace(score), []).append(score)
        return [
            self._trace({"id": key}, observations, scores.get(key, []))
            for key, observations in found.items()
            if observations
        ]

    def _legacy(self, trace_id: str) -> Trace:
        trace = self._get(f"traces/{quote(trace_id, safe='')}", Record)
        return self._trace(trace, trace.get("observations") or [], trace.get("scores") or [])

    def _trace(self, trace: Record, observations: list[Any], scores: list[Any]) -> Trace:
        try:
            return langfuse_trace(trace, observations, scores)
        except msgspec.ValidationError as error:
            raise CallError(f"Cannot read Langfuse's trace {trace.get('id')}: {error}.") from None

    def _scores(self, **params: Any) -> Iterator[Record]:
        try:
            yield from self._pages("v3/scores", fields="details,subject", limit=100, **params)
        except _Absent:
            for one in params.pop("traceId", "").split(","):  # the older API takes one at a time
                only = {"traceId": one} if one else {}
                yield from self._pages("v2/scores", limit=100, **params, **only)

    def _pages(self, path: str, **params: Any) -> Iterator[Record]:
        """Every record, by cursor or by page number, whichever the endpoint gives."""
        for page in range(1, MAX_PAGES + 1):
            reply = self._get(path, _Page, params)
            yield from reply.data
            cursor = reply.meta.get("cursor")
            if cursor and cursor != params.get("cursor"):
                params["cursor"] = cursor
            elif reply.data and page < (number(reply.meta.get("totalPages")) or 0):
                params["page"] = page + 1
            else:
                return
        raise CallError(f"Langfuse lists over {MAX_PAGES:,} pages of {path}. Ask for fewer days.")

    def _get[T](self, path: str, kind: type[T], params: Record | None = None) -> T:
        url = f"{self.url}/api/public/{path}"
        reply, text = self._send(url, params)
        status = reply.status_code
        if status in (401, 403):
            raise InputError(
                f"Langfuse at {self.url} refused the keys (HTTP {status}). "
                f"Check {' and '.join(_KEYS)}, and that the project is in this region."
            )
        if status == 404:
            raise _Absent(f"There is nothing at {url} (HTTP 404).")
        if 300 <= status < 400:
            raise InputError(f"{self.url} redirects elsewhere. Give Langfuse's own address.")
        if not reply.is_success:
            raise CallError(f"Langfuse answered HTTP {status} for {url}: {redact(text)[:300]}")
        try:
            return msgspec.convert(load_json(text), kind)
        except ValueError:
            raise InputError(f"{url} did not answer as Langfuse does. Check the URL.") from None

    def _send(self, url: str, params: Record | None) -> tuple[httpx.Response, str]:
        request = self._client.build_request("GET", url, params=params)
        for attempt in count(1):
            wait = 0.25 * 2**attempt
            try:
                reply, text = self._read(request)
            except (httpx.ReadTimeout, httpx.DecodingError, InputError) as error:
                raise CallError(f"Cannot read Langfuse's reply from {url}: {error}") from None
            except httpx.HTTPError as error:
                if attempt >= ATTEMPTS // 2:
                    raise CallError(f"Cannot reach Langfuse at {self.url}: {error}") from None
            else:
                if (told := number(reply.headers.get("retry-after"))) is not None:
                    wait = max(told, 0)
                busy = reply.status_code == 429 or reply.is_server_error
                if not busy or attempt >= ATTEMPTS or wait > MAX_WAIT_S:
                    break
            time.sleep(wait)
        return reply, text

    def _read(self, request: httpx.Request) -> tuple[httpx.Response, str]:
        with fetch(self._client, request, "body", TOTAL_TIMEOUT_S, MAX_REPLY_SIZE) as (reply, body):
            return reply, "".join(body.raw_lines(MAX_REPLY_SIZE))


def _distinct(ids: Iterator[Any], seen: set[str] | None = None) -> Iterator[str]:
    seen = set() if seen is None else seen
    for each in ids:
        if each and each not in seen:
            seen.add(each)
            yield each
