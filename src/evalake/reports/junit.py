"""JUnit XML, as CI systems read it."""

from collections.abc import Iterable, Mapping
from html import escape
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile
from typing import IO, Literal, NamedTuple

from evalake.reports.text import cut, xml_text

Outcome = Literal["passed", "failure", "error", "skipped"]

# GitLab ignores a file over 30 MB, so long texts are left out once this much is written.
_TEXT_BUDGET = 15_000_000


class JUnitCase(NamedTuple):
    name: str
    """Unique in the whole file: GitLab keeps only the first of two tests with one name."""
    outcome: Outcome = "passed"
    message: str = ""
    text: str = ""
    """The body of the failure, error or skip; for a pass, its standard output."""
    seconds: float = 0.0


class JUnitSuite(NamedTuple):
    name: str
    """Also the `classname` of its cases."""
    cases: Iterable[JUnitCase]
    properties: Mapping[str, str] = {}


def write_junit(file: IO[str], name: str, suites: Iterable[JUnitSuite]) -> None:
    """Stream the suites. Counts come before their cases, so the cases wait in a spool."""
    total, budget = _Counts(), _TEXT_BUDGET
    with _spool() as all_suites:
        for suite in suites:
            counts = _Counts()
            with _spool() as cases:
                for case in suite.cases:
                    text = escape(xml_text(cut(case.text, 4000)), quote=False) if budget > 0 else ""
                    budget -= len(text.encode())
                    cases.write(_case(suite.name, case, text))
                    counts.add(case)
                    total.add(case)
                all_suites.write(f"<testsuite name={_quoted(suite.name)} {counts}>\n")
                all_suites.write(_properties(suite.properties))
                cases.seek(0)
                copyfileobj(cases, all_suites)
            all_suites.write("</testsuite>\n")
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(f"<testsuites name={_quoted(name)} {total}>\n")
        all_suites.seek(0)
        copyfileobj(all_suites, file)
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
    return SpooledTemporaryFile(1 << 22, "w+", encoding="utf-8", newline="")


def _case(suite: str, case: JUnitCase, text: str) -> str:
    start = (
        f'<testcase classname={_quoted(suite)} name={_quoted(case.name)} time="{case.seconds:.3f}"'
    )
    if case.outcome != "passed":
        message = _quoted(cut(case.message, 200))
        return f"{start}><{case.outcome} message={message}>{text}</{case.outcome}></testcase>\n"
    return f"{start}><system-out>{text}</system-out></testcase>\n" if text else f"{start}/>\n"


def _properties(properties: Mapping[str, str]) -> str:
    lines = [f"<property name={_quoted(k)} value={_quoted(v)}/>\n" for k, v in properties.items()]
    return f"<properties>\n{''.join(lines)}</properties>\n" if lines else ""


def _quoted(text: str) -> str:
    return '"' + escape(xml_text(text)).replace("\n", "&#10;") + '"'
