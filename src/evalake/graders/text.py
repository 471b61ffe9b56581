"""Graders of what the assistant said."""

from typing import Any, ClassVar, Literal
from unicodedata import normalize

from msgspec.structs import force_setattr

from evalake.graders.base import Grader
from evalake.graders.differences import difference
from evalake.parsing.json import decode_json, find_json
from evalake.parsing.patterns import compile_path, compile_regex, search, select
from evalake.parsing.text import as_text, show
from evalake.records import Case, Grade, Transcript

_PLAIN_QUOTES = str.maketrans("‘’ʼ“”", "'''\"\"")


class Missing(Exception):
    """The part of a reply that should be graded is not there."""

    def grade(self, where: str) -> Grade:
        """A failure that `negate` leaves alone: nothing was read, so nothing was shown."""
        return Grade("failed", 0.0, f"{where}: {self}", details={"missing": True})


class TextGrader(Grader, frozen=True, kw_only=True):
    """A grader of a reply, or of the part of it that `extract` and then `path` pick.

    A subclass writes `inspect`. Over all replies, a rule that `forbids` must hold in each, and
    any other rule in at least one.
    """

    forbids: ClassVar[bool] = False
    """A "must not" rule. It reads all replies by default, as does any other rule when negated."""

    extract: str | None = None
    path: str | None = None
    replies: Literal["last", "all"] | None = None

    def __post_init__(self) -> None:
        if self.extract is not None:
            compile_regex(self.extract)
        if self.path is not None:
            compile_path(self.path)

    def inspect(self, value: Any, case: Case) -> Grade:
        """The finding on one text, or on the JSON value at `path`. May raise `Missing`."""
        raise NotImplementedError

    def pick(self, reply: str | None) -> Any:
        """The part of a reply to grade. Raises `Missing`."""
        if reply is None:
            raise Missing("there is no reply")
        if self.extract is not None:
            match = search(compile_regex(self.extract), reply)
            reply = match[1 if match.re.groups else 0] if match else None
            if reply is None:
                raise Missing(f"nothing matches the extract pattern {show(self.extract)}")
        if self.path is None:
            return reply
        try:
            return select(self.path, find_json(reply))[0]
        except ValueError:
            raise Missing("holds no JSON") from None
        except IndexError:
            raise Missing(f"has nothing at {self.path}") from None

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        if self.replies == "all" or (self.replies is None and self.forbids != self.negate):
            replies, last = transcript.replies, transcript.output
            if last and last != replies[-1]:  # recorded beside its messages, not among them
                replies = [*replies, last]
            return self.grade_replies(replies, case)
        return self._grade_reply(transcript.output, case, "last reply")

    def grade_replies(self, replies: list[str], case: Case) -> Grade:
        if len(replies) <= 1:
            return self._grade_reply(replies[0] if replies else None, case, "only reply")
        grades = [
            self._grade_reply(reply, case, f"reply {number} of {len(replies)}")
            for number, reply in enumerate(replies, 1)
        ]
        read = [grade for grade in grades if not (grade.details or {}).get("missing")]
        if not read:
            return grades[-1]
        for status in ("failed" if self.forbids else "passed", "errored"):
            if deciding := [grade for grade in read if grade.status == status]:
                return deciding[0]
        read[-1].reason = f"all {len(replies)} replies: {read[-1].reason.partition(': ')[2]}"
        return read[-1]

    def _grade_reply(self, reply: str | None, case: Case, where: str) -> Grade:
        try:
            if reply is None or self.extract is not None or self.path is not None:
                reply = self.pick(reply)
                where += ", extracted" if self.path is None else f" at {self.path}"
            grade = self.inspect(reply, case)
        except Missing as missing:
            return missing.grade(where)
        grade.reason = f"{where}: {grade.reason}"
        return grade


def comparable(value: Any, ignore_case: bool, ignore_typography: bool = False) -> str:
    """A text with its accents composed, so that texts that look the same are the same."""
    text = value if type(value) is str else as_text(value)
    if not text.isascii():
        text = normalize("NFC", text)
    if ignore_typography:
        text = " ".join(f"|{text}|".translate(_PLAIN_QUOTES).split())[1:-1]
    return text.lower() if ignore_case else text


