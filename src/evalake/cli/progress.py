"""Progress on standard error: a bar in a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

from evalake.cli.output import console, say
from evalake.reports import text

if TYPE_CHECKING:
    from evalake.runner.progress import OnProgress, Progress

LOG_EVERY_S = 10.0
_DOING = {"trials": "Answering", "grades": "Grading", "diagnosis": "Diagnosing"}


@contextmanager
def showing_progress() -> Iterator[OnProgress]:
    """What users' own code prints meanwhile goes to standard error too, and not into the JSON."""
    with _progress() as on_progress, redirect_stdout(sys.stderr):
        yield on_progress


@contextmanager
def _progress() -> Iterator[OnProgress]:
    if not sys.stderr.isatty():
        yield _Log()
        return
    from rich.progress import BarColumn, Progress as Bar, TextColumn

    columns = TextColumn("{task.description}"), BarColumn(24), TextColumn("{task.fields[figures]}")
    with Bar(*columns, console=console(err=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None, figures="")

        def show(progress: Progress) -> None:
            bar.update(
                task,
                description=_DOING.get(progress.stage, progress.stage.capitalize()),
                completed=progress.done,
                total=progress.total,
                figures=_figures(progress),
            )

        yield show


class _Log:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        if time.monotonic() - self._last >= LOG_EVERY_S:
            self._last = time.monotonic()
            say(
                f"{_DOING.get(progress.stage, progress.stage.capitalize())} {_figures(progress)}",
                err=True,
            )


def _figures(progress: Progress) -> str:
    parts = [
        f"{progress.done:,}/{progress.total:,}",
        f"{progress.per_second:,.1f}/s",
        text.plural(progress.errors, "error"),
    ]
    if progress.cost_usd:
        parts.append(text.cost(progress.cost_usd))
    if progress.seconds_left is not None:
        parts.append(f"{text.duration(max(progress.seconds_left, 1) * 1000)} left")
    return "  ".join(parts)
