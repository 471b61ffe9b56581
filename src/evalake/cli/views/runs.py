"""Runs, estimates and cases as they look in a terminal."""

import shlex
from typing import TYPE_CHECKING

from evalake.api.results import CaseDetail, RunResult, resume_command
from evalake.cli.output import Cell, brief, say, style_of, styled, table, warn
from evalake.parsing.text import as_text
from evalake.records import GradedTrial, Run, ToolCall, VariantSummary
from evalake.reports import text
from evalake.reports.transcripts import in_order

if TYPE_CHECKING:
    from evalake.runner.estimate import RunEstimate

_LONGEST_TEXT = 4_000


def show_run(result: RunResult) -> None:
    run = result.run
    where = (
        f" in {run.environment}{' (PRODUCTION)' * run.production_environment}"
        if run.environment
        else ""
    )
    say(
        f"{run.evaluation}{where}: {run.run_id}",
        "bold red" if run.production_environment else "bold",
    )
    if run.status != "finished":
        say(f"Stopped: {run.stop_reason}", "yellow")
        say(f"Everything that was paid for is kept ({_paid(run)}).")
        say(f"Finish it with: {resume_command(run)}")
        return
    size = f"{text.plural(run.cases, 'case')} x {text.plural(len(run.variants), 'variant')}"
    say(f"{size} in {text.duration(run.duration_ms)}, {_paid(run)}\n")
    _variant_table(run.variants)
    problems = result.problems() if any(v.failed or v.errored for v in run.variants) else None
    if problems is not None:
        say()
        rows = [
            (
                case_id,
                variant,
                styled(label),
                brief(f"{grader}: {reason}" if grader else reason, 160),
            )
            for case_id, variant, label, grader, reason in problems.iter_rows()
        ]
        table(["case", "variant", "label", "why"], rows)
        if more := sum(v.failed + v.errored for v in run.variants) - len(rows):
            say(f"... and {more:,} more: evalake matrix {run.run_id} --filter failed")
        say(f"\nSee one: evalake show {run.run_id} {shlex.quote(problems['case_id'][0])}")
    if any(v.errored for v in run.variants) and run.kind == "run":
        say(f"Once their cause is gone, try the errored ones again: {resume_command(run)}")
    if not any(v.passed or v.failed or v.errored for v in run.variants):
        say("\nNothing was evaluated: name a grader, or give the cases an `expected`.", "yellow")
    warn(run.warnings)


def show_estimate(estimate: RunEstimate) -> None:
    say(
        f"{estimate.evaluation}: a dry run of {text.plural(estimate.cases, 'case')}\n",
        "bold",
    )
    rows = [
        (v.variant, f"{v.trials:,}", f"{v.calls:,}", f"{v.judge_calls:,}", text.cost(v.cost_usd))
        for v in estimate.variants
    ]
    headers = ["variant", "trials", "calls", "judge calls", "estimated cost"]
    table(headers, rows, right=headers[1:])
    cost = (
        "at an unknown cost"
        if estimate.cost_usd is None
        else f"for about {text.cost(estimate.cost_usd)}"
    )
    say(f"\n{text.plural(estimate.calls, 'call')}, {cost}.")
    warn(estimate.warnings)


def show_case(detail: CaseDetail) -> None:
    case = detail.case
    say(f"{case.id}{f': {case.title}' if case.title else ''}  ({detail.run_id})", "bold")
    for name, value in case.fields.items():
        if name not in ("id", "title", "messages", "trace") and value not in ("", None, []):
            _labelled(name, as_text(value))
    for each in detail.results:
        result = each.result
        flaky = ", flaky" if result.flaky else ""
        say(
            f"\n{result.variant}: {result.label}, score {text.score(result.score)}{flaky}",
            f"bold {style_of(result.label)}",
        )
        for graded in each.trials:
            if len(each.trials) > 1:
                say(f"  trial {graded.trial.trial}: {graded.label}", style_of(graded.label))
            _show_trial(graded)


def _show_trial(graded: GradedTrial) -> None:
    transcript = graded.trial.transcript
    for step in in_order(transcript):
        if isinstance(step, ToolCall):
            outcome = brief(f"error: {step.error}" if step.error else as_text(step.result), 160)
            _labelled("tool call", f"{step.name}({as_text(step.arguments)}) -> {outcome}")
        elif step.role in ("user", "assistant") and step.content:
            _labelled("simulated customer" if step.simulated else step.role, step.content)
    if transcript.error:
        _labelled("error", transcript.error, "magenta")
    for note in transcript.notes:
        _labelled("note", note, "yellow")
    for grade in graded.grades:
        judged = f" (AI judge, {text.score(grade.score)})" if grade.source == "judge" else ""
        _labelled(grade.status, f"{grade.grader}{judged}: {grade.reason}", style_of(grade.status))


def _variant_table(variants: list[VariantSummary]) -> None:
    most = max((max(v.pass_at_k, default=1) for v in variants), default=1)
    columns: dict[str, list[Cell]] = {
        "variant": [v.variant for v in variants],
        "passed": [f"{v.passed:,}" for v in variants],
        "failed": [(f"{v.failed:,}", "red" if v.failed else "") for v in variants],
        "errored": [(f"{v.errored:,}", "magenta" if v.errored else "") for v in variants],
        "scored": [f"{v.passed + v.failed:,} of {v.cases:,}" for v in variants],
        "pass rate": [text.rate(v.pass_rate) for v in variants],
        "score": [text.score(v.mean_score) for v in variants],
    }
    if most > 1:
        columns["flaky"] = [f"{v.flaky:,}" for v in variants]
        columns[f"pass@{most}"] = [text.rate(v.pass_at_k.get(most)) for v in variants]
        columns[f"pass^{most}"] = [text.rate(v.pass_hat_k.get(most)) for v in variants]
    if any(v.latency_p50_ms is not None for v in variants):
        columns["p50"] = [text.duration(v.latency_p50_ms) for v in variants]
    if any(v.cost_usd is not None for v in variants):
        columns["cost"] = [text.cost(v.cost_usd) for v in variants]
    table(list(columns), zip(*columns.values(), strict=True), right=list(columns)[1:])


def _paid(run: Run) -> str:
    if not run.calls:
        return "no paid calls"
    calls = text.plural(run.calls, "call")
    if run.cost_usd is None:
        return f"{calls} of unknown cost"
    unpriced = f" and {run.unpriced_calls:,} of unknown cost" if run.unpriced_calls else ""
    return f"{calls}, {text.cost(run.cost_usd)}{unpriced}"


def _labelled(label: str, value: str, style: str | None = None) -> None:
    say(f"  {label}: " + text.cut(value, _LONGEST_TEXT).replace("\n", "\n    "), style)
