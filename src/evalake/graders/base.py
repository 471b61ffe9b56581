"""What a grader is."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from msgspec import Struct

from evalake.records import Call, Case, Grade, Source, Transcript

if TYPE_CHECKING:
    from evalake.models.session import Session


class Services(Protocol):
    """What the runner hands a grader that pays for its finding on one trial."""

    @property
    def session(self) -> "Session": ...

    def record(self, call: Call) -> None:
        """Count a paid call, whatever came of it."""

    async def remember(self, key: str, buy: Callable[[], Awaitable[Any]]) -> Any:
        """The JSON value stored under the content hash `key`, else what `buy` gives, stored.

        When `buy` raises, nothing is stored.
        """


class Grader(Struct, frozen=True, kw_only=True):
    """A rule. Its fields are its configuration, and its docstring is its reference entry."""

    type: ClassVar[str]
    source: ClassVar[Source] = "deterministic"

    name: str | None = None
    negate: bool = False

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        """The finding, before `negate`. The caller adds the name and hash."""
        raise NotImplementedError

    @property
    def waits(self) -> bool:
        """Whether it calls a model or a program, so that `grade_later` must be used."""
        return False

    async def grade_later(self, case: Case, transcript: Transcript, services: Services) -> Grade:
        return self.grade(case, transcript)
