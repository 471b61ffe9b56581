"""`evalake review` and `evalake calibrate`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalake.cli.app import app
from evalake.cli.options import RunName
from evalake.cli.output import Json, brief, print_json, say, say_more, styled, table
from evalake.errors import InputError
from evalake.reports.text import plural, rate, score

if TYPE_CHECKING:
    from collections.abc import Sequence

    from evalake.api.calibration import Calibration
    from evalake.comparison.calibration import GraderCalibration
    from evalake.records.reviews import Review

Limit = Annotated[int, typer.Option(min=0, help="The most rows to print.")]


@app.command(epilog='Example: evalake review last:v2 refund-late --bad --note "Rude tone"')
def review(
    run: RunName = "last",
    case: Annotated[str | None, typer.Argument(help="The id of the case to review.")] = None,
    good: Annotated[bool, typer.Option("--good", help="Rate the answer good.")] = False,
    bad: Annotated[bool, typer.Option("--bad", help="Rate the answer bad.")] = False,
    note: Annotated[str | None, typer.Option(help='Say why. "" removes the note.')] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the rating and note.")] = False,
    agent: Annotated[bool, typer.Option("--agent", help="Mark it as an AI agent's.")] = False,
    todo: Annotated[bool, typer.Option("--todo", help="List results with no rating.")] = False,
    limit: Limit = 50,
    as_json: Json = False,
) -> None:
    """Rate a result good or bad, or list a run's reviews. Reviews never change a result."""
    from evalake.api import reviews

    if good + bad + clear > 1:
        raise InputError("Give only one of --good, --bad and --clear.")
    changes: dict[str, Any] = {"rating": None, "note": None} if clear else {}
    if good or bad:
        changes["rating"] = "good" if good else "bad"
    if note is not None:
        changes["note"] = note
    if case is not None:
        entry = reviews.review(run, case, by="agent" if agent else "person", **changes)
        print_json(entry) if as_json else _print_reviews([entry])
    elif changes:
        raise InputError("Name the run and then the case, as in: evalake review last CASE --good")
    elif todo:
        _print_todo(run, limit, as_json)
    elif as_json:
        print_json(reviews.list_reviews(run))
    else:
        listed = reviews.list_reviews(run)
        say(f"{listed.run_id}: {listed.good} good, {listed.bad} bad, {listed.to_review} to review")
        if listed.reviews:
            _print_reviews(listed.reviews[:limit])
            say_more(len(listed.reviews) - limit)
        if listed.to_review:
            say(f"See what is left with: evalake review {run} --todo", "dim")


@app.command(epilog="Example: evalake calibrate last --labels labels.csv")
def calibrate(
    run: RunName = "last",
    labels: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Rows of id and label, used instead of the reviews."),
    ] = None,
    label_field: Annotated[str | None, typer.Option(help="The column of labels.")] = None,
    id_field: Annotated[str | None, typer.Option(help="The column of case ids.")] = None,
    grader: Annotated[str | None, typer.Option(help="Only this grader.")] = None,
    limit: Limit = 10,
    as_json: Json = False,
) -> None:
    """See how often each grader agrees with your reviews or labels. Makes no calls."""
    from evalake.api import calibration

    found = calibration.calibrate(
        run, labels=labels, label_field=label_field, id_field=id_field, grader=grader
    )
    print_json(found) if as_json else _print_calibration(found, limit)


def _print_reviews(reviews: Sequence[Review]) -> None:
    rows = []
    for each in reviews:
        note = (
            f"{each.note} ({each.note_by})" if each.note and each.note_by != each.by else each.note
        )
        rows.append((each.case_id, each.variant, styled(each.rating), each.by, note))
    table(("case", "variant", "rating", "by", "note"), rows)


def _print_todo(run: str, limit: int, as_json: bool) -> None:
    from evalake.api.reviews import list_reviews, to_review

    count, first = list_reviews(run).to_review, to_review(run, limit=limit)
    if as_json:
        print_json({"to_review": count, "results": first})
    elif not count:
        say("Every result is reviewed.")
    else:
        rows = [
            (each.case_id, each.variant, styled(each.label), score(each.score)) for each in first
        ]
        table(("case", "variant", "label", "score"), rows, right=["score"])
        say_more(count - limit)


def _print_calibration(found: Calibration, limit: int) -> None:

    by_agents = f" ({found.agent_labels} by an agent)" if found.agent_labels else ""
    labels = plural(found.labels, "label")
    say(f"{found.run_id} against {labels} from {found.labels_from}{by_agents}")
    if found.unmatched:
        left_out = plural(len(found.unmatched), "label")
        say(f'Left out {left_out} with no case in this run, such as "{found.unmatched[0]}".')
    rows = []
    for each in [*found.graders, found.overall] if len(found.graders) != 1 else found.graders:
        best = each.best_threshold
        rows.append((
            each.grader,
            each.source,
            f"{each.agreed}/{each.compared}",
            rate(each.agreement),
            each.interval and " to ".join(map(rate, each.interval)),
            score(each.kappa),
            best and f"{best.threshold:g} (agrees {rate(best.agreement)}, kappa {best.kappa:.2f})",
        ))  # fmt: skip
    say()
    headers = ("grader", "source", "agreed", "agreement", "95% interval", "kappa", "best threshold")
    table(headers, rows, right=("agreed", "agreement", "kappa"))
    if found.overall.compared and found.overall.kappa is None:
        say("Kappa and a threshold need both good and bad labels.")
    for each in found.graders:
        if each.compared:
            _print_grader(each, limit)


def _print_grader(grader: GraderCalibration, limit: int) -> None:

    c = grader.confusion
    statuses = ("passed", "failed", "errored")
    rows = [
        ("labelled good", c.good_passed, c.good_failed, c.good_errored),
        ("labelled bad", c.bad_passed, c.bad_failed, c.bad_errored),
    ]
    say()
    table((grader.grader, *statuses), rows, right=statuses)
    if grader.skipped:
        say(f"Skipped, and left out: {grader.skipped}")
    if shown := grader.disagreements[:limit]:
        say()
        table(
            ("disagrees on", "variant", "label", "grade", "score", "reason", "note"),
            [
                (
                    d.case_id,
                    d.variant,
                    d.label,
                    d.status,
                    score(d.score),
                    brief(d.reason, 120),
                    d.note,
                )
                for d in shown
            ],
            right=["score"],
        )
        say_more(len(grader.disagreements) - limit)
