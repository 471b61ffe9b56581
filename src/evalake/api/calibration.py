"""Checking each grader of a run against reviews, or against a file of labels."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from msgspec import Struct

from evalake.api.common import WorkspaceLike, open_store
from evalake.api.reviews import current_reviews, one_variant
from evalake.comparison.calibration import (
    Finding,
    GraderCalibration,
    Labelled,
    calibrate_grader,
    majority_finding,
)
from evalake.datasets import DatasetSpec, read_rows
from evalake.datasets.fields import scalar_text
from evalake.errors import InputError, NotFoundError, suggest
from evalake.parsing.text import fold
from evalake.records import Run, Status
from evalake.records.reviews import Rating
from evalake.storage.files import collect
from evalake.storage.store import Store

ALL_GRADERS = "all graders"

_RATINGS: dict[str, Rating] = {
    **dict.fromkeys(("good", "pass", "passed", "correct", "true", "yes", "y", "1", "1.0"), "good"),
    **dict.fromkeys(("bad", "fail", "failed", "incorrect", "false", "no", "n", "0", "0.0"), "bad"),
}
_STATUSES: dict[str, Status] = {
    "pass": "passed",
    "warn": "passed",
    "fail": "failed",
    "errored": "errored",
    "not_evaluated": "skipped",
}

_Key = tuple[str, str]


class _Label(NamedTuple):
    rating: Rating
    note: str | None


class Calibration(Struct, kw_only=True):
    run_id: str
    labels_from: str
    """`reviews`, or the file."""
    labels: int
    agent_labels: int
    """How many of the labels are reviews that an agent gave."""
    unmatched: list[str]
    """Labelled case ids that the run does not have."""
    graders: list[GraderCalibration]
    overall: GraderCalibration
    """The results' own labels, which all graders decide together."""


def calibrate(
    run: str = "last",
    *,
    labels: str | Path | Sequence[dict[str, Any]] | None = None,
    label_field: str | None = None,
    id_field: str | None = None,
    grader: str | None = None,
    workspace: WorkspaceLike = None,
) -> Calibration:
    """Compare each grader with the run's reviews, or with `labels`: a file, or its rows.

    A row has a case's `id`, a `label` (good or bad), and perhaps a `variant` and a `note`.
    """
    store = open_store(workspace)
    selection = store.resolve(run)
    stored, variant = selection.run, selection.variant
    by_agents = 0
    if labels is None:
        reviews = current_reviews(store, stored)
        rated = [r for r in reviews.values() if r.rating and variant in (None, r.variant)]
        given = {(r.variant, r.case_id): _Label(r.rating, r.note) for r in rated if r.rating}
        by_agents = sum(each.by == "agent" for each in rated)
        origin = "reviews"
    else:
        from_file = isinstance(labels, str | Path)
        origin = str(labels) if from_file else "labels"
        spec = DatasetSpec.of(origin if from_file else list(labels))  # type: ignore[arg-type]
        given = _read_labels(spec, stored, variant, id_field, label_field)

    labelled = _about_labelled(store, stored, "results", given)
    columns = "variant", "case_id", "label", "score", "failed_graders"
    results = collect(labelled.select(columns), store.folder(stored.run_id))
    if results.is_empty():
        raise InputError(
            f"Run {stored.run_id} has no ratings yet. Add some with: evalake review "
            f"{run} CASE --good (or --bad), or give a file with --labels."
            if labels is None
            else f"{origin}: no labelled row has the id of a case of run {stored.run_id}."
        )
    graders = _each_grader(store, stored, given)
    if grader is not None:
        names = [each.grader for each in graders]
        if grader not in names:
            raise NotFoundError(
                f'No labelled case has a grader "{grader}". {suggest(grader, names)}'
            )
        graders = [graders[names.index(grader)]]
    overall = [
        _labelled((of, case_id), given, Finding(_STATUSES[label], score, ", ".join(failed)))
        for of, case_id, label, score, failed in results.iter_rows()
    ]
    matched = {(each.variant, each.case_id) for each in overall}
    return Calibration(
        run_id=stored.run_id,
        labels_from=origin,
        labels=len(matched),
        agent_labels=by_agents,
        unmatched=[key[1] for key in given if key not in matched],
        graders=graders,
        overall=calibrate_grader(ALL_GRADERS, overall, thresholds=False),
    )


