"""The gate's rules, each with its finding in words."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from evalake.evaluations.gate_spec import GateSpec
from evalake.gate.pairs import Outcome, Pair
from evalake.parsing.text import p_is, plural
from evalake.records import PASSING
from evalake.records.change_tests import Rule, Slide

_SHOWN_CASES = 5


class Allowance(NamedTuple):
    """How many of some cases (None: all of them) may regress."""

    rule: str
    limit: int
    case_ids: frozenset[str] | None = None
    all_errored: bool = False
    """Errors left none of them to compare. New and ungraded cases never could be."""

    def among(self, case_ids: Collection[str]) -> list[str]:
        return [each for each in case_ids if self.case_ids is None or each in self.case_ids]


def allowances(spec: GateSpec, pairs: Sequence[Pair]) -> list[Allowance]:
    found = [Allowance("max_regressions", spec.max_regressions)]
    for tag, rule in spec.tags.items():
        if rule.max_regressions is not None:
            tagged = {pair.case_id: pair for pair in pairs if pair.has_tag([tag])}
            errors = [pair.errored for pair in tagged.values() if pair.errored or pair.compared]
            name, blind = f"tags.{tag}.max_regressions", bool(errors) and all(errors)
            found.append(Allowance(name, rule.max_regressions, frozenset(tagged), blind))
    return found


def regression_rule(
    allowance: Allowance, regressed: Collection[str], unsure: Collection[str]
) -> Rule:
    """`unsure` are those of the regressed cases that were neither confirmed nor cleared."""
    mine = allowance.among(regressed)
    if allowance.all_errored and not mine:
        case_ids = sorted(allowance.case_ids or ())
        return _undecided(allowance.rule, f"no case could be compared{named(case_ids)}")
    groups = {
        "regression": [each for each in mine if each not in unsure],
        "unconfirmed regression": [each for each in mine if each in unsure],
    }
    found = " and ".join(plural(len(ids), noun) + named(ids) for noun, ids in groups.items() if ids)
    detail = f"{found or 'no regression'}, {allowance.limit} allowed"
    return _rule(allowance.rule, len(mine) <= allowance.limit, detail)


def slide_rule(slide: Slide) -> Rule:
    if slide.delta is None or slide.score_delta is None:
        return _rule("slide", True, "no case was scored on both sides")
    over = f"over {plural(slide.cases, 'case')}"
    if slide.in_pass_rate:
        chance = f"one-sided {p_is(slide.drop_p_value)}"
        why = "borne out by fresh trials" if slide.followed else chance
        fell = f"the pass rate fell {-slide.delta * 100:.1f} points {over} ({why})"
        return _rule("slide", False, fell)
    if slide.in_score and slide.score_p_value is not None:
        fell = f"the mean score fell {-slide.score_delta:.2f} {over}"
        return _rule("slide", False, f"{fell} ({p_is(slide.score_p_value)})")
    moved = f"pass rate {slide.delta * 100:+.1f} points, score {slide.score_delta:+.2f} {over}"
    return _rule("slide", True, f"no significant slide: {moved}")


def absolute_rules(spec: GateSpec, pairs: Sequence[Pair]) -> Iterator[Rule]:
    """The rules that the first trials settle, whatever production did."""
    yield from _floors("", spec.min_score, spec.min_pass_rate, pairs)
    if spec.must_pass_tags:
        yield _must_pass(spec.must_pass_tags, pairs)
    for tag, rule in spec.tags.items():
        tagged = [pair for pair in pairs if pair.tags and pair.has_tag([tag])]
        yield from _floors(f"tags.{tag}.", rule.min_score, rule.min_pass_rate, tagged)
    yield _errors(spec.max_errored, pairs)


def _rule(name: str, passed: bool, detail: str) -> Rule:
    return Rule(rule=name, passed=passed, detail=detail, effect=None if passed else "blocked")


def _undecided(name: str, detail: str) -> Rule:
    return Rule(rule=name, passed=False, detail=detail, effect="undecided")


def named(case_ids: Sequence[str]) -> str:
    more = ", ..." if len(case_ids) > _SHOWN_CASES else ""
    return f" ({', '.join(case_ids[:_SHOWN_CASES])}{more})" if case_ids else ""


def _floors(
    prefix: str, min_score: float | None, min_pass_rate: float | None, pairs: Sequence[Pair]
) -> Iterator[Rule]:
    for name, words, floor in (
        ("min_score", "mean score", min_score),
        ("min_pass_rate", "pass rate", min_pass_rate),
    ):
        if not floor:
            continue
        after = [pair.candidate for pair in pairs if pair.candidate.score is not None]
        if not pairs:
            yield _rule(prefix + name, True, "no such cases")
            continue
        if not after:
            unscored = [pair.case_id for pair in pairs]
            yield _undecided(prefix + name, f"no case was scored{named(unscored)}")
            continue
        value = _mean(after, name)
        detail = f"{words} {value:.1%} over {plural(len(after), 'case')}, {floor:.1%} needed"
        before = [p.production for p in pairs if p.production and p.production.score is not None]
        if value >= floor:
            yield _rule(prefix + name, True, detail)
        elif all(outcome.label in PASSING for outcome in after):
            yield _rule(prefix + name, True, f"{detail}, but every case passes")
        elif before and (previous := _mean(before, name)) < floor:
            yield _rule(
                prefix + name, False, f"{detail}; production is under it too ({previous:.1%})"
            )
        else:
            yield _rule(prefix + name, False, detail)


def _mean(outcomes: Sequence[Outcome], rule: str) -> float:
    by_score = rule == "min_score"
    values = [(each.score or 0) if by_score else each.label in PASSING for each in outcomes]
    return round(sum(values) / len(values), 9)


def _must_pass(tags: Sequence[str], pairs: Sequence[Pair]) -> Rule:
    tagged = [pair for pair in pairs if pair.tags and pair.has_tag(tags)]
    cases = f"{plural(len(tagged), 'case')} tagged {' or '.join(tags)}"
    if not tagged:
        return _rule("must_pass_tags", True, f"no case is tagged {' or '.join(tags)}")
    if failed := [pair.case_id for pair in tagged if pair.candidate.failed_trials]:
        return _rule("must_pass_tags", False, f"{len(failed)} of {cases} failed{named(failed)}")
    if unscored := [pair.case_id for pair in tagged if pair.candidate.score is None]:
        detail = f"{len(unscored)} of {cases} could not be scored{named(unscored)}"
        return _undecided("must_pass_tags", detail)
    return _rule("must_pass_tags", True, f"no failed trial in {cases}")


def _errors(limit: int, pairs: Sequence[Pair]) -> Rule:
    if unanswered := [pair.case_id for pair in pairs if pair.unanswered]:
        detail = f"the candidate has no answer for {plural(len(unanswered), 'case')}"
        return _undecided("max_errored", detail + named(unanswered))
    errored = [pair.case_id for pair in pairs if pair.errored]
    detail = f"{plural(len(errored), 'case')} errored{named(errored)}, {limit} allowed"
    if len(errored) > limit:
        return _undecided("max_errored", detail)
    if all(pair.candidate.score is None for pair in pairs):
        return _undecided("max_errored", "no case was scored")
    return _rule("max_errored", True, detail)
