"""What is known about the tools with which the user's service changes data."""

from collections.abc import Iterable

from msgspec import Struct

from evalake.parsing.tool_kinds import tool_kind


class Writes(Struct):
    """Once one is `known`, what may have reached the service is repeated only in a sandbox."""

    tool_kinds: dict[str, str] = {}
    known: str | None = None

    def first(self, tools: Iterable[str]) -> str | None:
        return next((name for name in tools if tool_kind(name, self.tool_kinds) == "write"), None)

    def learn(self, tools: Iterable[str]) -> None:
        self.known = self.known or self.first(tools)
