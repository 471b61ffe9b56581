"""An edit, and making it on a draft."""

from typing import Any

from msgspec import Struct

from evalake.errors import InputError, KeyPath
from evalake.evaluations.editing import guard
from evalake.evaluations.editing.cases import edited_dataset, edited_records, row_changes
from evalake.evaluations.editing.draft import Draft, read_exactly
from evalake.evaluations.editing.paths import inside
from evalake.evaluations.editing.secrets import place_tickets
from evalake.evaluations.editing.text import parsed
from evalake.evaluations.editing.values import as_data, value_at
from evalake.evaluations.evaluation import Evaluation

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
