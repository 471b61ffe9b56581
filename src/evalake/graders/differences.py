"""Comparing JSON values."""

from typing import Any

from evalake.parsing.text import plural, show


def difference(expected: Any, actual: Any, *, extra_keys: bool = False, at: str = "") -> str | None:
    """Where two JSON values first differ, in words, or None when they are equal.

    `1` equals `1.0`, but not `"1"` or `true`. With `extra_keys` an object may hold more than is
    expected, except inside a list.
    """
    if isinstance(expected, dict) and isinstance(actual, dict):
        prefix = f"{at}." if at else ""
        for key, item in expected.items():
            if key not in actual:
                return f"{prefix}{key} is missing, expected {show(item)}"
            if type(item) is str and item == actual[key]:
                continue  # the usual case, which needs no path to be spelled
            if found := difference(item, actual[key], extra_keys=extra_keys, at=f"{prefix}{key}"):
                return found
        if not extra_keys and len(actual) > len(expected):
            return f"{prefix}{next(key for key in actual if key not in expected)} is not expected"
        return None
    if isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            return f"{at} has {plural(len(actual), 'item')}, expected {len(expected)}".lstrip()
        for i, item in enumerate(expected):
            if found := difference(item, actual[i], at=f"{at}[{i}]"):
                return found
        return None
    if expected == actual and isinstance(expected, bool) == isinstance(actual, bool):
        return None
    return f"{at} is {show(actual)}, expected {show(expected)}".lstrip()
