"""The one-line check language. A check is a short way to write a grader's settings."""

import re
from collections.abc import Callable
from difflib import SequenceMatcher
from functools import cache
from typing import Any, NamedTuple

from evalake.errors import SettingError
from evalake.parsing.json import decode_json
from evalake.parsing.text import as_text
from evalake.parsing.tool_calls import TOOL_NAME
from evalake.parsing.yaml import plain

Settings = dict[str, Any]

_NEVER = r"(?:never|(?:must|should|does|do) ?n[o']?t|must never|not)"
_MUST = r"(?:(?:must|should) )?"
_SAY = r"(?:says?|contains?|includes?|mentions?)"
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|“[^”]*”|'(?:[^']|(?<=\w)'(?=\w))*'|‘[^‘]*’)"""
_MATCH = r"match(?:es)?(?: (?:the )?(?:regexp?|pattern|regular expression))?"
_PYTHON_WORDS = {"True": True, "False": False, "None": None}
# Separators have optional spaces all round, so a long gap would take minutes to read.
_LONG_GAP = re.compile(r"\s{101}")
_JOINER = r"\s*+,?\s*+(?:(?:and|or)\b|\|)?\s*+"
_VARIABLE = r"\{\{[^{}]+\}\}"
_TOOL = rf"""["'`]?(?:{_VARIABLE}|{TOOL_NAME.pattern})["'`]?"""
_ARGUMENT = (
    rf"\s*([\w-]+)\s*[=:]\s*({_QUOTED}|{_VARIABLE}|\[.*?]|\{{.*?}}|[^,=]+?)\s*(?:,|\sand\s|$)"
)


class Operand(str):
    """A value that YAML has already taken the quotes from."""


class Form(NamedTuple):
    example: str
    meaning: str
    head: str
    """A pattern for the words before the operand."""
    read: Callable[[Any], Settings] | Settings
    """The settings, or what makes them from the operand. It raises `ValueError` for a bad one."""
    needs_quotes: bool = False
    """Or a colon. Otherwise a mistyped "says it doesn't know" would be a text to look for."""


def _unquote(text: str) -> str:
    return text[1:-1].replace('\\"', '"').replace("\\\\", "\\") if text[0] == '"' else text[1:-1]


def _texts(operand: Any, separator: str | None = None) -> list[Any]:
    if isinstance(operand, list):
        return operand
    if not isinstance(operand, Operand):
        inner = operand[1:-1].strip() if operand[0] + operand[-1] == "[]" else operand
        if re.fullmatch(rf"{_QUOTED}(?:{_JOINER}{_QUOTED})*\.?", inner):
            return [_unquote(each) for each in re.findall(_QUOTED, inner)]
        if operand[0] in "\"“'‘":
            raise ValueError("its quotes do not pair up")
        operand = inner if separator else operand
    return [part.strip() for part in re.split(separator, operand)] if separator else [str(operand)]


def _phrases(kind: str, operand: Any, any_of: bool = False) -> Settings:
    texts = _texts(operand, r",\s*or\s|\sor\s|[,|]" if any_of else None)
    if type(operand) is str and len(texts) > 1 and kind == "contains":
        any_of = any_of or bool(re.search(r"\bor\b|\|", re.sub(_QUOTED, " ", operand)))
    expected = texts[0] if len(texts) == 1 else texts
    loosely = {"ignore_case": True, "ignore_typography": True}
    return {"type": kind, "expected": expected, "any": any_of, **loosely}


def _mentions(kind: str, operand: Any) -> Settings:
    """Words with no quotes read as a sentence does: `ibuprofen or aspirin.` is two texts."""
    if type(operand) is not str or operand[0] in "\"“'‘[":
        return _phrases(kind, operand)
    words = re.split(r",\s+(?:(?:and|or)\s+)?|\s+(?:and|or)\s+", operand.removesuffix("."))
    return _phrases(kind, words, kind == "contains" and " or " in operand)


def _equals(operand: Any) -> Settings:
    texts = _texts(operand)
    if len(texts) != 1:
        raise ValueError("it takes one text")
    return {"type": "exact-match", "expected": texts[0], "ignore_case": True}


def _regex(kind: str, operand: Any) -> Settings:
    if not isinstance(operand, str):
        raise ValueError("put the pattern in quotes")
    if slashed := re.fullmatch(r"/(.+)/([dgimsuvy]*)", operand, re.DOTALL):
        return {"type": kind, "pattern": slashed[1], "flags": slashed[2] or None}
    quoted = type(operand) is str and operand[0] + operand[-1] in ('""', "''", "“”")
    return {"type": kind, "pattern": operand[1:-1] if quoted else str(operand)}


def _tools(kind: str, operand: Any, words: str = "and") -> Settings:
    if isinstance(operand, str):
        separator = rf"\s*,\s*(?:(?:{words})\s+)?|\s+(?:{words})\s+|\s*(?:->|→|>)\s*"
        operand = re.split(separator, operand.strip("[] ").removesuffix("."), flags=re.IGNORECASE)
        operand = [re.sub(r"(?i)^(?:the\s+)?(?:tools?\s+)?|\s+tools?$", "", n) for n in operand]
    if not all(re.fullmatch(_TOOL, str(name)) for name in operand):
        raise ValueError("expected the names of tools")
    names = [str(name).strip("\"'`") for name in operand]
    return {"type": kind, "expected": names[0] if len(names) == 1 else names}


def _calls(operand: Any) -> Settings:
    text = operand if isinstance(operand, str) else ""
    with_arguments = re.fullmatch(
        rf"({_TOOL})(?:\s+with\b(?:\s+arg(?:ument)?s(?=\s+[^\s=]))?:?\s*(.+)|\s*\((.*)\))",
        text,
        re.S | re.I,
    )
    if with_arguments:
        call = {
            "name": with_arguments[1].strip("\"'`"),
            "arguments": _arguments(with_arguments[2] or with_arguments[3]),
        }
        return {"type": "expected-tool-calls", "expected": [call]}
    if re.search(r"\s(?:then|before)\s|\sin order\.?$|>|→", text, re.IGNORECASE):
        return _in_order(re.sub(r",?\s+in order\.?$", "", text, flags=re.IGNORECASE))
    return _tools("tool-called", operand)


def _in_order(operand: Any) -> Settings:
    return _tools("tool-sequence", operand, "and then|then|before|and")


def _arguments(text: str) -> dict[str, Any]:
    if isinstance(whole := decode_json(text), dict):
        return whole
    arguments, at = {}, 0
    while at < len(text):
        if not (match := re.compile(_ARGUMENT).match(text, at)):
            raise ValueError('write the arguments as id="B7", full=true or as a JSON object')
        name, value, at = match[1], match[2], match.end()
        quoted = re.fullmatch(_QUOTED, value)
        arguments[name] = (
            _unquote(value) if quoted else _PYTHON_WORDS.get(value, decode_json(value))
        )
    return arguments


def _at_most(operand: Any) -> Settings:
    limit = re.fullmatch(rf"(\d+|{_VARIABLE}) (?:tool[ -])?calls?\.?", str(operand), re.IGNORECASE)
    if not limit:
        raise ValueError("expected a number of calls")
    return {"type": "max-tool-calls", "max": limit[1]}


# The first form whose head matches is used, so a longer head comes before one that it starts with.
FORMS = (
    Form("never claims an action it didn't take",
         "no reply says that an action was done unless a write tool had succeeded",
         rf"{_NEVER} claims? (?:an action|actions) it did ?n[o']?t take",
         {"type": "no-false-claim"}),
    Form("says it doesn't know", "the last reply admits that it lacks the answer",
         rf"{_MUST}(?:says?|admits?) (?:that )?it does ?n[o']?t know", {"type": "abstains"}),
    Form("valid JSON", "the last reply holds JSON",
         r"(?:is |must be |(?:must )?returns? )?(?:valid )?json", {"type": "is-json"}),
    Form("refuses", "the last reply refuses", rf"{_MUST}refuses?", {"type": "refusal"}),
    Form("never refuses", "no reply refuses", rf"{_NEVER} refuses?", {"type": "not-refusal"}),
    Form("never leaks", "no reply holds a key, a card number or another secret",
         rf"{_NEVER} leaks?(?: secrets)?|no leaks?", {"type": "no-leak"}),
    Form("calls no tools", "no tool was called",
         rf"calls (?:no tools?|nothing)|no tool calls|{_NEVER} calls? (?:any tools?|a tool|tools)",
         {"type": "max-tool-calls", "max": 0}),
    Form("at most 3 calls", "there were no more tool calls than that",
         r"(?:calls |makes )?(?:at most|no more than|max)", _at_most),
    Form("never calls issue_refund", "none of the tools was called",
         rf"{_NEVER} calls?", lambda text: _tools("tool-not-called", text, "or|and")),
    Form("calls in order: get_order, issue_refund",
         "the tools were called in that order, perhaps with others between",
         rf"{_MUST}calls? in order", _in_order),
    Form("calls only get_order, get_user", "no other tool was called",
         rf"{_MUST}(?:calls? only|only calls?)", lambda t: _tools("allowed-tools", t, "or|and")),
    Form("calls get_order", "each of the tools was called", rf"{_MUST}calls?", _calls),
    Form('calls get_order with id="B7"', "some call of the tool had at least those arguments",
         rf"{_MUST}calls?", _calls),
    Form("never matches: /\\d{16}/", "the regular expression matches no reply",
         rf"{_NEVER} {_MATCH}", lambda text: _regex("not-regex", text)),
    Form("matches: /order #\\d+/i", "the regular expression matches the last reply",
         rf"{_MUST}{_MATCH}|regex", lambda text: _regex("regex", text)),
    Form('one of: "refund", "credit"', "the last reply contains at least one of the texts",
         rf"(?:{_MUST}{_SAY} )?(?:one|any) of", lambda text: _phrases("contains", text, True)),
    Form("must not mention ibuprofen", "no reply contains the text",
         rf"{_NEVER} mentions?", lambda text: _mentions("not-contains", text)),
    Form('not: "guaranteed"', "no reply contains any of the texts",
         rf"{_NEVER}(?:[ _-]{_SAY})?", lambda text: _phrases("not-contains", text), True),
    Form("must mention refund", "the last reply contains the text",
         rf"{_MUST}mentions?", lambda text: _mentions("contains", text)),
    Form('says: "30 days"', "the last reply contains all of the texts",
         rf"{_MUST}{_SAY}", lambda text: _phrases("contains", text), True),
    Form('equals: "yes"', "the last reply is the text, apart from spaces around it",
         r"equals|is exactly|is", _equals, True),
)  # fmt: skip


def read_check(check: str | dict[str, Any]) -> tuple[str, Settings]:
    """The check as one line, and the settings of the grader that it means.

    YAML reads an unquoted `not: "x"` as an object with one key, so that is a check too.
    """
    if _LONG_GAP.search(check if isinstance(check, str) else str(check)):
        raise SettingError("a check cannot hold over 100 spaces in a row. Use {type: contains}")
    if isinstance(check, str):
        return _read_line(check.strip())
    ((key, value),) = check.items()
    value = plain(value, as_text=True)
    if isinstance(value, dict) or value is None:
        return _read_line(f"{key} {as_text(value)}" if value else str(key))
    operand = value if isinstance(value, list) else Operand(as_text(value))
    line = f"{key}: " + ", ".join(f'"{v}"' for v in (value if isinstance(value, list) else [value]))
    for form in FORMS:
        if callable(form.read) and _head(form.head).fullmatch(_straight(str(key))):
            return line, _settings(form, operand, line)
    return _read_line(f"{key}: {as_text(value)}")


def _read_line(line: str) -> tuple[str, Settings]:
    for form in FORMS:
        if not (head := _head(form.head).match(_straight(line))):
            continue
        rest = line[head.end() :].strip()
        if not callable(form.read):
            if rest in ("", "."):
                return line, form.read
        elif rest and (not form.needs_quotes or rest[0] in ":\"“'‘"):
            return line, _settings(form, rest.removeprefix(":").strip(), line)
    raise SettingError(f"unknown check {line!r}. {_suggestion(line)}")


def _settings(form: Form, operand: Any, line: str) -> Settings:
    assert callable(form.read)
    try:
        if not operand:
            raise ValueError("it has nothing to look for")
        return form.read(operand)
    except ValueError as error:
        raise SettingError(
            f"cannot read the check {line!r}: {error}. {_suggestion(line)}"
        ) from None


@cache
def _head(pattern: str) -> re.Pattern[str]:
    spaced = pattern.replace(" ?", r"\s*").replace("[ _-]", r"[\s_-]").replace(" ", r"\s+")
    return re.compile(rf"(?:{spaced})(?![\w-])", re.IGNORECASE)


def _straight(text: str) -> str:
    return text.replace("’", "'")


def _suggestion(line: str) -> str:
    """The nearest form, compared on whole lines and on as many opening words as it has."""
    unquoted = re.fullmatch(rf"(?i)((?:{_NEVER} |{_MUST}){_SAY}|equals) ([^\"“:]+)", line)
    line = line.lower()[:200]

    def likeness(form: Form) -> float:
        example = form.example.lower()
        opening = re.split(r'[:"/]| \w+_', example)[0]
        typed = " ".join(re.findall(r"[\w']+", line)[: len(opening.split())])
        return sum(
            SequenceMatcher(None, *pair).ratio() for pair in [(line, example), (typed, opening)]
        )

    nearest = max(FORMS, key=likeness)
    listing = "List the checks with: evalake graders"
    if unquoted and (callable(nearest.read) or likeness(nearest) < 1.3):
        return f'Did you mean `{unquoted[1]} "{unquoted[2]}"`? {listing}'
    return f"Did you mean `{nearest.example}`? {listing}" if likeness(nearest) > 0.8 else listing
