"""JUnit XML, as CI systems read it."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from html import escape
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile
from typing import IO, Literal, NamedTuple

from evalake.reports.text import cut, xml_text

Outcome = Literal["passed", "failure", "error", "skipped"]

# GitLab ignores a file over 30 MB, so long texts are left out once this much is written.
_TEXT_BUDGET = 15_000_000


class JUnitCase(NamedTuple):
    suite: str
    """Also its `classname`."""
    name: str
    """Unique in the whole file: GitLab keeps only the first of two tests with one name."""
    outcome: Outcome = "passed"
    message: str = ""
    text: str = ""
    """The body of the failure, error or skip; for a pass, its standard output."""
    seconds: float = 0.0


def write_junit(
    file: IO[str], name: str, suites: Mapping[str, Mapping[str, str]], cases: Iterable[JUnitCase]
) -> None:
    """`suites` gives each one's properties. Counts come first, so the cases wait in spools."""
    total, budget = _Counts(), _TEXT_BUDGET
    counts = {suite: _Counts() for suite in suites}
    with ExitStack() as stack:
        spools = {suite: stack.enter_context(_spool()) for suite in suites}
        for case in cases:
            text = escape(xml_text(cut(case.text, 4000)), quote=False) if budget > 0 else ""
            budget -= len(text.encode())
            spools[case.suite].write(_case(case, text))
            counts[case.suite].add(case)
            total.add(case)
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(f"<testsuites name={_quoted(name)} {total}>\n")
        for suite, spool in spools.items():
            file.write(f"<testsuite name={_quoted(suite)} {counts[suite]}>\n")
            file.write(_properties(suites[suite]))
            spool.seek(0)
            copyfileobj(spool, file)
            file.write("</testsuite>\n")
    file.write("</testsuites>\n")


class _Counts:
    def __init__(self) -> None:
        self.outcomes = dict.fromkeys(("passed", "failure", "error", "skipped"), 0)
        self.seconds = 0.0

    def add(self, case: JUnitCase) -> None:
        self.outcomes[case.outcome] += 1
        self.seconds += case.seconds

    def __str__(self) -> str:
        passed, failures, errors, skipped = self.outcomes.values()
        return (
            f'tests="{passed + failures + errors + skipped}" failures="{failures}" '
            f'errors="{errors}" skipped="{skipped}" time="{self.seconds:.3f}"'
        )


def _spool() -> IO[str]:
    return SpooledTemporaryFile(1 << 20, "w+", encoding="utf-8", newline="")


def _case(case: JUnitCase, text: str) -> str:
    names = f"classname={_quoted(case.suite)} name={_quoted(case.name)}"
    start = f'<testcase {names} time="{case.seconds:.3f}"'
    if case.outcome != "passed":
        message = _quoted(cut(case.message, 200))
        return f"{start}><{case.outcome} message={message}>{text}</{case.outcome}></testcase>\n"
    return f"{start}><system-out>{text}</system-out></testcase>\n" if text else f"{start}/>\n"


def _properties(properties: Mapping[str, str]) -> str:
    lines = [f"<property name={_quoted(k)} value={_quoted(v)}/>\n" for k, v in properties.items()]
    return f"<properties>\n{''.join(lines)}</properties>\n" if lines else ""


def _quoted(text: str) -> str:
    return '"' + escape(xml_text(text)).replace("\n", "&#10;") + '"'
