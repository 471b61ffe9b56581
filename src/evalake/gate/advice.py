"""What a change test tells its reader: why the verdict is what it is, and what to do next."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from shlex import quote

from evalake.evaluations.evaluation import Evaluation
from evalake.gate.decision import TOO_FEW_STORED
from evalake.gate.rules import named
from evalake.gate.sides import Sides
from evalake.parsing.secrets import redact
from evalake.parsing.text import plural
from evalake.records import Run
from evalake.records.change_tests import ChangeTest

STORED_TRIALS = 3
"""Fewer stored trials than this cannot tell noise from a break."""
_TELLING_TRIALS = 20
"""Enough to tell a case that always passed from one that passes half the time."""

NOT_RESUMED = (
    "An earlier attempt at this test did not finish. Its answers were not used, because the"
    " endpoint's code may have changed since. --resume uses them."
)


def summary(test: ChangeTest, unscored: Sequence[str]) -> str:
    if test.verdict == "partial":
        found = plural(len(test.regressions), "regression")
        return f"{found} in {test.cases:,} of {plural(test.suite_cases, 'case')}. It cannot ship."
    reasons = [
        rule.detail
        if "." not in rule.rule
        else f"tag {rule.rule[5:].rpartition('.')[0]}: {rule.detail}"
        for rule in test.rules
        if rule.effect == test.verdict
    ]
    if not reasons:
        allowed = len(test.regressions)
        reasons = [
            f"{plural(allowed, 'regression')} within the limit" if allowed else "no regression"
        ]
        reasons[0] += f" in {plural(test.cases - len(unscored), 'case')}"
        if unscored:
            reasons.append(f"{len(unscored):,} more could not be scored{named(unscored)}")
        if test.noise:
            reasons.append(f"{plural(len(test.noise), 'suspect')} cleared as noise")
    if test.drift:
        reasons.append(f"production has drifted on {plural(len(test.drift), 'case')}")
    text = "; ".join(reasons)
    return f"{text[0].upper()}{text[1:]}."


def warnings(test: ChangeTest, evaluation: Evaluation) -> Iterator[str]:
    yield from _mistyped_tags(evaluation)
    if test.drift:
        yield (
            f"Drift: production's own snapshot now fails {plural(len(test.drift), 'case')} that it"
            " passed before, so something outside it has changed, such as the provider's model."
            f" To accept that, store it again: {_saving(evaluation, test.baseline)}"
        )
    if any("write tool" in each.reason for each in test.regressions):
        yield "A case that ran a write tool outside a sandbox was not repeated."
    if test.stop_reason:
        yield f"{stop(test.stop_reason)} Open suspects block. {_again(test.candidate.target)}"
    can_store = test.production is not None and test.production.target != "recorded"
    stored = (each.stored for each in (*test.regressions, *test.noise))
    few = any(each.passed + each.failed < STORED_TRIALS for each in stored)
    if test.rerun == "candidate" and can_store and few:
        yield (
            f"Production has fewer than {STORED_TRIALS} stored trials of some cases, which makes"
            " noise slow to tell from a break. While it is deployed, store more:"
            f" {_saving(evaluation, test.baseline)} --trials {STORED_TRIALS}"
        )
    elif can_store and (shaky := [s.case_id for s in test.noise if s.reason == TOO_FEW_STORED]):
        yield (
            f"{plural(len(shaky), 'case')}{named(shaky)} passed every stored trial of production"
            " and failed more than once now. So few trials cannot show whether that is new."
            " While production is deployed, store more:"
            f" {_saving(evaluation, test.baseline)} --trials {_TELLING_TRIALS}"
        )
    if test.rerun == "candidate" and (
        errored := sum(each.production_label == "errored" for each in test.changes)
    ):
        yield (
            f"Production's stored trials of {plural(errored, 'case')} errored, and it cannot be run"
            f" again here. While it is deployed, store it again:"
            f" {_saving(evaluation, test.baseline)}"
        )
    if new := test.counts["new"]:
        yield (
            f"Production has no answer to {plural(new, 'new or re-worded case')}, so only the"
            " absolute rules judged them."
        )


def no_production(evaluation: Evaluation, sides: Sides) -> str:
    return (
        f'No production is stored for "{evaluation.name}", so "{sides.candidate_name}" has nothing'
        " to be compared with. Compare it with a commit (--base GIT_REF), or store the variant"
        f" that is live now: {_saving(evaluation)}"
    )


def no_stored_trials(evaluation: Evaluation, sides: Sides) -> str:
    then = f"While production is deployed, store its trials: {_saving(evaluation)}"
    if sides.same_deployment:
        return (
            f"Production and the candidate share {redact(sides.candidate.location)}, so running"
            f" production would only test the candidate, and it has no stored trial of these"
            f" cases. {then}"
            " (or, if the service really switches on the version, model and prompt sent, declare"
            " `serves_versions: true`)."
        )
    return f"Production cannot be run on these cases, and none of its trials is stored. {then}"


def empty_stage(stage: str | None) -> str:
    return f'No case has a tag of the stage "{stage}".' if stage else "The dataset has no cases."


def stopped(reason: str | None, sides: Sides) -> str:
    return f"{stop(reason)} {_again(sides.candidate.snapshot.target)}"


def stop(reason: str | None) -> str:
    return f"Stopped: {str(reason).rstrip('.')}."


def resumed(run: Run) -> str:
    return f"Carried on from the unfinished attempt of {run.started_at:%Y-%m-%d %H:%M} UTC."


def _mistyped_tags(evaluation: Evaluation) -> Iterator[str]:
    gate = evaluation.spec.gate
    used = {tag.casefold(): tag for case in evaluation.cases for tag in case.tags}
    for tag in dict.fromkeys((*gate.must_pass_tags, *gate.tags)):
        near = get_close_matches(tag.casefold(), used, n=1, cutoff=0.8)
        if near and tag.casefold() not in used:
            yield (
                f'No case is tagged "{tag}", so the gate\'s rule for it checked nothing.'
                f' Did you mean "{used[near[0]]}"?'
            )


def _again(target: str) -> str:
    option = " with --resume" if target == "endpoint" else ""
    return (
        f"Once that limit is raised or has lifted, run the same test again{option};"
        " no answer is bought twice."
    )


def _saving(evaluation: Evaluation, name: str | None = None) -> str:
    words = ["evalake", "run", evaluation.source.name]
    if len(evaluation.variants) > 1:
        words += ["--variant", evaluation.spec.production or "NAME"]
    if evaluation.environment.name:
        words += ["-e", evaluation.environment.name]
    return " ".join(map(quote, [*words, "--save-baseline", name or "production"]))
