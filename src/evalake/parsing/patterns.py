"""The user's regular expressions and JSONPaths, compiled once and refused when invalid."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import regex

REGEX_TIMEOUT_S = 1.0
MAX_UNROLLED = 100_000

_FLAG_NAMES = {"ignorecase": "i", "multiline": "m", "dotall": "s"}
# JavaScript's other flags do not change whether a pattern matches.
_IDLE_FLAGS = "dguv"
_TOKEN = re.compile(r"\\.|\[\^?]?(?:\\.|[^\\\]])*+]?|\{(\d{1,20})(?:,\d*)?}|.", re.DOTALL)
_DOTTED_PATH = re.compile(r"\$\.[^\W\d][\w-]*(?:\.[\w-]+|\[\d+])*")


@lru_cache(maxsize=16_384)
def compile_regex(pattern: str, flags: tuple[str, ...] = ()) -> regex.Pattern[str]:
    """`flags` holds names (`ignorecase`) or JavaScript's letters (`im`). Raises `ValueError`."""
    import regex

    letters = {letter for flag in flags for letter in _FLAG_NAMES.get(flag.lower(), flag)}
    if letters - set("imsy" + _IDLE_FLAGS):
        raise ValueError(
            f'unknown regex flags "{", ".join(flags)}". '
            "Choose from: i (ignorecase), m (multiline), s (dotall)."
        )
    if not pattern:
        raise ValueError("the pattern is empty, so it would match anything")
    if _unrolled(pattern) > MAX_UNROLLED:
        raise ValueError(
            f"the pattern is over {MAX_UNROLLED:,} characters long once its repeats are written out"
        )
    chosen = sum(regex.RegexFlag[letter.upper()] for letter in letters & set("ims"))
    try:
        return regex.compile(rf"\A(?:{pattern})" if "y" in letters else pattern, chosen)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f'"{pattern}" is not a valid regular expression: {error}') from None


def _unrolled(pattern: str) -> int:
    """The library writes out `x{n}` when it compiles, at some 400 bytes a copy."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
        elif token[1]:
            groups[-1] += last * max(int(token[1]) - 1, 0)
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


def search(pattern: regex.Pattern[str], text: str) -> regex.Match[str] | None:
    """Search within the time limit, past which it raises `TimeoutError`."""
    return pattern.search(text, None, None, False, False, REGEX_TIMEOUT_S)


@lru_cache(maxsize=1024)
def compile_path(path: str) -> Any:
    """An RFC 9535 JSONPath, whose leading `$.` is optional. Raises `ValueError`."""
    import jsonpath

    rooted = (
        path if path.startswith("$") else f"${'' if path.startswith(('[', '.')) else '.'}{path}"
    )
    if _DOTTED_PATH.fullmatch(rooted):  # as JavaScript's libraries allow: items.0.unit-price
        rooted = re.sub(r"\.([\w-]+)", lambda step: _bracketed(step[1]), rooted)
    try:
        return jsonpath.compile(rooted, strict=True)
    except jsonpath.JSONPathError as error:
        hint = " Write such a key as $['my key']." if "-" in path or " " in path else ""
        raise ValueError(f'"{path}" is not a valid JSONPath: {error.message}.{hint}') from None


def _bracketed(step: str) -> str:
    return f"['{step}',{int(step)}]" if step.isdecimal() else f"['{step}']"


def select(path: str, document: Any) -> list[Any]:
    """Every value that the path matches."""
    compiled = compile_path(path)
    if isinstance(document, str):
        # The library would parse a text as JSON once more. Only the root can match one.
        return [document for _ in compiled.findall(0)]
    return list(compiled.findall(document))
