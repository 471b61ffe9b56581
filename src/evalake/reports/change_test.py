"""What a change test's report says, as sections that every format lays out in its own way."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from evalake.parsing.text import p_is
from evalake.records import Snapshot, VariantSummary
from evalake.records.change_tests import CaseChange, ChangeTest, ModelSwap, SettingChange, Suspect
from evalake.reports import text
from evalake.reports.behaviour import behaviour_sections
from evalake.reports.diagnoses import cause_field, diagnosis_of, diagnosis_section, true_rate
from evalake.reports.parts import Card, Field, Section, Table, Toned

_KINDS = {
    "got_worse": "got worse",
    "score_drop": "score fell",
    "new_failure": "new failure",
    "errored": "errored",
    "fixed": "fixed",
    "score_gain": "score rose",
    "new": "new",
    "deleted": "deleted",
    "same": "same",
}


def headline(test: ChangeTest) -> str:
    scope = f" (stage {test.stage})" if test.stage else ""
    return f"{test.verdict.capitalize()}{scope}"


def subject(test: ChangeTest) -> str:
    versus = f" against {_name(test.production)}" if test.production else ""
    where = f" in {test.environment}" if test.environment else ""
    return f"{test.evaluation}{where}: {_name(test.candidate)}{versus}"


def stamp(test: ChangeTest) -> list[str]:
    return [test.test_id, f"{test.created_at:%Y-%m-%d %H:%M} UTC"]


def facts(test: ChangeTest) -> list[str]:
    return [subject(test), *stamp(test)]


def sections(test: ChangeTest, *, cards: int, rows: int, every_line: bool = False) -> list[Section]:
    """In reading order, with at most `cards` regressions in full and `rows` rows in a list."""
    found = [
        Section("Rules", [_rules(test)] if test.run_id else []),
        Section("Regressions", list(_regressions(test, cards, rows))),
        diagnosis_section(test, cards=cards, rows=rows),
        Section("Model swap", _model_swap(test.model_swap) if test.model_swap else []),
        Section("Results", list(_results(test))),
        Section("Cleared as noise", _suspects(test, test.noise, rows)),
        Section("Other changes", _changes(test.changes, rows)),
        *behaviour_sections(test.behaviour, every_line=every_line),
        Section("By tag", _by_tag(test, rows)),
        Section("What changed", diff_parts(test.diff) or _no_difference(test)),
        Section("Cost", list(_cost(test))),
    ]
    return [section for section in found if section.parts]


def diff_parts(changes: Sequence[SettingChange]) -> list[str | Table | Card]:
    short = [(c.setting, _value(c.before), _value(c.after)) for c in changes if c.diff is None]
    long = [Card(c.setting, None, [Field("", c.diff, "diff")]) for c in changes if c.diff]
    return [*([Table(("setting", "before", "after"), short)] if short else []), *long]


def evidence(suspect: Suspect) -> str:
    """The trials that a suspect's status rests on."""
    if not suspect.candidate.passed + suspect.candidate.failed and suspect.status != "drift":
        return f"Not re-run: {suspect.reason}."
    before = f"{suspect.production} fresh"
    if not suspect.production.passed + suspect.production.failed:
        before = f"{suspect.stored} stored"
    passed = f"Production passed {before} trials"
    if suspect.candidate.passed + suspect.candidate.failed:
        passed += f", the candidate {suspect.candidate} fresh"
    return f"{passed}." if suspect.confirmed else f"{passed}: {suspect.reason}."


def suspect_fields(suspect: Suspect) -> list[Field]:
    fields = [Field("Input", suspect.input, "text")] if suspect.input else []
    fields += [
        Field("Production", suspect.production_output or "(no answer)", "text"),
        Field("Candidate", suspect.candidate_output or "(no answer)", "text"),
        *(Field("Failed", f"{g.grader}: {g.reason}".rstrip(": ")) for g in suspect.failed_grades),
        Field("Evidence", evidence(suspect)),
    ]
    if diagnosis := diagnosis_of(suspect):
        fields.append(cause_field(diagnosis))
    return fields


def _name(snapshot: Snapshot) -> str:
    details = [snapshot.model, snapshot.commit and snapshot.commit[:12]]
    listed = ", ".join(filter(None, details))
    return f"{snapshot.variant} ({listed})" if listed else snapshot.variant


def _title(case: Suspect | CaseChange) -> str:
    return f"{case.case_id}: {case.title}" if case.title else case.case_id


def _value(value: Any) -> str:
    return text.UNKNOWN if value is None else value if isinstance(value, str) else json.dumps(value)


def _capped(table: Table, rows: int) -> list[str | Table | Card]:
    if not table.rows:
        return []
    left = len(table.rows) - rows
    more = [f"{left:,} more are in the CSV and JSON reports."] if left > 0 else []
    return [table._replace(rows=table.rows[:rows]), *more]


def _rules(test: ChangeTest) -> Table:
    return Table(
        ("rule", "result", "finding"),
        [(r.rule, Toned(r.effect or "passed", r.effect or "passed"), r.detail) for r in test.rules],
    )


def _regressions(test: ChangeTest, cards: int, rows: int) -> Iterator[str | Table | Card]:
    for each in test.regressions[:cards]:
        status = Toned(each.status, "regressed" if each.confirmed else "warn")
        yield Card(_title(each), status, suspect_fields(each))
    yield from _suspects(test, test.regressions[cards:], rows)


