"""Reviews: a person's or an agent's rating of a result. They never change the run."""

from itertools import islice
from typing import Literal, get_args

import polars as pl
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from evalake.api.common import WorkspaceLike, open_store
from evalake.errors import InputError, NotFoundError, suggest
from evalake.records import Label, Run, now
from evalake.records.reviews import MAX_NOTE_LENGTH, Rating, Review, Reviewer
from evalake.storage.files import collect
from evalake.storage.store import Store


class Unreviewed(Struct):
    """A result that has no rating yet."""

    variant: str
    case_id: str
    label: Label
    score: float | None


class RunReviews(Struct, kw_only=True):
    run_id: str
    good: int
    bad: int
    to_review: int
    reviews: list[Review]


def review(
    run: str,
    case_id: str,
    *,
    variant: str | None = None,
    rating: Literal["good", "bad"] | UnsetType | None = UNSET,
    note: str | UnsetType | None = UNSET,
    by: Reviewer = "person",
    workspace: WorkspaceLike = None,
) -> Review:
    """Rate a result, or note why. What is left out stays as it was, and None clears it."""
    if rating not in (*get_args(Rating), None, UNSET):
        raise InputError(f'A rating is "good" or "bad", not "{rating}".')
    if by not in get_args(Reviewer):
        raise InputError(f'A review is by a "person" or an "agent", not "{by}".')
    store = open_store(workspace)
    selection = store.resolve(run)
    stored = selection.run
    variant = one_variant(stored, variant or selection.variant)
    case_ids = _results(store, stored, variant)["case_id"]
    if case_id not in case_ids:
        hint = suggest(case_id, case_ids)
        raise NotFoundError(f'Run {stored.run_id} has no case "{case_id}". {hint}')
    blank = Review(run_id=stored.run_id, variant=variant, case_id=case_id)
    before = current_reviews(store, stored).get((variant, case_id), blank)
    if rating is UNSET and note is UNSET:
        return before
    after = replace(before, run_id=stored.run_id, created_at=now())
    if rating is not UNSET:
        after.rating, after.by = rating, by if rating else None
    if note is not UNSET:
        after.note = (note or "").strip()[:MAX_NOTE_LENGTH] or None
        after.note_by = by if after.note else None
    store.append(after)
    return after


def list_reviews(run: str = "last", *, workspace: WorkspaceLike = None) -> RunReviews:
    """The ratings and notes of a run, and how many results still have no rating."""
    store = open_store(workspace)
    selection = store.resolve(run)
    current = current_reviews(store, selection.run)
    results = _results(store, selection.run, selection.variant)
    reviewed = results.filter(pl.col("case_id").is_in([case_id for _, case_id in current]))
    reviews = [current[row[:2]] for row in reviewed.iter_rows() if row[:2] in current]
    ratings = [each.rating for each in reviews]
    good, bad = ratings.count("good"), ratings.count("bad")
    return RunReviews(
        run_id=selection.run.run_id,
        good=good,
        bad=bad,
        to_review=len(results) - good - bad,
        reviews=reviews,
    )


def to_review(
    run: str = "last", *, limit: int | None = None, workspace: WorkspaceLike = None
) -> list[Unreviewed]:
    """The results that have no rating, lowest score first."""
    store = open_store(workspace)
    selection = store.resolve(run)
    rated = {key for key, each in current_reviews(store, selection.run).items() if each.rating}
    results = _results(store, selection.run, selection.variant)
    rows = results.sort("score", nulls_last=True, maintain_order=True).iter_rows()
    return list(islice((Unreviewed(*row) for row in rows if row[:2] not in rated), limit))


def current_reviews(store: Store, run: Run) -> dict[tuple[str, str], Review]:
    """By variant and case. A review is of the answers, so it holds for their regrades too."""
    answers = run.trials_run_id or run.run_id
    runs = {each.run_id for each in store.runs(run.evaluation) if each.trials_run_id == answers}
    runs |= {answers, run.run_id}
    newest = {(r.variant, r.case_id): r for r in store.entries(Review) if r.run_id in runs}
    return {key: each for key, each in newest.items() if each.rating or each.note}


def one_variant(run: Run, variant: str | None) -> str:
    """The variant named, or the run's only one."""
    if variant is not None:
        return run.summary(variant).variant
    names = [each.variant for each in run.variants]
    if len(names) != 1:
        raise InputError(
            f"Run {run.run_id} has several variants: {', '.join(names)}. "
            f"Pick one, as in {run.run_id}:{names[0]}"
        )
    return names[0]


def _results(store: Store, run: Run, variant: str | None) -> pl.DataFrame:
    results = store.scan("results", run).select(*Unreviewed.__struct_fields__)
    if variant is not None:
        results = results.filter(pl.col("variant") == pl.lit(variant))
    return collect(results, store.folder(run.run_id))