class Equals(TextGrader, frozen=True, kw_only=True):
    """Pass when the reply, or the value at `path`, equals `expected`.

    Texts are trimmed first. Objects and lists are compared as JSON, whatever their spacing or
    key order. The number `5` equals the text `"5"`, but the texts `"007"` and `"7"` differ.
    """

    type = "exact-match"
    aliases = ("equals", "json-path")

    expected: Any = "{{expected}}"
    ignore_case: bool = False
    trim: bool = True

    def inspect(self, value: Any, case: Case) -> Grade:
        expected = self.expected
        if type(value) is str and type(expected) is str:
            said, wanted = (value.strip(), expected.strip()) if self.trim else (value, expected)
            fold = self.ignore_case
            if said == wanted or comparable(said, fold) == comparable(wanted, fold):
                return Grade("passed", 1.0, f"is {show(wanted)}")
            if not wanted.startswith(("{", "[")) or type(decode_json(wanted)) is str:
                return Grade("failed", 0.0, f"is {show(said)}, expected {show(wanted)}")
        expected = decode_json(self._cased(expected))
        found = difference(expected, _as_json(self._cased(value), expected))
        return Grade.of(found is None, found or f"is {show(expected)}")

    def _cased(self, value: Any) -> Any:
        if not self.ignore_case:
            return value
        return value.lower() if isinstance(value, str) else decode_json(as_text(value).lower())


def _as_json(value: Any, like: Any) -> Any:
    """A text read as JSON: leniently when an object or list is expected, else whole."""
    if isinstance(value, str) and isinstance(like, dict | list):
        try:
            return find_json(value)
        except ValueError:
            return value
    return decode_json(value)


def _items(expected: Any) -> list[Any]:
    """One value or a list, in which a variable may have put another list."""
    if type(expected) is str and expected.startswith('["'):
        expected = decode_json(expected)  # a list in a spreadsheet's cell
    if not isinstance(expected, (list, tuple)):
        return [expected]
    items: list[Any] = []
    for each in expected:
        items += each if type(each) is list else (each,)
    return items


class Contains(TextGrader, frozen=True, kw_only=True):
    """Pass when every `expected` text appears, or with `any` at least one.

    The score is the share found. A list at `path` is tested for membership. With
    `ignore_typography`, curly quotes equal straight ones and any run of spaces equals one.
    """

    type = "contains"
    itemised = ("expected",)

    expected: Any = "{{expected}}"
    any: bool = False
    ignore_case: bool = False
    ignore_typography: bool = False

    def __post_init__(self) -> None:
        TextGrader.__post_init__(self)
        items = _items(self.expected)
        if "" in items or None in items:
            raise ValueError("an expected text is empty, so it would be found in any reply")
        force_setattr(self, "expected", items)

    def grade_replies(self, replies: list[str], case: Case) -> Grade:
        if len(replies) > 1 and not self.forbids and self.extract is None and self.path is None:
            return self._grade_reply("\0".join(replies), case, f"all {len(replies)} replies")
        return TextGrader.grade_replies(self, replies, case)

    def inspect(self, value: Any, case: Case) -> Grade:
        case_blind, loosely = self.ignore_case, self.ignore_typography
        within: str | list[str]
        if isinstance(value, list):
            within = [comparable(item, case_blind, loosely) for item in value]
        else:
            within = comparable(value, case_blind, loosely)
        found: list[str] = []
        lacking: list[str] = []
        for item in self.expected:
            (found if comparable(item, case_blind, loosely) in within else lacking).append(
                show(item)
            )
        if self.forbids:
            if found:
                return Grade("failed", 0.0, "contains " + ", ".join(found))
            return Grade("passed", 1.0, "does not contain " + ", ".join(lacking))
        if not lacking or (self.any and found):
            return Grade("passed", 1.0, "contains " + ", ".join(found))
        share = len(found) / (len(found) + len(lacking))
        return Grade("failed", share, "does not contain " + ", ".join(lacking))


class NotContains(Contains, frozen=True, kw_only=True):
    """Pass when none of the `expected` texts appears in any reply."""

    type = "not-contains"
    forbids = True


class Regex(TextGrader, frozen=True, kw_only=True):
    """Pass when `pattern` matches anywhere.

    The syntax is Python's. `flags` holds JavaScript's letters (`im`) or the names `ignorecase`,
    `multiline` and `dotall`. A search that takes over a second is an error.
    """

    type = "regex"
    synonyms: ClassVar = {"expected": "pattern"}

    pattern: str
    flags: tuple[str, ...] = ()
    ignore_case: bool = False

    def __post_init__(self) -> None:
        TextGrader.__post_init__(self)
        flags = (*self.flags, "i") if self.ignore_case else tuple(self.flags)
        self.__dict__["compiled"] = compile_regex(self.pattern, flags), show(self.pattern)

    def inspect(self, value: Any, case: Case) -> Grade:
        compiled, shown = self.__dict__["compiled"]
        if search(compiled, value if type(value) is str else as_text(value)):
            return Grade("passed", 1.0, "matches " + shown)
        return Grade("failed", 0.0, "does not match " + shown)
