"""A model's opinion as a diagnosis, with the fix that it proposes put to the test."""

from copy import deepcopy

from msgspec.structs import replace

from evalake.diagnosis.changes import altered, obeys, tool_name
from evalake.diagnosis.corrections import corrected, saying
from evalake.diagnosis.fixes import advice, on_case, tried_on_sample, variant_fix
from evalake.diagnosis.lab import Lab
from evalake.diagnosis.noise import PROOF, PROOF_LEAD, Noise
from evalake.diagnosis.opinion import Brief, Vote, ask_opinion
from evalake.diagnosis.search import Inconclusive
from evalake.diagnosis.subjects import Subject
from evalake.diagnosis.wording import quoted, sentence
from evalake.errors import InputError, Stopped
from evalake.gate.diff import diff_variants
from evalake.graders.base import Services
from evalake.models.model import Model
from evalake.parsing.templates import placeholders
from evalake.records.change_tests import Counts
from evalake.records.diagnoses import Diagnosis, Fix
from evalake.targets.variant import Variant


async def by_opinion(lab: Lab, judge: Model, services: Services, subject: Subject) -> Diagnosis:
    before, after = subject.production, lab.candidate
    brief = Brief(
        case=subject.case,
        failing=subject.transcript,
        failed_grades=subject.failed_grades,
        passing=subject.passing.trial.transcript if subject.passing else None,
        tools=after.snapshot.settings.get("tools", ()),
        changes=diff_variants(before.snapshot, after.snapshot) if before else (),
    )
    opinion = await ask_opinion(judge, services, brief, lab.spend)
    vote = opinion.vote
    evidence = f"{sentence(f'step {vote.step}: {quoted(vote.quote)}')} {vote.reasoning}".strip()
    # A service may show its model more than it reports.
    unsure = bool(opinion.unseen_value) and after.spec.target != "model"
    if opinion.unseen_value:
        value = quoted(opinion.unseen_value)
        evidence += f" But {value} is nowhere in what the model is recorded to have seen."
        vote.advice = f"Give the model {value}: in the prompt, a tool's result or a document."
    fix = await _fix(lab, subject, vote)
    return Diagnosis(
        cause=vote.cause,
        basis="opinion",
        evidence=f"{evidence} No experiment decided: {subject.no_experiment}.",
        fix=fix,
        needs_review=not opinion.agreed or unsure or vote.cause == "unknown",
        step=vote.step,
        quote=vote.quote,
        judge=judge.name,
        votes=opinion.votes,
        finished=not (lab.stopped and fix.kind != "advice" and fix.status == "untested"),
    )


async def _fix(lab: Lab, subject: Subject, vote: Vote) -> Fix:
    summary = sentence(vote.advice.strip() or f"look at step {vote.step}")
    if vote.cause in ("expectation_issue", "grading_issue") and vote.checks and vote.bad_answer:
        bad = [saying(subject.transcript, vote.bad_answer)]
        if fix := await corrected(lab, subject, {"checks": vote.checks}, summary, bad):
            return fix
        detail = "The checks that the model proposed failed a stored answer or passed a bad one."
        return replace(advice(vote.cause, summary), detail=detail)
    try:
        fixed = _proposed(lab.candidate, vote)
        if fixed is not None and obeys(fixed):
            fixed.check([subject.case], calls=False)
    except InputError:  # such as a placeholder that no case has
        fixed = None
    if fixed is None or fixed.hash == lab.candidate.hash:
        return advice(vote.cause, summary)
    fix = variant_fix(lab, fixed, vote.cause, summary)
    try:
        return await _proved(lab, subject, fix, fixed)
    except (Inconclusive, Stopped) as why:
        return replace(fix, detail=f"It was not re-run: {why}.")


def _proposed(candidate: Variant, vote: Vote) -> Variant | None:
    # A transcript can steer the judge, so its text may not read a variable or a secret.
    written = f"{vote.new_prompt_text} {vote.tool_description}"
    if "${" in written or not placeholders(written) <= set(candidate.variables):
        return None
    if candidate.spec.target == "recorded":
        return None
    if vote.cause == "prompt_issue" and vote.new_prompt_text is not None:
        system, old, new = (
            candidate.settings.get("system"),
            vote.old_prompt_text,
            vote.new_prompt_text,
        )
        if not old:
            kept = system.rstrip("\n") + "\n" if system else ""
            return altered(candidate, system=kept + new.strip("\n") + "\n")
        if system and system.count(old) == 1:
            return altered(candidate, system=system.replace(old, new))
    if vote.cause == "tool_issue" and vote.tool_description:
        tools = deepcopy(candidate.spec.tools)
        for position, tool in enumerate(tools):
            if tool_name(tool, position) == vote.tool:
                tool.get("function", tool)["description"] = vote.tool_description
                return altered(candidate, tools=tools)
    return None


async def _proved(lab: Lab, subject: Subject, fix: Fix, fixed: Variant) -> Fix:
    if not obeys(lab.candidate):
        raise Inconclusive("the deployed code is not known to follow the prompt that it is sent")
    case, noise = subject.case, Noise().after([subject.good], [subject.bad])
    lab.require(lab.candidate, case)
    without, counts = subject.fresh, Counts()
    if not subject.confirmed and await lab.passes(lab.candidate, case, noise, without):
        raise Inconclusive(f"the case passed {without} new trials without it")
    if not await lab.passes(fixed, case, noise, counts, accept=PROOF, lead=PROOF_LEAD):
        return on_case(replace(fix, status="failed"), counts)
    return on_case(await tried_on_sample(lab, fix, fixed, noise), counts)
