"""What a run is to do."""

import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from evalake.evaluations.evaluation import Evaluation, dataset_hash
from evalake.graders.grading import Grading
from evalake.records import Case, Run, RunKind, Snapshot, Trial, VariantSummary, new_id, now
from evalake.targets.variant import Variant

_LARGE_RUN = 2_000


@dataclass(frozen=True, kw_only=True)
class Plan:
    """These variants answer these cases. Pass them through `Evaluation.check` first."""

    evaluation: Evaluation
    variants: Sequence[Variant]
    cases: Sequence[Case]
    trials: int = 1
    kind: RunKind = "run"
    parent_run_id: str | None = None
    selection: dict[str, Any] = field(default_factory=dict)
    grading: Grading | None = None
    """In place of the evaluation's."""
    reused: Iterable[Trial] = ()
    """Stored trials to copy in free of charge, under this run's variant names and trial numbers."""
    trial_counts: Callable[[Variant, Case], int] | None = None
    """In place of `trials`. With 0 and nothing reused, the case has no result on that variant."""
    retry_errored: bool = False
    """Give each errored trial one more go."""

    @property
    def wants_quick_loop(self) -> bool:
        """It saves a tenth of each call's CPU, which only a large run notices."""
        large = len(self.cases) * len(self.variants) * self.trials >= _LARGE_RUN
        return large and all(variant.spec.target != "python" for variant in self.variants)

    def trial_count(self, variant: Variant, case: Case) -> int:
        if self.trial_counts:
            return self.trial_counts(variant, case)
        return variant.trial_count(case, self.trials)

    def matches(self, trial: Trial) -> bool:
        """Whether the same variant would be asked the same today."""
        variant, case = self._variants.get(trial.variant), self._cases.get(trial.case_id)
        if variant is None or case is None or trial.variant_hash != variant.hash:
            return False
        return trial.request_hash == variant.request_hash(case)

    @cached_property
    def _variants(self) -> dict[str, Variant]:
        return {variant.name: variant for variant in self.variants}

    @cached_property
    def _cases(self) -> dict[str, Case]:
        return {case.id: case for case in self.cases}

    def new_run(self, run_id: str | None = None) -> Run:
        run = new_run(
            self.evaluation,
            self.kind,
            self.cases,
            [variant.snapshot for variant in self.variants],
            self.grading or self.evaluation.grading,
        )
        run.run_id = run_id or run.run_id
        run.full_suite &= not self.selection.get("partial")
        run.trials, run.parent_run_id, run.selection = (
            self.trials,
            self.parent_run_id,
            self.selection,
        )
        return run


def new_run(
    evaluation: Evaluation,
    kind: RunKind,
    cases: Sequence[Case],
    snapshots: Sequence[Snapshot],
    grading: Grading,
) -> Run:
    return Run(
        run_id=new_id("run"),
        evaluation=evaluation.name,
        kind=kind,
        started_at=now(),
        path=evaluation.source.name,
        environment=evaluation.environment.name,
        production_environment=evaluation.environment.production,
        variables=evaluation.environment.recorded_variables,
        commit=git_commit(evaluation.path.parent),
        full_suite=len(cases) == len(evaluation.cases),
        dataset_hash=dataset_hash(cases),
        graders_hash=grading.hash,
        cases=len(cases),
        warnings=list(grading.warnings),
        variants=[
            VariantSummary(variant=s.variant, variant_hash=s.variant_hash) for s in snapshots
        ],
    )


def git_commit(folder: Path) -> str | None:
    try:
        asked = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True
        )
    except OSError:
        return None
    return asked.stdout.strip() if asked.returncode == 0 else None
