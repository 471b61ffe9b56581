"""Matching expected tool calls with real ones, one to one."""

from collections.abc import Sequence
from typing import Literal

from evalake.graders.differences import difference
from evalake.parsing.text import show
from evalake.records import ToolCall

Mode = Literal["subset", "ordered", "unordered", "exact"]


def find_mismatch(
    wanted: Sequence[ToolCall], made: Sequence[ToolCall], mode: Mode, *, so_far: bool = False
) -> str | None:
    """The first thing wrong, naming the call and the argument, or None.

    With `so_far`, more calls may follow, so only a call that should not be there is wrong.
    """
    extras = mode in ("subset", "ordered")
    fits = [[j for j, call in enumerate(made) if _fits(want, call, extras)] for want in wanted]
    if mode == "exact":
        owners = {i: i for i in range(len(wanted)) if i in fits[i]}
    else:
        owners = _in_order(fits) if mode == "ordered" else _in_any_order(fits)
    spare = [j for j in range(len(made)) if j not in owners]
    unmet = sorted(set(range(len(wanted))) - set(owners.values()))
    if unmet and not so_far:
        return _explain(wanted, unmet[0], [made[j] for j in spare], made, extras)
    if spare and not extras:
        return f"did not expect the call to {made[spare[0]].name} {show(made[spare[0]].arguments)}"
    return None


def _differs(want: ToolCall, call: ToolCall, extras: bool) -> str | None:
    arguments = {} if call.arguments is None else call.arguments
    if not want.arguments:
        return None
    if not isinstance(arguments, dict) and isinstance(want.arguments, dict):
        return f"its arguments are not a JSON object: {show(arguments)}"
    found = difference(want.arguments, arguments, extra_keys=extras)
    return found and f"argument {found}"


def _fits(want: ToolCall, call: ToolCall, extras: bool) -> bool:
    return want.name == call.name and _differs(want, call, extras) is None


def _in_order(fits: list[list[int]]) -> dict[int, int]:
    """Which expected call each real call serves."""
    owners, last = {}, -1
    for i, candidates in enumerate(fits):
        if later := [j for j in candidates if j > last]:
            last = later[0]
            owners[last] = i
    return owners


def _in_any_order(fits: list[list[int]]) -> dict[int, int]:
    """A maximum matching: a loose expectation must not use up the call that a precise one needs."""
    owners: dict[int, int] = {}

    def place(i: int, tried: set[int]) -> bool:
        for j in sorted(fits[i], key=owners.__contains__):
            if j not in tried:
                tried.add(j)
                if j not in owners or place(owners[j], tried):
                    owners[j] = i
                    return True
        return False

    for i in range(len(fits)):
        place(i, set())
    return owners


def _explain(
    wanted: Sequence[ToolCall],
    index: int,
    spare: list[ToolCall],
    made: Sequence[ToolCall],
    extras: bool,
) -> str:
    want = wanted[index]
    which = f"expected call {index + 1}, {want.name}" if len(wanted) > 1 else want.name
    namesakes = [call for call in spare if call.name == want.name]
    if not namesakes:
        if any(call.name == want.name for call in made):
            return f"{which}: called fewer times than expected"
        called = ", ".join(dict.fromkeys(call.name for call in made))
        return f"{which}: not called" + (f"; called {called}" if called else "")
    if any(_fits(want, call, extras) for call in namesakes):
        return f"{which}: called out of order"
    nearest = max(namesakes, key=lambda call: _shared_arguments(want, call))
    return f"{which}: {_differs(want, nearest, extras)}"


def _shared_arguments(want: ToolCall, call: ToolCall) -> int:
    if not isinstance(want.arguments, dict) or not isinstance(call.arguments, dict):
        return -1
    return sum(call.arguments.get(key) == value for key, value in want.arguments.items())
