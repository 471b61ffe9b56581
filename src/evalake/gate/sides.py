"""Who production and the candidate are, and which of them can be run again."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl
from msgspec import Struct
from msgspec.structs import asdict, replace

from evalake.errors import InputError, SettingError, suggest
from evalake.evaluations.evaluation import Evaluation
from evalake.gate.diff import diff_variants
from evalake.gate.git_base import variant_at
from evalake.gate.reuse import Column, columns_of
from evalake.records import Baseline, Run, Snapshot
from evalake.records.change_tests import PRODUCTION, ChangeTest
from evalake.storage.store import Store
from evalake.targets.base import SOURCE_HASH
from evalake.targets.variant import Variant, build_variant, restore_variant

# Runs in which a snapshot may have been the candidate.
TEST_KINDS = ("test", "night")
_NOT_SENT = ("commit", "note", "sandbox", "serves_versions", SOURCE_HASH)


class Overrides(Struct, frozen=True, kw_only=True):
    """Changes to the candidate that the file does not hold. None keeps the file's value."""

    system: str | None = None
    model: str | None = None
    params: dict[str, Any] | None = None
    """Added to the variant's own. A value of None removes that parameter."""
    tools: list[dict[str, Any]] | None = None
    commit: str | None = None
    note: str | None = None


@dataclass(kw_only=True)
class Sides:
    candidate: Variant
    candidate_name: str
    overrides: list[str] = field(default_factory=list)
    production: Variant | None = None
    """None when there is nothing to compare with."""
    source: str = ""
    baseline: Baseline | None = None
    warnings: list[str] = field(default_factory=list)
    stored_only: bool = False
    """Leave production alone even if it could be run."""

    def __post_init__(self) -> None:
        # The two are columns of one run.
        if self.production and self.production.name == self.candidate.name:
            taken = self.candidate.name == PRODUCTION
            self.production = _renamed(self.production, "before" if taken else PRODUCTION)

    @property
    def same_snapshot(self) -> bool:
        return self.production is not None and self.production.hash == self.candidate.hash

    @property
    def same_deployment(self) -> bool:
        """Asking for production would reach the candidate's code."""
        before, after = self.production, self.candidate
        if before is None or after.deployment is None or before.deployment != after.deployment:
            return False
        if not (before.spec.serves_versions or after.spec.serves_versions):
            return True
        # A service can only switch on what it is sent.
        return all(
            each.setting in _NOT_SENT for each in diff_variants(before.snapshot, after.snapshot)
        )

    @property
    def production_runs(self) -> bool:
        """A fresh trial of production would really be production's."""
        if self.production is None or not self.production.rerunnable:
            return False
        return not (self.stored_only or self.same_deployment)

    @property
    def rerun(self) -> Literal["both", "candidate", "none"]:
        if not self.candidate.rerunnable or self.production is None:
            return "none"
        return "both" if self.production_runs else "candidate"


def choose_sides(
    evaluation: Evaluation,
    store: Store,
    *,
    candidate: str | None = None,
    base: str | None = None,
    overrides: Overrides | None = None,
) -> Sides:
    """Production is what is stored; else what `base` held; else the file's `production`."""
    baseline = find_baseline(store, evaluation.name, evaluation.environment.name, PRODUCTION)
    name = candidate or default_variant(evaluation, baseline.variant if baseline else None)
    written = evaluation.variant(name)
    tested, changed = _overridden(evaluation, written, overrides or Overrides())
    production, source, warnings = None, "", []
    if baseline:
        production, source = stored_variant(evaluation, store, baseline), describe(baseline)
        if base:
            warnings.append(f"Production is stored, so --base {base} was not used.")
    elif base:
        production, source = variant_at(evaluation, base, None, name), f"read from {base}"
    elif evaluation.spec.production not in (None, name):
        production = evaluation.variant(evaluation.spec.production or "")
        source = "the variant that the file names"
    elif changed:
        production, source = written, "the candidate without its overrides"
    sides = Sides(
        candidate=tested,
        candidate_name=name,
        overrides=changed,
        production=production,
        source=source,
        baseline=baseline,
        warnings=warnings,
    )
    # Against itself, a snapshot would fail alike on both sides when its provider changes.
    sides.stored_only = sides.same_snapshot and (
        baseline is not None
        or any(each.run.kind not in TEST_KINDS for each in columns_of(tested, evaluation, store))
    )
    return sides


