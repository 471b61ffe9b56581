"""What a grader is."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from msgspec import Struct

from evalake.records import Call, Case, Grade, GradeSource, Transcript

if TYPE_CHECKING:
    from evalake.models.session import Session


class Services(Protocol):
    """What the runner hands a grader that pays for its finding on one trial."""

    @property
    def session(self) -> Session: ...

    def record(self, call: Call) -> None:
        """Count a paid call, whatever came of it."""

    async def remember(self, key: str, buy: Callable[[], Awaitable[Any]]) -> Any:
        """The JSON value stored under the content hash `key`, else what `buy` gives, stored.

        When `buy` raises, nothing is stored.
        """


class Grader(Struct, frozen=True, kw_only=True, dict=True):
    """A rule. Its fields are its configuration, and its docstring is its reference entry.

    A subclass in this package that sets `type` is in the registry. It refuses bad options with
    a `ValueError` from `__post_init__`, and may keep derived values in a `cached_property`.
    An option whose default is a template, such as `"{{expected}}"`, is filled like any other.
    Options named `base_dir` and `tool_kinds` default to the evaluation's.
    """

    type: ClassVar[str] = "custom"
    aliases: ClassVar[tuple[str, ...]] = ()
    """Other spellings of `type`."""
    synonyms: ClassVar[dict[str, str]] = {}
    """Other spellings of options, each with the field that it means."""
    literal: ClassVar[tuple[str, ...]] = ()
    """Options that are taken as written, with no `{{name}}` or `${NAME}` filled."""
    itemised: ClassVar[tuple[str, ...]] = ()
    """Options whose items are checked one by one. An item with an empty variable is left out."""
    source: ClassVar[GradeSource] = "deterministic"
    """Given to each of its grades that names no other source."""

    name: str | None = None
    negate: bool = False

    @classmethod
    def rewrite(cls, options: dict[str, Any]) -> dict[str, Any]:
        """The options as written, before their variables are looked up in a case."""
        return options

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        """The finding, before `negate`. The caller adds the name and hash."""
        raise NotImplementedError

    @property
    def waits(self) -> bool:
        """Whether it calls a model or a program, so that `grade_later` must be used."""
        return False

    async def grade_later(self, case: Case, transcript: Transcript, services: Services) -> Grade:
        return self.grade(case, transcript)

    def depends_on(self) -> Any:
        """What decides its findings besides its options, as JSON: a judge's model, source code.

        It goes into the grader's hash, so it must not vary from case to case.
        """
        return None

    def check(self) -> None:
        """Before a real run, raise `SettingError` for what would error every grade."""

    def estimate(self, case: Case) -> tuple[int, float | None]:
        """The paid calls that one grade makes, and their cost when it is known."""
        return 0, 0.0
