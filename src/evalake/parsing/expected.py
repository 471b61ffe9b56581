"""A case's `expected` object: what its reply, tool calls, costs and trace should be."""

from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from evalake.parsing.settings import Amount, Share, build
from evalake.parsing.text import fold
from evalake.records import Case

Repeats = Annotated[int, Meta(ge=1)]
Texts = list[str] | str
"""One text stands for a list of one, and becomes it."""

_TEXT_LISTS = (
    "context",
    "required_tools",
    "forbidden_tools",
    "tool_sequence",
    "contains",
    "not_contains",
)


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
    context: Texts | None = None
    required_tools: Texts | None = None
    forbidden_tools: Texts | None = None
    tool_sequence: Texts | None = None
    contains: Texts | None = None
    not_contains: Texts | None = None
    tool_arguments: list[ExpectedArguments] | None = None
    require_tool_output_reference: bool | None = None
    max_tool_calls: Annotated[int, Meta(ge=0)] | None = None
    max_latency_ms: Amount | None = None
    max_cost_usd: Amount | None = None
    trace: TraceExpected | None = None

    def __post_init__(self) -> None:
        for name in _TEXT_LISTS:
            if type(text := getattr(self, name)) is str:
                force_setattr(self, name, [text])
        if self.ground_truth is not None and not self.ground_truth.strip():
            raise _empty("ground_truth")
        if self.contains and "" in self.contains:
            raise _empty("contains")
        if self.not_contains and "" in self.not_contains:
            raise _empty("not_contains")


NOTHING = Expected()
_KEYS = frozenset(Expected.__struct_fields__)
FOLDED_KEYS = frozenset(map(fold, _KEYS))


def read_expected(raw: Any) -> Expected:
    """Check an `expected` object. The paths of its SettingErrors start at `expected`."""
    try:
        return msgspec.convert(raw, Expected)
    except msgspec.ValidationError:
        # Slower, but reads what people type, and names the nearest key.
        return build(Expected, raw, ("expected",))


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
    return bool(get_close_matches(fold(str(key)), FOLDED_KEYS, n=1, cutoff=0.75))


def _empty(key: str) -> ValueError:
    return ValueError(f'"{key}" has an empty text, which is in every reply. Fill it or remove it.')
