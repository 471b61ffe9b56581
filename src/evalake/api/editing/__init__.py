"""Editing an evaluation: its settings, prompts, cases and secrets."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalake.api.common import WorkspaceLike
from evalake.errors import InputError, KeyPath
from evalake.evaluations.editing import guard
from evalake.evaluations.editing.cases import edited_dataset, edited_records, row_changes
from evalake.evaluations.editing.draft import Draft, EditConflict as EditConflict, read_exactly
from evalake.evaluations.editing.impact import Impact as Impact, impact_of
from evalake.evaluations.editing.paths import inside, locate
from evalake.evaluations.editing.secrets import forget_unused, place_tickets, save_secrets
from evalake.evaluations.editing.text import parsed
from evalake.evaluations.editing.values import value_at
from evalake.evaluations.environments import choose_environment
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.workspace import Workspace, evaluation_name
from evalake.parsing.json import MAX_DEPTH
from evalake.parsing.secrets import redact
from evalake.parsing.yaml import plain
from evalake.records import Case
from evalake.targets.variant import Variant

Key = str | KeyPath
"""`gate.min_score`; or, where a name has a dot in it, `("variants", "gpt-4.1", "model")`."""


class Edit(Struct, kw_only=True):
    """Changes that are saved together or not at all."""

    text: str | None = None
    """The whole file."""
    keys: dict[Key, Any] = {}
    """Each value replaces what is at its key. None removes the key."""
    prompts: dict[str, str] = {}
    """A variant's system prompt, written to its `system_file` if it has one."""
    secrets: dict[Key, str] = {}
    """Such as `variants.v1.api_key` or `variants.v1.headers.X-Token`. They go to the vault."""
    add_cases: list[dict[str, Any]] = []
    update_cases: dict[str, dict[str, Any]] = {}
    """By id, the fields that change. None removes a field."""
    delete_cases: list[str] = []

    def __repr__(self) -> str:
        return "Edit(...)"  # it may hold secrets


class Opened(Struct, kw_only=True):
    """An evaluation as it is on disk. `text` and `settings` hold whatever was typed in the file."""

    name: str
    path: str
    version: str
    """Covers the file, its dataset and its prompt files."""
    text: str
    settings: dict[str, Any]
    cases: list[Case] = []
    prompts: dict[str, str] = {}
    """Each variant's system prompt."""
    inputs: list[str] = []
    """The fields of a case that its variants are asked."""
    environments: dict[str, bool] = {}
    """Whether each is marked production."""
    problem: str | None = None
    """Why it could not be run."""
    cases_read_only: str | None = None
    """Why its cases cannot be edited."""


class Saved(Struct, kw_only=True):
    path: str
    version: str
    impact: Impact
    added_ids: list[str] = []


def open_evaluation(
    file: str | Path, *, environment: str | None = None, workspace: WorkspaceLike = None
) -> Opened:
    """Read an evaluation for editing, valid or not. `file` is a name or a path in the workspace."""
    draft = read_draft(file, workspace)
    document = plain(draft.document)
    opened = Opened(
        name=evaluation_name(draft.path),
        path=draft.name,
        version=draft.version(),
        text=draft.text,
        settings=document if isinstance(document, dict) else {},
    )
    evaluation: Evaluation | None
    try:
        evaluation = draft.load(environment)
    except InputError as error:
        evaluation, opened.problem = loaded(draft, environment), redact(str(error))
    if evaluation:
        variants, named = evaluation.variants, evaluation.spec.environments
        opened.cases = evaluation.cases
        opened.prompts = {name: v.settings.get("system") or "" for name, v in variants.items()}
        opened.inputs = list(dict.fromkeys(n for v in variants.values() for n in inputs_of(v)))
        opened.environments = {name: choose_environment(named, name).production for name in named}
    try:
        draft.dataset()
    except InputError as error:
        opened.cases_read_only = str(error)
    return opened


def inputs_of(variant: Variant) -> list[str]:
    """The fields of a case that fill its prompts."""
    names = {name.partition(".")[0] for name in variant.variables} - set(variant.context.variables)
    return sorted(names if variant.templates.message_names else names | {"input"})


def evaluation_version(file: str | Path, *, workspace: WorkspaceLike = None) -> str:
    return read_draft(file, workspace).version()


def preview_edit(
    file: str | Path,
    edit: Edit,
    *,
    trusted: bool = False,
    environment: str | None = None,
    workspace: WorkspaceLike = None,
) -> Impact:
    """Check an edit as `save_edit` would, and say what it will cost to re-run. Nothing changes."""
    draft = read_draft(file, workspace)
    old = loaded(draft, environment)
    return impact_of(old, apply_edit(draft, old, edit, trusted, environment)[0])


