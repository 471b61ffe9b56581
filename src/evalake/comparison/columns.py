"""The variants of stored runs as columns, each matched to the baseline column it is judged by."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalake.errors import InputError
from evalake.records import Run, VariantSummary
from evalake.storage.names import Selection
from evalake.storage.store import Store

MAX_RUNS = 20


@dataclass(eq=False)
class Column:
    """One variant of one run."""

    name: str
    run: Run
    variant: str
    baseline: Column | None = None
    """None without a baseline, and for the baseline's own column."""
    is_baseline: bool = False

    @property
    def key(self) -> tuple[str, str]:
        return self.run.run_id, self.variant

    @property
    def summary(self) -> VariantSummary:
        return self.run.summary(self.variant)


def choose_columns(
    store: Store, selections: Sequence[Selection], baseline: Selection | None
) -> list[Column]:
    """A column per chosen variant, in order. One that is named twice appears once."""
    if not selections:
        raise InputError("Name at least one run, such as `last`.")
    if (count := len({each.run.run_id for each in selections})) > MAX_RUNS:
        raise InputError(f"A matrix holds up to {MAX_RUNS} runs. Got {count}.")
    chosen = {column.key: column for each in selections for column in _columns_of(each)}
    columns = list(chosen.values())
    _shorten_names(columns)
    if baseline is not None:
        options = [chosen.get(option.key, option) for option in _columns_of(baseline)]
        for column in columns:
            match = _match(store, column, options)
            column.is_baseline = match is column
            column.baseline = None if match is column else match
    return columns


def require_results(run: Run) -> None:
    if not run.variants:
        raise InputError(f"Run {run.run_id} is a {run.kind} run: it has trials, and no results.")


def with_baselines(columns: Sequence[Column]) -> list[Column]:
    return [*columns, *(column.baseline for column in columns if column.baseline)]


def runs_of(columns: Sequence[Column]) -> list[Run]:
    return list({column.run.run_id: column.run for column in columns}.values())


def _columns_of(selection: Selection) -> list[Column]:
    run = selection.run
    require_results(run)
    variants = [selection.variant] if selection.variant else [v.variant for v in run.variants]
    prefix = selection.baseline.name if selection.baseline else run.run_id
    return [Column(f"{prefix}:{variant}", run, variant) for variant in variants]


def _shorten_names(columns: list[Column]) -> None:
    """Use the shortest form of name that tells the columns apart."""
    for names in (
        [column.variant for column in columns],
        [f"{column.run.evaluation}:{column.variant}" for column in columns],
        [column.name for column in columns],
        [":".join(column.key) for column in columns],
    ):
        if len(set(names)) == len(names):
            for column, name in zip(columns, names, strict=True):
                column.name = name
            return


def _match(store: Store, column: Column, options: list[Column]) -> Column:
    """The baseline's column of the same variant, else of the same model, else its first."""
    for option in options:
        if option.variant == column.variant or len(options) == 1:
            return option
    model = _models(store, column.run).get(column.variant)
    models = _models(store, options[0].run)
    same_model = (option for option in options if model and models.get(option.variant) == model)
    return next(same_model, options[0])


def _models(store: Store, run: Run) -> dict[str, str | None]:
    return {snapshot.variant: snapshot.model for snapshot in store.snapshots(run)}