def _each_grader(store: Store, run: Run, given: dict[_Key, _Label]) -> list[GraderCalibration]:
    """One at a time, since all the grades of a large run would fill the memory."""
    grades, folder = _about_labelled(store, run, "grades", given), store.folder(run.run_id)
    sources = grades.group_by("grader", maintain_order=True).agg(pl.col("source").last())
    calibrations = []
    for name, source in collect(sources, folder).rows():
        own = grades.filter(grader=name).select("variant", "case_id", *Finding._fields)
        trials = collect(own, folder)
        results = trials.group_by("variant", "case_id", maintain_order=True).all()
        findings = [
            _labelled(row[:2], given, majority_finding(list(map(Finding, *row[2:], strict=True))))
            for row in results.iter_rows()
        ]
        # The mean of several passes and failures is no score that a pass mark could use.
        has_scale = not trials["score"].is_in([0.0, 1.0]).all()
        calibrations.append(calibrate_grader(name, findings, source, thresholds=has_scale))
    return calibrations


def _about_labelled(store: Store, run: Run, table: str, given: dict[_Key, _Label]) -> pl.LazyFrame:
    """The rows of a table that are about a labelled result."""
    ids = defaultdict(list)
    for variant, case_id in given:
        ids[variant].append(case_id)
    wanted = (
        (pl.col("variant") == variant) & pl.col("case_id").is_in(pl.Series(own).implode())
        for variant, own in ids.items()
    )
    return store.scan(table, run).filter(pl.any_horizontal(False, *wanted))


def _labelled(key: _Key, given: dict[_Key, _Label], finding: Finding) -> Labelled:
    rating, note = given[key]
    return Labelled(variant=key[0], case_id=key[1], label=rating, note=note, **finding._asdict())


def _read_labels(
    spec: DatasetSpec, run: Run, variant: str | None, id_field: str | None, label_field: str | None
) -> dict[_Key, _Label]:
    id_names = [id_field] if id_field else ["case_id", "id", "case"]
    label_names = [label_field] if label_field else ["label", "rating"]
    labels: dict[_Key, _Label] = {}
    places: dict[_Key, str] = {}
    columns: dict[str, None] = {}
    for row in read_rows(spec, Path.cwd(), columns=[*id_names, *label_names]):
        columns |= dict.fromkeys(row.fields)
        cells = {fold(name): value for name, value in row.fields.items()}
        try:
            word, case_id = _cell(cells, label_names), _cell(cells, id_names)
            named, note = _cell(cells, ["variant"]), _cell(cells, ["note"])
            if word is None:
                continue
            if word.lower() not in _RATINGS:
                raise ValueError(f'the label is "{word}". Use good or bad (or pass/fail, 1/0).')
            if case_id is None:
                raise ValueError(f'there is no "{id_field or "id"}". Name it with --id-field.')
            key = one_variant(run, named or variant), case_id
        except ValueError as error:
            raise InputError(f"{row.place}: {error}") from None
        rating = _RATINGS[word.lower()]
        if key in labels and labels[key].rating != rating:
            raise InputError(f'{row.place}: "{case_id}" has the opposite label at {places[key]}.')
        if variant in (None, key[0]):
            labels[key], places[key] = _Label(rating, note), row.place
    if not columns:
        raise InputError(f"{spec.path or 'labels'}: there are no rows.")
    if not {*map(fold, label_names)} & {*map(fold, columns)}:
        raise InputError(
            f'{spec.path or "labels"}: there is no column "{label_names[0]}". Name it with '
            f"--label-field. {suggest(label_names[0], columns)}"
        )
    return labels


def _cell(cells: dict[str, Any], names: Sequence[str]) -> str | None:
    """The text of the first of these columns that the row has. None when it is empty."""
    value = next((cells[fold(name)] for name in names if fold(name) in cells), None)
    return None if value is None else scalar_text(value).strip() or None