def save_edit(
    file: str | Path,
    edit: Edit,
    *,
    version: str | None,
    trusted: bool = False,
    environment: str | None = None,
    workspace: WorkspaceLike = None,
) -> Saved:
    """Check an edit and write it. `EditConflict` when the files are no longer at `version`.

    With a `version` of None, the edit applies to the files as they are now. Unless it is
    `trusted`, it may not name code, files outside the workspace or variables of the environment.
    """
    draft = read_draft(file, workspace)
    with draft.locked():
        before, draft = Draft.read(draft.workspace, draft.path), read_draft(draft.path, workspace)
        version = require_version(before, version)
        old = loaded(draft, environment)
        new, tickets = apply_edit(draft, old, edit, trusted, environment)
        impact = impact_of(old, new)
        require_version(before, version)  # a text editor takes no lock
        save_secrets(new, tickets, by_path(edit.secrets))
        draft.save()
        forget_unused(before.text, draft.workspace)
        added = new.cases[len(new.cases) - len(edit.add_cases) :]
        return Saved(
            path=draft.name,
            version=draft.version(),
            impact=impact,
            added_ids=[case.id for case in added],
        )


def read_draft(file: str | Path, workspace: WorkspaceLike) -> Draft:
    found = Workspace.find(workspace)
    return Draft.read(found, locate(found, file))


def require_version(draft: Draft, version: str | None) -> str:
    current = draft.version()
    if version not in (None, current):
        raise EditConflict(
            f"{draft.name}, its cases or its prompt were changed elsewhere after you opened it."
            " Nothing was saved. Open it again."
        )
    return current


def loaded(draft: Draft, environment: str | None = None) -> Evaluation | None:
    with suppress(InputError):
        return draft.load(environment, check=False)
    return None


def by_path(values: dict[Key, Any]) -> dict[KeyPath, Any]:
    return {tuple(k.split(".")) if isinstance(k, str) else tuple(k): v for k, v in values.items()}


def apply_edit(
    draft: Draft, old: Evaluation | None, edit: Edit, trusted: bool, environment: str | None
) -> tuple[Evaluation, dict[KeyPath, str]]:
    """Make the edit on the draft, and check the result. Also returns the tickets of its secrets."""
    original = draft.document if draft.path.exists() else None
    keys = by_path(edit.keys)
    keys = dict(zip(keys, as_data(list(keys.values())), strict=True))
    if edit.text is not None:
        newline = "\r\n" if "\r\n" in draft.text else "\n"
        draft.text = as_data(edit.text).replace("\r\n", "\n").replace("\n", newline)
    changes_cases = bool(edit.add_cases or edit.update_cases or edit.delete_cases)
    if changes_cases:
        if edit.text is not None or any(at[:1] in ((), ("dataset",)) for at in keys):
            raise InputError("Save the change to the file first, and then that to its cases.")
        old = old or draft.load(environment, check=False)
        _edit_cases(draft, old, edit)
    draft.change(keys)
    tickets = place_tickets(draft, by_path(edit.secrets)) if edit.secrets else {}
    if not trusted:
        document = parsed(draft.text, draft.name)
        guard.check_settings(original, document, draft.path.parent, draft.workspace)
    for variant, prompt in as_data(edit.prompts).items():
        _edit_prompt(draft, variant, prompt)
    new = draft.load(environment)
    if not trusted:
        guard.check_grader_variables(original, document, new.spec)
        earlier = old.variants.values() if old else ()
        guard.check_prompts(earlier, new.variants.values(), new.spec)
    if old and changes_cases:
        expected = len(old.cases) + len(edit.add_cases) - len(set(edit.delete_cases))
        if len(new.cases) < expected:
            raise InputError(
                "A case would be left out: it is empty, or beyond the dataset's limit. Nothing"
                " was saved."
            )
    return new, tickets


def as_data(value: Any) -> Any:
    """As plain JSON values, which is what a file can hold."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
        level = [value := json.loads(text)]
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"This cannot be written to a file: {error}") from None
    for _ in range(MAX_DEPTH // 2):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [v for each in nested for v in (each.values() if type(each) is dict else each)]
    if level:
        raise InputError(f"A value nests more than {MAX_DEPTH // 2} levels deep.")
    return value


def _edit_cases(draft: Draft, old: Evaluation, edit: Edit) -> None:
    spec, path = draft.dataset()
    add, update = as_data(edit.add_cases), as_data(edit.update_cases)
    changes = row_changes(spec, old.cases, add, update, edit.delete_cases)
    if path is None:
        is_list = isinstance(value_at(draft.document, ("dataset",)), list)
        at = ("dataset",) if is_list else ("dataset", "records")
        draft.change({at: edited_records(spec.records or (), changes)})
    else:
        draft.others[path] = edited_dataset(path, read_exactly(path), spec, changes)


def _edit_prompt(draft: Draft, variant: str, prompt: str) -> None:
    settings = value_at(draft.document, ("variants", variant))
    if settings is None:
        if value_at(draft.document, ("variants",)):
            raise InputError(f'{draft.name} has no variant "{variant}".')
        nested = value_at(draft.document, ("prompt", "system")) is not None
        draft.change({("prompt", "system") if nested else ("system",): prompt or None})
    elif isinstance(file := value_at(settings, ("system_file",)), str):
        path = inside(draft.workspace, draft.path.parent / file)
        if path.suffix.lower() not in (".md", ".txt", ".prompt", ".j2", ""):
            raise InputError(f"{file} is not a .md or .txt file, so it is read-only here.")
        newline = "\r\n" if path.is_file() and "\r\n" in read_exactly(path) else "\n"
        draft.others[path] = prompt.replace("\r\n", "\n").replace("\n", newline)
    else:
        draft.change({("variants", variant, "system"): prompt or None})
