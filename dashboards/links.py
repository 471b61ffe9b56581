"""The address holds the whole view, so tabs, Back and shared links work."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn
from urllib.parse import urlencode

import streamlit as st

from evalake.records.change_tests import ChangeTest

HOME = "overview"


class Paging(NamedTuple):
    name: str
    """The parameter that holds `page`, which counts from 1."""
    page: int
    pages: int
    size: int
    total: int

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.size

    @property
    def rows(self) -> slice:
        return slice(self.offset, self.offset + self.size)


def href(page: str, **params: object) -> str:
    """A link to a page. A list repeats its parameter, and None leaves one out."""
    query = urlencode(_given(params), doseq=True)
    return f"/{'' if page == HOME else page}{'?' * bool(query)}{query}"


def here(**changes: object) -> str:
    """A link to this view with some parameters changed."""
    return "?" + urlencode(_given(_current() | changes), doseq=True)


def tested_case(test: ChangeTest, case_id: str) -> str:
    """A link to a case of a change test: the candidate beside production."""
    return href("case", **tested_case_params(test, case_id))


def tested_case_params(test: ChangeTest, case_id: str) -> dict[str, object]:
    return {
        "run": test.run_id,
        "variant": test.candidate.variant,
        "case": case_id,
        "baseline": test.production and f"{test.run_id}:{test.production.variant}",
        "test": test.test_id,
    }


def go(page: str, **params: object) -> NoReturn:
    """Open a page now. Not for use in a widget's callback."""
    st.switch_page(st.session_state["pages"][page], query_params=_given(params))


def remember(pages: Mapping[str, Any]) -> None:
    """Called before each page is drawn."""
    st.session_state.update(pages=pages, pinned={})


def pin(**params: object) -> None:
    """Put what this view chose by default, such as the newest run, in the links made from it."""
    st.session_state["pinned"] = params


def param(name: str) -> str | None:
    return st.query_params.get(name) or None


def number(name: str, default: float, low: float, high: float) -> float:
    """A parameter that holds a number. Anything else, or one out of range, gives the default."""
    try:
        value = float(param(name) or "")
    except ValueError:
        return default
    return value if low <= value <= high else default


def paging(name: str, total: int, size: int) -> Paging:
    pages = max(-(-total // size), 1)
    return Paging(name, int(number(name, 1, 1, pages)), pages, size, total)


def update(**changes: object) -> None:
    """Change this view's parameters, as one step of the browser's history."""
    st.query_params.from_dict(_given(_current() | changes))


def bound(name: str, value: object, *, resets: Sequence[str] = ()) -> dict[str, Any]:
    """Keywords that make a widget show `value`, and write what is entered to the address."""
    key = f"param-{name}"
    st.session_state[key] = value

    def changed() -> None:
        update(**dict.fromkeys(resets), **{name: st.session_state[key]})

    return {"key": key, "on_change": changed}


def choose(
    label: str,
    name: str,
    options: Sequence[str],
    *,
    default: str | None = None,
    describe: Callable[[str], str] = str,
    resets: Sequence[str] = (),
    **options_of_widget: Any,
) -> str | None:
    """A drop-down list held in the parameter `name`. Without a default, it can be cleared."""
    value = param(name) if param(name) in options else default
    st.selectbox(
        label,
        options,
        index=None if default is None else 0,
        format_func=describe,
        **bound(name, value, resets=resets),
        **options_of_widget,
    )
    return value


def _current() -> dict[str, object]:
    given: dict[str, object] = {name: st.query_params.get_all(name) for name in st.query_params}
    return {**st.session_state.get("pinned", {}), **given}


def _given(params: Mapping[str, object]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value not in (None, "", [])}
