"""An evaluation's jobs."""

from typing import Any, NamedTuple

import dagster as dg

from evalake.assets.evaluation import EvaluationAssets

_TO_MATRIX = ("dataset", "trials", "grades", "matrix")


def logging_from(level: str) -> dict[str, Any]:
    """For the terminal. The UI shows every event all the same."""
    return {"loggers": {"console": {"config": {"log_level": level}}}}


class Jobs(NamedTuple):
    # Dagster does not export the type of a job whose assets are not resolved yet.
    run: Any
    night: Any
    regrade: Any

    @classmethod
    def of(cls, assets: EvaluationAssets) -> Jobs:
        def job(name: str, selection: dg.AssetSelection, description: str) -> Any:
            # The stages follow one another, so a process for each would only add start-up time.
            return dg.define_asset_job(
                f"{assets.prefix}_{name}",
                selection,
                description=description,
                config=logging_from("WARNING"),
                executor_def=dg.in_process_executor,
            )

        return cls(
            job("run", assets.select(*_TO_MATRIX).without_checks(), "Every variant, once."),
            job("night", assets.select(*_TO_MATRIX, "baseline"), "Production, gated."),
            job(
                "regrade",
                assets.select("grades", "matrix").without_checks(),
                "Today's graders on a run's stored answers.",
            ),
        )