def _suspects(test: ChangeTest, suspects: Sequence[Suspect], rows: int) -> list[str | Table | Card]:
    both = test.rerun == "both"
    numbers = (f"production passed ({'fresh' if both else 'stored'})", "candidate passed (fresh)")
    listed = [
        (_title(s), s.status, str(s.production if both else s.stored), str(s.candidate))
        for s in suspects
    ]
    return _capped(Table(("case", "status", *numbers), listed, numbers), rows)


def _results(test: ChangeTest) -> Iterator[str | Table]:
    if test.production_summary is None or test.candidate_summary is None:
        return

    def row(side: str, summary: VariantSummary) -> tuple[str, ...]:
        passed = f"{summary.passed:,}/{summary.passed + summary.failed:,}"
        rates = text.rate(summary.pass_rate), text.score(summary.mean_score)
        return side, summary.variant, passed, *rates, f"{summary.errored:,}", f"{summary.flaky:,}"

    numbers = ("passed", "pass rate", "score", "errored", "flaky")
    both = [row("production", test.production_summary), row("candidate", test.candidate_summary)]
    yield Table(("side", "variant", *numbers), both, numbers)
    if test.other_diagnoses or any(each.diagnosis for each in test.regressions):
        yield true_rate(test.candidate_summary.pass_rate, test.true_pass_rate, test.setup_failures)
    if (slide := test.slide) and slide.interval and slide.p_value is not None:
        low, high = map(text.points, slide.interval)
        size = (
            f"under {slide.could_miss * 100:.0f} points"
            if slide.could_miss < 0.995
            else "of any size"
        )
        yield (
            f"Paired difference in pass rate: {text.points(slide.delta)} points over"
            f" {text.plural(slide.cases, 'case')} (95% interval {low} to {high},"
            f" {p_is(slide.p_value)}). A broad slide {size} could have been missed."
        )
    yield f"Production is {test.production_source}."
    if test.candidate.note:
        yield f"Note: {test.candidate.note}"


def _model_swap(swap: ModelSwap) -> list[str | Table | Card]:
    columns = [
        (
            side.model or text.UNKNOWN,
            f"{side.passed:,}/{side.cases:,}",
            text.score(side.mean_score),
            *map(text.cost, (side.cost_per_case_usd, side.cost_per_pass_usd)),
            text.cost(side.judge_cost_per_case_usd),
            *map(text.duration, (side.latency_p50_ms, side.latency_p95_ms)),
            text.UNKNOWN if side.tokens_per_case is None else f"{side.tokens_per_case:,.0f}",
        )
        for side in (swap.production, swap.candidate)
    ]
    names = ("model", "passing cases", "mean score", "cost per case", "cost per passing case",
             "judge's cost per case", "p50 reply", "p95 reply", "tokens per case")  # fmt: skip
    sides = ("production", "candidate")
    return [swap.sentence, Table(("", *sides), list(zip(names, *columns, strict=True)), sides)]


def _changes(changes: Sequence[CaseChange], rows: int) -> list[str | Table | Card]:
    def side(label: str | None, score: float | None) -> str:
        return (label or text.UNKNOWN) if score is None else f"{label} {text.score(score)}"

    order = list(_KINDS)
    listed = [
        (
            _title(each),
            _KINDS[each.kind] + (", flaky" if each.flaky else ""),
            side(each.production_label, each.production_score),
            side(each.candidate_label, each.candidate_score),
            each.note,
        )
        for each in sorted(
            (c for c in changes if c.kind in _KINDS), key=lambda c: order.index(c.kind)
        )
    ]
    return _capped(Table(("case", "change", "production", "candidate", "note"), listed), rows)


def _by_tag(test: ChangeTest, rows: int) -> list[str | Table | Card]:
    numbers = (
        "cases",
        "passed before",
        "passed after",
        "score before",
        "score after",
        "regressions",
    )
    listed = [
        (
            row.tag,
            *(f"{n:,}" for n in (row.cases, row.production_passed, row.candidate_passed)),
            *map(text.score, (row.production_score, row.candidate_score)),
            f"{row.regressions:,}",
        )
        for row in sorted(test.by_tag, key=lambda row: -row.regressions)
    ]
    return _capped(Table(("tag", *numbers), listed, numbers), rows)


def _no_difference(test: ChangeTest) -> list[str | Table | Card]:
    if test.production is None:
        return []
    if test.candidate.target == "endpoint":
        return ["No setting differs, so this tests whatever code is now behind the endpoint."]
    return ["No setting differs between production and the candidate."]


def _cost(test: ChangeTest) -> Iterator[str]:
    if test.calls:
        price = "" if test.cost_usd is None else f" for {text.cost(test.cost_usd)}"
        yield f"Made {text.plural(test.calls, 'call')}{price}."
    if test.rounds:
        trials = text.plural(test.confirmation_trials, "trial")
        alone = " of the candidate alone" if test.rerun == "candidate" else ""
        yield f"Confirmation took {trials}{alone}, in {text.plural(test.rounds, 'round')}."
    if test.diagnosis_calls:
        yield f"Diagnosis took {text.plural(test.diagnosis_calls, 'call')}."
    if (reuse := test.reuse) and reuse.cases:
        saved = f", which saved {text.cost(reuse.saved_usd)}" if reuse.saved_usd else ""
        line = (
            f"Reused {text.plural(reuse.trials, 'stored trial')} of production on"
            f" {text.plural(reuse.cases, 'case')}{saved}."
        )
        if reuse.regraded_cases:
            line += f" Graded {reuse.regraded_cases:,} of those cases again, by today's graders."
        if reuse.ran_cases:
            line += f" Production answered {text.plural(reuse.ran_cases, 'more case')}."
        yield line
