"""Editing an evaluation: its settings, prompts, cases and secrets."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalake.api.common import WorkspaceLike
from evalake.errors import InputError
from evalake.evaluations.editing.draft import Draft, EditConflict as EditConflict
from evalake.evaluations.editing.edit import Edit as Edit, apply_edit, by_path
from evalake.evaluations.editing.impact import Impact as Impact, impact_of
from evalake.evaluations.editing.paths import locate
from evalake.evaluations.editing.secrets import forget_unused, save_secrets
from evalake.evaluations.environments import choose_environment
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.workspace import Workspace, evaluation_name
from evalake.parsing.secrets import redact
from evalake.parsing.yaml import plain
from evalake.records import Case
from evalake.targets.variant import Variant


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
    grading_warnings: list[str] = []
    """As `validate` gives them, such as for a case's field that no grader reads."""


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
        evaluation, opened.problem = _loaded(draft, environment), redact(str(error))
    if evaluation:
        variants, named = evaluation.variants, evaluation.spec.environments
        opened.cases = evaluation.cases
        opened.prompts = {name: v.settings.get("system") or "" for name, v in variants.items()}
        opened.inputs = list(dict.fromkeys(n for v in variants.values() for n in _inputs_of(v)))
        opened.environments = {name: choose_environment(named, name).production for name in named}
    try:
        draft.dataset()
    except InputError as error:
        opened.cases_read_only = str(error)
    return opened


def _inputs_of(variant: Variant) -> list[str]:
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
    old = _loaded(draft, environment)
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
        before, draft = read_draft(draft.path, workspace), read_draft(draft.path, workspace)
        version = require_version(before, version)
        old = _loaded(draft, environment)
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
            grading_warnings=new.grading.warnings,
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


def _loaded(draft: Draft, environment: str | None = None) -> Evaluation | None:
    with suppress(InputError):
        return draft.load(environment, check=False)
    return None
