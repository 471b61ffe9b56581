"""Replies that are small enough for an agent's context."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from pydantic import Field

from evalake.api.projects.wording import reworded
from evalake.reports.text import cut

Reply = dict[str, Any]
Offset = Annotated[int, Field(ge=0, le=10**9, description="The `next_offset` of the page before.")]
Limit = Annotated[int, Field(ge=1, le=500)]

TEXT_LIMIT = 2_000
PAGE_BYTES = 60_000
# The fields of a reply that hold our own words, and never an answer or a case.
_MESSAGES = ("summary", "error", "rule", "rules", "warnings")


def compact(value: Any, text_limit: int = TEXT_LIMIT) -> Any:
    """Plain JSON with long texts cut, and without the fields that hold nothing."""

    def shrink(each: Any) -> Any:
        if isinstance(each, str):
            return cut(each, text_limit)
        if isinstance(each, dict):
            return {k: shrink(v) for k, v in each.items() if v not in (None, [], (), {})}
        return [shrink(item) for item in each] if isinstance(each, list | tuple) else each

    return shrink(msgspec.to_builtins(value, str_keys=True, enc_hook=str))


def with_tool_names(reply: Reply) -> Reply:
    """The reply, with its messages naming tools and their arguments instead of commands."""

    def reword(each: Any) -> Any:
        if isinstance(each, dict):
            return {key: reword(value) for key, value in each.items()}
        if isinstance(each, list):
            return list(map(reword, each))
        return reworded(each, "mcp") if isinstance(each, str) else each

    return reply | {name: reword(reply[name]) for name in _MESSAGES if name in reply}


def page(name: str, items: Sequence[Any], offset: int, total: int) -> Reply:
    """As many of the items, which start at `offset`, as fit."""
    size = 0
    kept: list[Any] = []
    for item in items:
        size += len(encode(item))
        if kept and size > PAGE_BYTES:
            break
        kept.append(item)
    end = offset + len(kept)
    return {name: kept, "total": total} | ({"next_offset": end} if end < total else {})


def page_of(name: str, items: Sequence[Any], offset: int, limit: int) -> Reply:
    return page(name, compact(items[offset : offset + limit]), offset, len(items))


encode = msgspec.json.Encoder(enc_hook=str).encode
