"""What differs between two variants."""

from pathlib import Path

from evalake.api.common import WorkspaceLike, open_store
from evalake.api.runs import load
from evalake.errors import InputError, NotFoundError, suggest
from evalake.evaluations.evaluation import Evaluation
from evalake.gate.diff import diff_variants
from evalake.gate.git_base import variant_at
from evalake.gate.sides import (
    baseline_snapshot,
    default_variant,
    find_baseline,
)
from evalake.records import Snapshot
from evalake.records.change_tests import SettingChange


def variant_diff(
    file: str | Path,
    before: str | None = None,
    after: str | None = None,
    *,
    base: str | None = None,
    environment: str | None = None,
    workspace: WorkspaceLike = None,
) -> list[SettingChange]:
    """What differs between two variants: each one of the file's, a baseline or `RUN:VARIANT`.

    `after` defaults to the production variant in the working tree. `before` defaults to stored
    production, and with `base` it is read from that commit.
    """
    evaluation = load(file, environment=environment, workspace=workspace)
    later = _snapshot(evaluation, after or default_variant(evaluation))
    if base:
        return diff_variants(variant_at(evaluation, base, before, later.variant).snapshot, later)
    return diff_variants(_snapshot(evaluation, before), later)


def _snapshot(evaluation: Evaluation, name: str | None) -> Snapshot:
    store = open_store(evaluation.workspace)
    if name is not None and name in evaluation.variants:
        return evaluation.variants[name].snapshot
    stored = find_baseline(
        store, evaluation.name, evaluation.environment.name, name or "production"
    )
    if stored:
        return baseline_snapshot(store, stored, evaluation.spec.production)
    if name is None:
        raise NotFoundError("No production is stored. Name two variants, or give --base GIT_REF.")
    try:
        selection = store.resolve(name)
    except NotFoundError:
        hint = suggest(name, evaluation.variants)
        raise NotFoundError(f'No variant, baseline or run is named "{name}". {hint}') from None
    found = [s for s in store.snapshots(selection.run) if selection.variant in (None, s.variant)]
    if len(found) > 1:
        raise InputError(f'"{name}" has several variants. Pick one: {name}:{found[0].variant}')
    return found[0]
