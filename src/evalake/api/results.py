"""One run's results, and one case's."""

import shlex
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import polars as pl
from msgspec import Struct

from evalake.api.common import WorkspaceLike, open_store
from evalake.errors import NotFoundError, suggest
from evalake.records import Case, GradedTrial, Result, Run, VariantSummary
from evalake.storage.files import collect
from evalake.storage.store import Store


@dataclass(frozen=True)
class RunResult:
    """A run. Its tables are read from the store when they are asked for."""

    run: Run
    store: Store = field(repr=False)

    @property
    def run_id(self) -> str:
        return self.run.run_id

    @property
    def status(self) -> str:
        return self.run.status

    @property
    def variants(self) -> list[VariantSummary]:
        return self.run.variants

    @property
    def outcome(self) -> Literal["passed", "failed", "undecided"]:
        """`undecided` when nothing failed, but it stopped, had errors or evaluated nothing."""
        if any(each.failed for each in self.variants):
            return "failed"
        complete = self.status == "finished" and all(
            v.passed and not v.errored for v in self.variants
        )
        return "passed" if complete else "undecided"

    @property
    def summary(self) -> pl.DataFrame:
        """One row per variant."""
        return self._read("summaries").drop("graders")

    @property
    def results(self) -> pl.DataFrame:
        """One row per case and variant."""
        return self._read("results")

    @property
    def trials(self) -> pl.DataFrame:
        self.run.require_transcripts()
        return self._read("trials")

    @property
    def grades(self) -> pl.DataFrame:
        return self._read("grades")

    def problems(self, limit: int = 10) -> pl.DataFrame:
        """The first failed and errored results, each with the grader, or call, at fault and why."""
        cell = ["case_id", "variant"]
        results = self.store.scan("results", self.run).filter(
            pl.col("label").is_in(["fail", "errored"])
        )
        first = results.select(*cell, "label").head(limit).collect()
        wanted = pl.col("case_id").is_in(first["case_id"].implode())
        calls = self.store.scan("trials", self.run).filter(wanted, pl.col("error").is_not_null())
        grades = self.store.scan("grades", self.run).filter(
            wanted, pl.col("status").is_in(["failed", "errored"])
        )
        causes = pl.concat(
            [
                calls.select(
                    *cell, label=pl.lit("errored"), grader=pl.lit(None, pl.String), reason="error"
                ),
                grades.select(
                    *cell,
                    pl.col("status").replace("failed", "fail").alias("label"),
                    "grader",
                    "reason",
                ),
            ]
        ).unique([*cell, "label"], keep="first")
        return first.join(causes.collect(), on=[*cell, "label"], how="left", maintain_order="left")

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.to_builtins(self.run, str_keys=True)
        del document["parts"]
        return document | {"outcome": self.outcome}

    def _read(self, table: str) -> pl.DataFrame:
        return collect(self.store.scan(table, self.run), self.store.folder(self.run_id))


class ResultDetail(Struct):
    """One case on one variant, with every trial and grade."""

    result: Result
    trials: list[GradedTrial]


class CaseDetail(Struct):
    run_id: str
    case: Case
    results: list[ResultDetail]


def get_run(run: str = "last", *, workspace: WorkspaceLike = None) -> RunResult:
    """The finished run that an id, `last`, an evaluation or a baseline names."""
    store = open_store(workspace)
    return RunResult(store.resolve(run).run, store)


def get_result(run: str, case_id: str, *, workspace: WorkspaceLike = None) -> CaseDetail:
    """One case of a run, on every variant or on the one that `RUN:VARIANT` picks."""
    store = open_store(workspace)
    selection = store.resolve(run)
    found, variant = selection.run, selection.variant
    cases = store.cases(found, [case_id])
    if not cases:
        known = store.scan("cases", found).select("case_id").collect()["case_id"]
        raise NotFoundError(
            f'Run {found.run_id} has no case "{case_id}". {suggest(case_id, known)}'
        )
    graded = [each for page in store.graded(found, variant, [case_id]) for each in page]
    details = [
        ResultDetail(result, [each for each in graded if each.trial.variant == result.variant])
        for result in store.results(found, variant, [case_id])
    ]
    return CaseDetail(found.run_id, cases[0], details)


def resume_command(run: Run) -> str:
    if run.kind == "regrade":
        return f"evalake regrade {run.parent_run_id}"
    environment = ["-e", run.environment] if run.environment else []
    command = ["pipeline", "run", "--night"] if run.kind == "night" else ["run"]
    return shlex.join(["evalake", *command, run.path or run.evaluation, *environment, "--resume"])
