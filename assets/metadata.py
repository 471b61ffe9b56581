"""What Dagster's UI shows of each stage. It holds no answer and no secret."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import dagster as dg

from evalake.parsing.secrets import redact
from evalake.reports import text

if TYPE_CHECKING:
    from evalake.comparison.matrix import Matrix
    from evalake.evaluations.evaluation import Evaluation
    from evalake.records import Baseline, Run
    from evalake.records.change_tests import ChangeTest
    from evalake.records.nights import Night
    from evalake.storage.store import Store

Metadata = dict[str, Any]
PREVIEW_ROWS = 10


def of_dataset(evaluation: Evaluation) -> Metadata:
    tags = Counter(tag for case in evaluation.cases for tag in case.tags)
    return {
        "cases": len(evaluation.cases),
        "dagster/row_count": len(evaluation.cases),
        "tags": _table(("tag", "cases"), tags.most_common(PREVIEW_ROWS)),
    }


def of_trials(run: Run, store: Store) -> Metadata:
    trials = store.scan("trials", run).select("error", "reused_from").collect()
    return {
        "run_id": run.run_id,
        "dagster/row_count": trials.height,
        "errored": trials["error"].count(),
        "reused": trials["reused_from"].count(),
        "cost_usd": run.cost_usd,
    }


def of_grades(run: Run) -> Metadata:
    counts = {
        name: sum(getattr(each, name) for each in run.variants)
        for name in ("passed", "failed", "errored", "not_evaluated")
    }
    scored = counts["passed"] + counts["failed"]
    rows = [
        (v.variant, v.passed, v.failed, v.errored, text.rate(v.pass_rate), text.score(v.mean_score))
        for v in run.variants
    ]
    return {
        "run_id": run.run_id,
        **counts,
        "pass_rate": counts["passed"] / scored if scored else None,
        "calls": run.calls,
        "cost_usd": run.cost_usd,
        "variants": _table(("variant", "passed", "failed", "errored", "pass rate", "score"), rows),
    }


def of_matrix(run: Run, matrix: Matrix) -> Metadata:
    cells = matrix.cells.iter_rows(named=True)
    shown: Metadata = {"run_id": run.run_id, "dagster/row_count": run.cases}
    if matrix.baseline is None:
        rows = [(c["case_id"], c["variant"]) for c in cells if c["label"] == "fail"]
        failures = _table(("case", "variant"), rows[:PREVIEW_ROWS])
        return shown | {"failed_cases": matrix.counts["failed"], "failures": failures}
    regressed = [
        (c["case_id"], c["variant"], c["baseline_label"], c["label"], text.score_change(c["delta"]))
        for c in cells
        if c["change"] == "regressed"
    ]
    headers = ("case", "variant", "was", "is", "score")
    return shown | {
        "baseline_run_id": matrix.baseline,
        **{f"{name}_cases": matrix.counts[name] for name in ("failed", "regressed", "improved")},
        "regressions": _table(headers, regressed[:PREVIEW_ROWS]),
    }


def of_night(night: Night, tests: Sequence[ChangeTest]) -> Metadata:
    rows = [
        (each.case_id, test.baseline, each.status, each.stored, each.candidate)
        for test in tests
        for each in test.regressions[:PREVIEW_ROWS]
    ]
    return {
        "verdict": night.verdict,
        "nightly_test_id": night.nightly_test_id,
        "anchor_test_id": night.anchor_test_id,
        "regressed_cases": len(night.regressions),
        "regressions": _table(("case", "against", "status", "passed then", "passes now"), rows),
        **({"cost_usd": night.cost_usd} if night.cost_usd is not None else {}),
        **({"webhook_error": night.webhook_error} if night.webhook_error else {}),
    }


def of_baseline(baseline: Baseline) -> Metadata:
    return {"baseline": baseline.name, "run_id": baseline.run_id, "variant": baseline.variant}


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> dg.MetadataValue[str]:
    lines = [text.markdown_row(*(redact(str(cell)) for cell in row)) for row in rows]
    table = "\n".join(line.rstrip("\n") for line in (text.markdown_header(*headers), *lines))
    return dg.MetadataValue.md(table if lines else "None.")
