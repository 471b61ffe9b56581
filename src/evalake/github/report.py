"""A change test as Markdown that fits GitHub's limits, the most important parts first."""

from collections.abc import Iterable, Sequence

from evalake.records.change_tests import ChangeTest, Suspect
from evalake.reports import text
from evalake.reports.change_test import facts, headline, sections, suspect_fields
from evalake.reports.diagnoses import diagnosis_fields, diagnosis_of
from evalake.reports.parts import Card, Table, Toned, markdown_part

# In bytes, which are never fewer than the 65,536 characters that a comment may have.
COMMENT_BYTES = 65_000
SUMMARY_BYTES = 1_000_000

_ICONS = {"ready": "✅", "blocked": "❌"}
_SHOWN_TEXTS = (2_000, 500, 200)
"""Texts are cut harder and harder, before any regression is left out."""
_IN_CARDS = ("Regressions", "Diagnosis")
_SHOWN_WARNINGS = 5
_CLOSING_BYTES = 500


def report(test: ChangeTest, limit: int, url: str) -> str:
    """The verdict, each regression, and then as much of the rest as fits in `limit` bytes."""
    others = [each for each in sections(test, cards=0, rows=25) if each.title not in _IN_CARDS]
    footer = f"[The job's summary and log]({url})\n"
    head = _head(test)
    room = limit - _size([head, footer]) - _CLOSING_BYTES
    cards = _cards(test.regressions, room)
    room -= _size(cards)
    if left_out := len(test.regressions) - len(cards):
        cards.append(f"**{text.plural(left_out, 'more regression')} did not fit here.**\n\n")
    rest = [f"### {each.title}\n\n{''.join(map(_short, each.parts))}" for each in others]
    shown = _fitting(rest, room)
    if shown:
        shown = ["<details><summary>Rules, results and behaviour</summary>\n\n", *shown]
        shown.append("</details>\n\n")
    return "".join([head, *cards, *shown, footer])


def failure(evaluation: str, commit: str | None, message: str, url: str) -> str:
    """In place of a verdict, so that an earlier commit's does not stand."""
    at = f" at {commit[:12]}" if commit else ""
    return (
        f"## ⚠️ No verdict: {text.markdown(text.cut(evaluation, 200) + at)}\n\n"
        f"{text.markdown_block(text.cut(message, 2_000))}\n\n[The job's log]({url})\n"
    )


def _head(test: ChangeTest) -> str:
    lines = [test.summary, " · ".join(facts(test))]
    if (before := test.production_summary) and (after := test.candidate_summary):
        lines.insert(
            1,
            f"Passed: {before.passed:,}/{before.cases:,} → {after.passed:,}/{after.cases:,}."
            f" Mean score: {text.score(before.mean_score)} → {text.score(after.mean_score)}."
            f" Production is {test.production_source}.",
        )
    title = text.markdown(text.cut(f"{headline(test)}: {test.evaluation}", 200))
    warnings = (f"> {_short(each)}" for each in test.warnings[:_SHOWN_WARNINGS])
    return "".join(
        [f"## {_ICONS.get(test.verdict, '⚠️')} {title}\n\n", *map(_short, lines), *warnings]
    )


def _cards(regressions: Sequence[Suspect], room: int) -> list[str]:
    for shown in _SHOWN_TEXTS:
        cards = _fitting((_card(each, shown) for each in regressions), room)
        if len(cards) == len(regressions):
            break
    return cards


def _card(suspect: Suspect, shown: int) -> str:
    title = f"{suspect.case_id}: {suspect.title}" if suspect.title else suspect.case_id
    fields = suspect_fields(suspect)
    if diagnosis := diagnosis_of(suspect):
        # The command that applies a fix needs the store, which ends with the job.
        fields += [each for each in diagnosis_fields(diagnosis) if each.name != "Apply"]
    fields = [each._replace(value=text.cut(each.value, shown)) for each in fields]
    return markdown_part(Card(text.cut(title, 200), Toned(suspect.status, ""), fields))


def _short(part: str | Table | Card) -> str:
    if isinstance(part, Table):
        rows = [[text.cut(str(cell), 300) for cell in row] for row in part.rows]
        return markdown_part(part._replace(rows=rows))
    return markdown_part(text.cut(part, 1_000) if isinstance(part, str) else part)


def _fitting(blocks: Iterable[str], room: int) -> list[str]:
    """Whole blocks only: one cut short could leave a fence open, and an answer's markup live."""
    kept = []
    for block in blocks:
        if (size := _size([block])) <= room:
            kept.append(block)
            room -= size
    return kept


def _size(blocks: Iterable[str]) -> int:
    return sum(len(block.encode()) for block in blocks)
