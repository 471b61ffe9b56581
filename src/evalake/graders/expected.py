"""A case's `expected` object: what its reply, tool calls, costs and trace should be."""

from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from evalake.errors import SettingError
from evalake.parsing.settings import build
from evalake.parsing.yaml import fold
from evalake.records import Case

Amount = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Repeats = Annotated[int, Meta(ge=1)]


class Strict(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """Refuses unknown keys: a mistyped expectation would otherwise never be graded."""


class ExpectedArguments(Strict, frozen=True):
    name: str
    arguments: dict[str, Any] = {}


class StateTransition(Strict, frozen=True):
    from_state: str
    to_state: str


class TraceExpected(Strict, frozen=True):
    max_repeated_tool_calls: Repeats | None = None
    allowed_state_transitions: list[StateTransition] | None = None
    relevant_retrieval_ids: list[str] | None = None
    min_retrieval_precision: Share | None = None
    min_retrieval_recall: Share | None = None
    max_step_cost_usd: Amount | None = None


class Expected(Strict, frozen=True):
    """An absent field is not graded. Zero and an empty list are present."""

    goal: str | None = None
    rubric: str | None = None
    ground_truth: str | None = None
    context: list[str] | None = None
    required_tools: list[str] | None = None
    forbidden_tools: list[str] | None = None
    tool_sequence: list[str] | None = None
    contains: list[str] | None = None
    not_contains: list[str] | None = None
    tool_arguments: list[ExpectedArguments] | None = None
    require_tool_output_reference: bool | None = None
    max_tool_calls: Annotated[int, Meta(ge=0)] | None = None
    max_latency_ms: Amount | None = None
    max_cost_usd: Amount | None = None
    trace: TraceExpected | None = None


NOTHING = Expected()
_KEYS = frozenset(Expected.__struct_fields__)
_TEXT_LISTS = frozenset(
    ("context", "required_tools", "forbidden_tools", "tool_sequence", "contains", "not_contains")
)


def read_expected(raw: Any) -> Expected:
    """Check an `expected` object. The paths of its SettingErrors start at `expected`."""
    if isinstance(raw, dict):
        raw = {
            key: [value] if isinstance(value, str) and key in _TEXT_LISTS else value
            for key, value in raw.items()
        }
    try:
        expected = msgspec.convert(raw, Expected)
    except msgspec.ValidationError:
        # Slower, but reads what people type, and names the nearest key.
        expected = build(Expected, raw, ("expected",))
    if expected.ground_truth is not None and not expected.ground_truth.strip():
        raise _empty("ground_truth")
    if expected.contains and "" in expected.contains:
        raise _empty("contains")
    if expected.not_contains and "" in expected.not_contains:
        raise _empty("not_contains")
    return expected


def expected_of(case: Case) -> Expected:
    """The case's expectations. It has none when `expected` is a text, or data of its own."""
    raw = case.fields.get("expected")
    return read_expected(raw) if is_expected(raw) else NOTHING


def is_expected(raw: Any) -> bool:
    """Whether a value is meant as expectations: some key is theirs, or every key nearly is."""
    if not isinstance(raw, dict) or not raw:
        return False
    return not _KEYS.isdisjoint(raw) or all(map(_is_near, raw))


@lru_cache(maxsize=1024)
def _is_near(key: str) -> bool:
    return bool(get_close_matches(fold(str(key)), list(map(fold, _KEYS)), n=1, cutoff=0.75))


def _empty(key: str) -> SettingError:
    return SettingError("an empty text is in every reply. Fill it or remove it.", ("expected", key))