def production_columns(sides: Sides, evaluation: Evaluation, store: Store) -> list[Column]:
    """Where production's trials may come from, in order of preference."""
    production = sides.production
    assert production is not None
    others = columns_of(production, evaluation, store)
    if sides.baseline:
        run = store.run(sides.baseline.run_id)
        names = [each.variant for each in run.variants if each.variant_hash == production.hash]
        pinned = Column(run, sides.baseline.variant or names[0])
        # A later run may have met other code behind the same name.
        return [pinned, *others] if sides.production_runs else [pinned]
    if sides.production_runs:
        return others
    plain = [column for column in others if column.run.kind not in TEST_KINDS]
    if not sides.same_deployment:
        return plain
    tests = store.scan_entries(ChangeTest).filter(
        pl.col("environment").eq_missing(pl.lit(evaluation.environment.name)),
        pl.col("verdict").is_in(["ready", "blocked"]),
        "full_suite",
        evaluation=pl.lit(evaluation.name),
    )
    verdicts = tests.sort("created_at").select("created_at", "verdict").collect().rows()

    def met_the_candidate(run: Run) -> bool:
        """It began with a blocked candidate deployed, or the candidate answered in it."""
        before = [verdict for at, verdict in verdicts if at < run.started_at]
        answered = any(each.variant_hash == sides.candidate.hash for each in run.variants)
        return before[-1:] == ["blocked"] or (answered and not sides.same_snapshot)

    return [column for column in plain if not met_the_candidate(column.run)]


def default_variant(evaluation: Evaluation, stored: str | None = None) -> str:
    """The variant that is production in the working tree."""
    for name in (evaluation.spec.production, stored):
        if name in evaluation.variants:
            return str(name)
    if len(evaluation.variants) == 1:
        return next(iter(evaluation.variants))
    raise InputError(
        f"{evaluation.source.name} does not say which variant is production. Add the line"
        f" `production: NAME`. {suggest('', evaluation.variants)}"
    )


def find_baseline(
    store: Store, evaluation: str, environment: str | None, name: str
) -> Baseline | None:
    history = baseline_history(store, evaluation, environment, name)
    return history[-1] if history else None


def baseline_history(
    store: Store, evaluation: str, environment: str | None, name: str
) -> list[Baseline]:
    """Oldest first."""
    return [
        each
        for each in store.entries(Baseline, environment=environment)
        if (each.evaluation.casefold(), each.name.casefold())
        == (evaluation.casefold(), name.casefold())
    ]


def baseline_snapshot(store: Store, baseline: Baseline, prefer: str | None = None) -> Snapshot:
    """The baseline's variant. Of a baseline that names a whole run, the column `prefer`."""
    snapshots = {each.variant: each for each in store.snapshots(store.run(baseline.run_id))}
    name = baseline.variant or (next(iter(snapshots)) if len(snapshots) == 1 else prefer)
    if name is None or name not in snapshots:
        raise InputError(
            f'The baseline "{baseline.name}" holds several variants: {", ".join(snapshots)}.'
            " Save it again with one."
        )
    return snapshots[name]


def stored_variant(
    evaluation: Evaluation, store: Store, baseline: Baseline, prefer: str | None = None
) -> Variant:
    snapshot = baseline_snapshot(store, baseline, prefer or evaluation.spec.production)
    return restored(evaluation, snapshot)


def restored(evaluation: Evaluation, snapshot: Snapshot) -> Variant:
    today = [variant.spec for variant in evaluation.variants.values()]
    return restore_variant(snapshot, evaluation.context, today)


def describe(baseline: Baseline) -> str:
    verb = "promoted" if baseline.test_id else "saved"
    return f'the baseline "{baseline.name}", {verb} {baseline.created_at:%Y-%m-%d %H:%M} UTC'


def _overridden(
    evaluation: Evaluation, variant: Variant, overrides: Overrides
) -> tuple[Variant, list[str]]:
    given = {key: value for key, value in asdict(overrides).items() if value is not None}
    if "params" in given:
        merged = variant.spec.params | given["params"]
        given["params"] = {key: value for key, value in merged.items() if value is not None}
    standing = asdict(variant.spec) | {"system": variant.settings.get("system")}
    given = {key: value for key, value in given.items() if value != standing[key]}
    if not given:
        return variant, []
    # A commit or a note describes the candidate, and is no change to it.
    changed = [key for key in given if key not in ("commit", "note")]
    if changed and variant.spec.target == "recorded":
        raise InputError(f'"{variant.name}" is recorded answers, so {changed[0]} cannot change it.')
    if "system" in given:
        given["system_file"] = None
    if "model" in given:
        given["price"] = None  # it was the other model's
        providers = {str(model).partition("/")[0] for model in (given["model"], variant.spec.model)}
        if variant.model and variant.spec.base_url is None and len(providers) > 1:
            given |= {"api_key": None, "headers": {}}  # one provider's key never goes to another
    name = f"{variant.name}+override" if changed else variant.name
    try:
        return build_variant(name, replace(variant.spec, **given), evaluation.context), changed
    except SettingError as error:
        raise InputError(f"Cannot override {error}") from None


def _renamed(variant: Variant, name: str) -> Variant:
    renamed = copy(variant)
    renamed.name, renamed.snapshot = name, replace(variant.snapshot, variant=name)
    return renamed
