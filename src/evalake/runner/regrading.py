"""Today's graders on stored trials."""

from collections.abc import Sequence
from typing import Any

from evalake.evaluations.evaluation import Evaluation
from evalake.graders.grading import Grading
from evalake.models.session import Session
from evalake.parsing.secrets import redact
from evalake.parsing.templates import MissingVariable, lookup, placeholders
from evalake.records import CONVERSATION_FIELDS, Case, Run, Snapshot
from evalake.runner.grades import grade_trials
from evalake.runner.plan import new_run
from evalake.runner.progress import OnProgress
from evalake.runner.stages import commit, writing_run
from evalake.storage.store import Store


async def regrade(
    parent: Run,
    snapshots: Sequence[Snapshot],
    evaluation: Evaluation,
    grading: Grading,
    store: Store,
    session: Session,
    on_progress: OnProgress = None,
) -> Run:
    """A new run that points at the answers that `parent` has from these variants."""
    parent.require_transcripts()
    cases, outdated = _cases_as_asked(store.cases(parent), evaluation.cases, snapshots)
    if outdated:
        grading.check([*evaluation.cases, *outdated])
    run = new_run(evaluation, "regrade", cases, snapshots, grading)
    run.parent_run_id, run.trials_run_id = parent.run_id, parent.trials_run_id or parent.run_id
    run.trials, run.commit, run.full_suite = parent.trials, parent.commit, parent.full_suite
    if outdated:
        run.warnings.append(
            f"{len(outdated)} of {len(cases)} cases, such as {outdated[0].id}, were re-worded or"
            " deleted since they were answered, and keep the expectations that they had then."
        )
    # Taking over one that stopped keeps the judges' calls that it paid for in the books.
    for earlier in store.runs(evaluation.name):
        if (earlier.status, earlier.kind) == ("interrupted", "regrade") and (
            earlier.parent_run_id == parent.run_id
        ):
            run.run_id = earlier.run_id
    with writing_run(store, run) as writer:
        writer.write_inputs(cases, snapshots)
        await grade_trials(grading, cases, store, writer, session, on_progress)
        commit(store, writer)
    return run


def _cases_as_asked(
    stored: list[Case], today: list[Case], snapshots: Sequence[Snapshot]
) -> tuple[list[Case], list[Case]]:
    """Today's case where it still asks the same, else the stored one; and those stored ones."""
    templates = [each.settings.get(key) for each in snapshots for key in ("prompt", "system")]
    names = {"input", *CONVERSATION_FIELDS, *placeholders(templates)}
    by_id = {case.id: case for case in today}
    cases, outdated = [], []
    for old in stored:
        new = by_id.get(old.id)
        if new and (
            new.input_hash == old.input_hash or all(_same(new, old, name) for name in names)
        ):
            cases.append(new)
        else:
            cases.append(old)
            outdated.append(old)
    return cases, outdated


def _same(new: Case, old: Case, name: str) -> bool:
    def value(case: Case) -> Any:
        try:
            return lookup(case.fields, name)
        except MissingVariable:
            return None

    return bool(redact(value(new)) == value(old))
