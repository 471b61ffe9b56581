"""Graders that hold a number within bounds."""

import math
from typing import Any, ClassVar, Literal

from evalake.graders.base import Grader
from evalake.graders.text import Missing, TextGrader
from evalake.parsing.json import decode_json
from evalake.parsing.text import show
from evalake.records import Case, Grade, Transcript, total


def check_bounds(low: float | None, high: float | None) -> None:
    if low is None and high is None:
        raise ValueError('give "min", "max" or both')
    if any(bound is not None and math.isnan(bound) for bound in (low, high)):
        raise ValueError("a limit must be a number")
    if low is not None and high is not None and low > high:
        raise ValueError(f'"min" ({low:g}) is above "max" ({high:g})')


def within(value: float, low: float | None, high: float | None, unit: str = "") -> Grade:
    """Bounds are inclusive."""
    if low is not None and value < low:
        bound, side = low, "under the minimum"
    elif high is not None and value > high:
        bound, side = high, "over the maximum"
    else:
        return Grade("passed", 1.0, f"{value:.10g}{unit} is within the limit")
    shown, limit = f"{value:.10g}", f"{bound:.10g}"
    return Grade("failed", 0.0, f"{value if shown == limit else shown}{unit} is {side} of {limit}")


class _Usage(Grader, frozen=True, kw_only=True):
    synonyms: ClassVar = {"expected": "max"}
    unit: ClassVar[str]
    unknown: ClassVar[str]

    max: float | None = None
    min: float | None = None
    if_unknown: Literal["error", "fail"] = "error"

    def __post_init__(self) -> None:
        check_bounds(self.min, self.max)

    def measure(self, transcript: Transcript) -> float | None:
        raise NotImplementedError

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        value = self.measure(transcript)
        if value is not None and not math.isnan(value):
            return within(value, self.min, self.max, self.unit)
        if self.if_unknown == "fail":
            return Missing(self.unknown).grade(self.type)
        return Grade.errored(self.unknown)


class Latency(_Usage, frozen=True, kw_only=True):
    """Pass when the target's time, in milliseconds, is within `min` and `max`."""

    type = "latency"
    unit = " ms"
    unknown = "the latency was not recorded"

    def measure(self, transcript: Transcript) -> float | None:
        return transcript.latency_ms


class Cost(_Usage, frozen=True, kw_only=True):
    """Pass when the target's cost, in US dollars, is within `min` and `max`.

    An unknown price is an error, not a cost of 0.
    """

    type = "cost"
    unit = " USD"
    unknown = "the cost is not known: the target reported no usage, or its model has no price"

    def measure(self, transcript: Transcript) -> float | None:
        return transcript.cost_usd


class Tokens(_Usage, frozen=True, kw_only=True):
    """Pass when the target's tokens are within `min` and `max`."""

    type = "tokens"
    unit = " tokens"
    unknown = "the token count was not recorded"

    field: Literal["total", "input", "output"] = "total"

    def measure(self, transcript: Transcript) -> float | None:
        if self.field == "total":
            return total((transcript.input_tokens, transcript.output_tokens))
        return transcript.input_tokens if self.field == "input" else transcript.output_tokens


class Length(TextGrader, frozen=True, kw_only=True):
    """Pass when the length equals `expected`, and is within `min` and `max`.

    It counts the characters of a text, or the items or keys of the JSON value at `path`.
    """

    type = "length"

    expected: int | None = None
    min: int | None = None
    max: int | None = None

    def __post_init__(self) -> None:
        TextGrader.__post_init__(self)
        if self.expected is None:
            check_bounds(self.min, self.max)

    def inspect(self, value: Any, case: Case) -> Grade:
        if not isinstance(value, str | list | dict):
            raise Missing(f"{show(value)} has no length")
        if self.expected is not None and len(value) != self.expected:
            return Grade.of(False, f"has length {len(value)}, expected {self.expected}")
        unit = {str: " characters", list: " items", dict: " keys"}[value.__class__]
        return within(len(value), self.min, self.max, unit)


def _number(value: Any) -> float:
    number = decode_json(value)
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise Missing(f"{show(value)} is not a number")
    return number


class Threshold(TextGrader, frozen=True, kw_only=True):
    """Pass when the reply, or the value at `path`, is a number within `min` and `max`."""

    type = "threshold"
    synonyms: ClassVar = {"expected": "max"}

    min: float | None = None
    max: float | None = None

    def __post_init__(self) -> None:
        TextGrader.__post_init__(self)
        check_bounds(self.min, self.max)

    def inspect(self, value: Any, case: Case) -> Grade:
        return within(_number(value), self.min, self.max)


class GreaterThan(TextGrader, frozen=True, kw_only=True):
    """Pass when the reply, or the value at `path`, is a number strictly above `expected`."""

    type = "greater-than"

    expected: float

    def inspect(self, value: Any, case: Case) -> Grade:
        above = _number(value) > self.expected
        return Grade.of(above, f"{value} is {'' if above else 'not '}above {self.expected:.10g}")


class LessThan(TextGrader, frozen=True, kw_only=True):
    """Pass when the reply, or the value at `path`, is a number strictly below `expected`."""

    type = "less-than"

    expected: float

    def inspect(self, value: Any, case: Case) -> Grade:
        below = _number(value) < self.expected
        return Grade.of(below, f"{value} is {'' if below else 'not '}below {self.expected:.10g}")
