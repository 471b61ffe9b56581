"""Starter cases for an evaluation: drafted by a model, picked by the user."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalake.api.common import WorkspaceLike, open_store
from evalake.api.drafts import draft_cases
from evalake.datasets import DatasetSpec
from evalake.datasets.appending import Added, append_rows
from evalake.errors import InputError, NotFoundError, suggest
from evalake.evaluations.environments import choose_environment
from evalake.evaluations.load import read_spec, variant_specs
from evalake.evaluations.source import EvaluationSource
from evalake.evaluations.spec import EvaluationSpec
from evalake.evaluations.workspace import Workspace
from evalake.parsing.files import read_text
from evalake.parsing.secrets import expand
from evalake.records.suggestions import Suggestions


def suggest_cases(
    file: str | Path,
    *,
    rules: str | None = None,
    variant: str | None = None,
    count: int = 8,
    model: Any = None,
    environment: str | None = None,
    workspace: WorkspaceLike = None,
) -> Suggestions:
    """Draft cases from a variant's prompt and `rules`. The dataset need not exist yet.

    `model` (`provider/name`, or a model's keys) writes them; by default the evaluation's judge.
    The drafts are stored for `add_suggested_cases`, and the dataset is not changed.
    """
    source, spec = _read(file, workspace)
    with source.placing():
        variants = variant_specs(spec)
        variables = spec.vars | choose_environment(spec.environments, environment).variables
    name = variant or spec.production or next(iter(variants))
    if name not in variants:
        raise NotFoundError(f'{source.name} has no variant "{name}". {suggest(name, variants)}')
    if not (model := model or spec.judge):
        raise InputError(
            f"No model is named to draft the cases. Give --model provider/name, or add a judge "
            f"to {source.name}."
        )
    chosen = variants[name]
    prompt_file = chosen.system_file and source.path.parent / expand(chosen.system_file, variables)
    drafted = draft_cases(
        model=model,
        system=read_text(prompt_file) if prompt_file else chosen.system,
        rules=rules,
        prompt=chosen.prompt,
        tools=chosen.tools,
        count=count,
        judged=spec.judge is not None,
        variables=variables,
    )
    suggestions = replace(drafted, path=source.name)
    open_store(workspace).append(suggestions)
    return suggestions


def add_suggested_cases(
    file: str | Path,
    numbers: Iterable[int] | None = None,
    *,
    to: str | Path | None = None,
    workspace: WorkspaceLike = None,
) -> Added:
    """Add the newest drafts with these numbers, or all, to the evaluation's dataset or to `to`.

    No call is made, and a draft that is already there is not added again.
    """
    source, spec = _read(file, workspace)
    lists = open_store(workspace).entries(Suggestions, path=source.name)
    if not lists:
        raise NotFoundError(f"There are no drafts to pick from. Run: evalake suggest {source.name}")
    rows = {draft.number: draft.row for draft in lists[-1].drafts}
    picked = {}
    for number in rows if numbers is None else numbers:
        if number not in rows:
            raise InputError(f"There is no draft {number}. They go from 1 to {len(rows)}.")
        picked[number] = rows[number]
    records = list(picked.values())
    if to is not None:
        return append_rows(Path(to), records, skip_known=True)
    dataset = spec.dataset and DatasetSpec.of(spec.dataset)
    if not dataset or dataset.path is None:
        raise InputError(f"The dataset of {source.name} is not a file. Name one with --to.")
    if dataset.id_field:
        records = [row | {dataset.id_field: row["id"]} for row in records]
    path = source.path.parent / expand(dataset.path, spec.vars)
    return append_rows(path, records, skip_known=True)


def _read(file: str | Path, workspace: WorkspaceLike) -> tuple[EvaluationSource, EvaluationSpec]:
    found = Workspace.find(workspace)
    path = found.locate_one(file)
    source = EvaluationSource(path, found.relative(path), read_text(path))
    return source, read_spec(source)
