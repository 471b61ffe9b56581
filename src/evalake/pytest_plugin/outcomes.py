"""A run's results, worded for pytest's report."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from shlex import join
from typing import NamedTuple

from evalake.api.results import RunResult, resume_command
from evalake.parsing.text import as_text
from evalake.pytest_plugin.running import Cell
from evalake.records import PASSING, GradedTrial, Label
from evalake.reports.text import cut, xml_text

_SHOWN_TEXT = 1_000
_SHOWN_MESSAGES = 10
_GRADE_STATUS = {"fail": "failed", "errored": "errored", "not_evaluated": "skipped"}


class Outcome(NamedTuple):
    label: Label
    message: str = ""
    run_id: str | None = None
    score: float | None = None


def read_outcomes(result: RunResult, cells: Collection[Cell]) -> dict[Cell, Outcome]:
    run = result.run
    if run.status != "finished":
        message = (
            f"{run.stop_reason}\nThe answers so far are kept. Finish with: {resume_command(run)}"
        )
        return dict.fromkeys(cells, Outcome("errored", message, run.run_id))
    rows = result.results.select("variant", "case_id", "label", "score").iter_rows()
    outcomes = {
        Cell(v, case): Outcome(label, "", run.run_id, score) for v, case, label, score in rows
    }
    unpassed = {cell for cell, outcome in outcomes.items() if outcome.label not in PASSING}
    for page in result.store.graded(run, None, {c.case_id for c in unpassed}) if unpassed else ():
        trials = defaultdict(list)
        for each in page:
            trials[Cell(each.trial.variant, each.trial.case_id)].append(each)
        for cell in unpassed & trials.keys():
            message = "\n".join(_explained(outcomes[cell].label, trials[cell], run.run_id))
            outcomes[cell] = outcomes[cell]._replace(message=xml_text(message))
    if all(outcome.label == "not_evaluated" for outcome in outcomes.values()):
        # A session of nothing but skips would exit 0.
        return {
            cell: each._replace(label="errored", message=f"Nothing was evaluated: {each.message}")
            for cell, each in outcomes.items()
        }
    return outcomes


def _explained(label: Label, trials: list[GradedTrial], run_id: str) -> Iterator[str]:
    """The first line is the cause, since pytest's short summary shows only that."""
    shown = next((each for each in trials if each.label == label), trials[0])
    trial, transcript = shown.trial, shown.trial.transcript
    causes = [transcript.error] if transcript.error else []
    causes += [f"{g.grader}: {g.reason}" for g in shown.grades if g.status == _GRADE_STATUS[label]]
    yield from [cut(cause, _SHOWN_TEXT) for cause in causes] or ["no grader applies to this case"]
    if label == "not_evaluated":
        return
    yield ""
    if len(trials) > 1:
        passed = sum(each.label in PASSING for each in trials)
        yield f"Passed {passed} of {len(trials)} trials. This is trial {trial.trial}."
    said = [m for m in transcript.messages if m.role in ("user", "assistant") and m.content]
    for message in said[-_SHOWN_MESSAGES:]:
        yield _field(message.role, message.content)
    if transcript.output is not None and not any(m.content == transcript.output for m in said):
        yield _field("assistant", transcript.output)
    if calls := transcript.tool_calls:
        lines = (
            f"{c.name}({as_text(c.arguments or '')}){f' failed: {c.error}' if c.error else ''}"
            for c in calls
        )
        yield _field("tool calls", "\n".join(lines))
    yield "\nIn full: " + join(["evalake", "show", f"{run_id}:{trial.variant}", trial.case_id])


def _field(name: str, value: str) -> str:
    return f"{name + ':':<12}" + "\n            ".join(cut(value, _SHOWN_TEXT).splitlines())
