"""Comparing how two stored columns behaved. Nothing here makes a call."""

from evalake.api.common import WorkspaceLike, file_of, open_store
from evalake.api.comparisons import RunLike, select
from evalake.comparison.behaviour import compare_behaviour
from evalake.comparison.columns import choose_columns
from evalake.errors import InputError
from evalake.evaluations.load import read_spec
from evalake.evaluations.source import EvaluationSource
from evalake.evaluations.workspace import Workspace
from evalake.parsing.files import read_text
from evalake.records import Run
from evalake.records.behaviour import Behaviour


def behaviour(run: RunLike, baseline: RunLike, *, workspace: WorkspaceLike = None) -> Behaviour:
    """How a column went about its cases, and what it did with its tools, against a baseline's.

    Name a run that has several variants as `RUN:VARIANT`. Tool kinds are corrected by the
    `tool_kinds` of the evaluation's file as it is now.
    """
    found = Workspace.find(workspace)
    store = open_store(found)
    chosen = select(store, run)
    columns = choose_columns(store, [chosen], select(store, baseline, chosen.run))
    pairs = [(column.baseline, column) for column in columns if column.baseline]
    if not pairs:
        raise InputError("The baseline is that same column. Name another run, or RUN:VARIANT.")
    before, after = pairs[0]
    if len(pairs) > 1:
        raise InputError(
            f"Run {after.run.run_id} has several variants. Pick one: {':'.join(after.key)}"
        )
    asked = {case.id: case.input_hash for case in store.iter_cases(before.run)}
    cases = (case for case in store.iter_cases(after.run) if asked.get(case.id) == case.input_hash)
    kinds, warnings = _tool_kinds(found, after.run)
    compared = compare_behaviour(
        store, (before.run, before.variant), (after.run, after.variant), cases, kinds
    )
    compared.warnings += warnings
    return compared


def _tool_kinds(workspace: Workspace, run: Run) -> tuple[dict[str, str], list[str]]:
    if run.path is None:
        return {}, []
    try:
        path = file_of(run, workspace)
        return read_spec(
            EvaluationSource(path, workspace.relative(path), read_text(path))
        ).tool_kinds, []
    except InputError as error:
        return {}, [f"Every tool's kind was guessed from its name. {error}"]
