"""Around a run: its progress, and then its reports, comparison and baseline."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from evalake.cli.output import FAILED, PASSED, UNDECIDED, say, warn
from evalake.cli.progress import showing_progress
from evalake.errors import EvalakeError, InputError, Stopped

if TYPE_CHECKING:
    from evalake.api.baselines import SavedBaseline
    from evalake.api.results import RunResult
    from evalake.api.runs import PreparedRun
    from evalake.api.terms import Terms
    from evalake.runner.plan import Plan
    from evalake.runner.progress import OnProgress
    from evalake.storage.names import Selection

_EXIT_CODES = {"passed": PASSED, "failed": FAILED, "undecided": UNDECIDED}


@contextmanager
def running(plan: Plan) -> Iterator[OnProgress]:
    """Show warnings and progress while a plan runs, and how to go on after Ctrl-C."""
    from evalake.api.results import resume_command

    warn(plan.evaluation.grading.warnings, err=True)
    try:
        with showing_progress() as on_progress:
            yield on_progress
    except KeyboardInterrupt:
        command = resume_command(plan.new_run())
        raise EvalakeError(
            f"Interrupted. Every answer so far is kept. Finish with: {command}"
        ) from None


@dataclass(frozen=True)
class Afterwards:
    """What is done with a finished run."""

    baseline: str | Selection | None
    save_baseline: str | None
    suffixes: Sequence[str]
    report_dir: Path
    as_json: bool

    def __post_init__(self) -> None:
        if self.save_baseline is not None:
            from evalake.api.baselines import check_baseline_name

            check_baseline_name(self.save_baseline)

    def checked(self, prepared: PreparedRun) -> Afterwards:
        """Refuse before any call, and pin the baseline before `last` comes to mean this run."""
        run = prepared.plan.new_run()
        if self.save_baseline and not run.full_suite:
            raise InputError("A baseline needs the full suite: drop --limit, --tag and --case.")
        if (self.save_baseline or "").casefold() == "production" and len(run.variants) > 1:
            from evalake.gate.sides import default_variant

            run.summary(default_variant(prepared.plan.evaluation))
        if not isinstance(self.baseline, str):
            return self
        found = prepared.store.resolve(self.baseline, near=run)
        saved = found.baseline
        if saved and "/" not in self.baseline and saved.evaluation != run.evaluation:
            raise InputError(
                f'{run.evaluation} has no baseline "{saved.name}". Save one with --save-baseline,'
                f" or name that of {saved.evaluation} in full: {saved.full_name}"
            )
        return replace(self, baseline=found)

    def finish(self, result: RunResult, terms: Terms) -> tuple[dict[str, Any], int]:
        """Show and export the run. Returns its JSON and its exit code.

        The cap on cost covers the run and the topping up of its baseline together.
        """
        from evalake.cli.views.runs import show_run

        document, code = result.to_json(), _EXIT_CODES[result.outcome]
        if not self.as_json:
            show_run(result)
        if result.status != "finished":
            if self.save_baseline:
                say("No baseline was saved: give --save-baseline again when you finish.", err=True)
            return document, code
        for suffix in self.suffixes:
            from evalake.api.exports import export_run

            path = self.report_dir / f"{result.run_id}.{suffix}"
            export_run(result.run_id, path)
            document.setdefault("reports", []).append(str(path))
            say(f"Wrote {path}", err=self.as_json)
        if self.baseline:
            from evalake.api.comparisons import compare
            from evalake.cli.views.comparisons import show_comparison

            comparison = compare(result.run_id, baseline=self.baseline)
            document["comparison"], code = comparison.to_json(), comparison.exit_code
            if not self.as_json:
                say()
                show_comparison(comparison)
        if self.save_baseline:
            saved = self._save(self.save_baseline, result, terms)
            document["top_up"] = {"calls": saved.calls, "cost_usd": saved.cost_usd}
        return document, code

    def _save(self, name: str, result: RunResult, terms: Terms) -> SavedBaseline:
        from evalake.api.baselines import save_baseline
        from evalake.api.results import resume_command

        try:
            with showing_progress() as on_progress:
                saved = save_baseline(
                    name,
                    result.run_id,
                    spent_usd=result.run.cost_usd,
                    on_progress=on_progress,
                    **asdict(terms),
                )
        except Stopped as stop:
            command = f"{resume_command(result.run)} --save-baseline {quote(name)}"
            raise Stopped(f"{stop} Finish it with: {command}") from None
        topped = f" Topping it up took {saved.calls:,} more calls." if saved.calls else ""
        say(f'Saved as the baseline "{name}".{topped}', err=self.as_json)
        warn(saved.warnings, err=True)
        return saved
