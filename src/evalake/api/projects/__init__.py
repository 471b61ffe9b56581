"""An evaluation as a remote caller sees it: over HTTP, or as a coding agent."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from evalake.api.common import open_store
from evalake.api.editing import Edit, Saved, save_edit
from evalake.errors import InputError, NotFoundError, SettingError, suggest
from evalake.evaluations.editing.draft import Draft
from evalake.evaluations.editing.paths import locate, named_files
from evalake.evaluations.editing.values import dotted
from evalake.evaluations.environments import Environment, choose_environment
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.load import read_spec, variant_specs
from evalake.evaluations.source import EvaluationSource
from evalake.evaluations.spec import EvaluationSpec
from evalake.evaluations.workspace import Workspace, evaluation_name
from evalake.gate.sides import find_baseline
from evalake.parsing.files import read_text
from evalake.parsing.secrets import expand, redact
from evalake.parsing.yaml import plain
from evalake.records import Baseline, Snapshot
from evalake.records.change_tests import PRODUCTION
from evalake.targets import credentials
from evalake.targets.base import settings_of
from evalake.targets.spec import VariantSpec


@dataclass(frozen=True)
class Project:
    """Its files are all in the workspace. It may have no case and no variant yet."""

    draft: Draft
    spec: EvaluationSpec
    environments: list[Environment]

    @property
    def name(self) -> str:
        return (self.spec.name or "").strip() or self.draft.path.stem

    @property
    def file(self) -> str:
        return self.draft.name

    @cached_property
    def evaluation(self) -> Evaluation:
        return self.draft.load(check=False)

    @cached_property
    def variants(self) -> dict[str, VariantSpec]:
        return variant_specs(self.spec) if self.spec.variants or self.spec.model else {}

    @property
    def baseline(self) -> Baseline | None:
        """Stored production."""
        return find_baseline(open_store(self.draft.workspace), self.name, None, PRODUCTION)

    def stored_snapshots(self) -> list[Snapshot]:
        """Those of stored production, in every environment."""
        store = open_store(self.draft.workspace)
        found = (find_baseline(store, self.name, e.name, PRODUCTION) for e in self.environments)
        return [one for each in found if each for one in store.snapshots(store.run(each.run_id))]

    @cached_property
    def production(self) -> str | None:
        """The variant that is production in the files."""
        if self.spec.production or len(self.variants) <= 1:
            return self.spec.production or next(iter(self.variants), None)
        stored = self.baseline
        return stored.variant if stored and stored.variant in self.variants else None

    def variant_name(self, name: str | None) -> str:
        """The name, checked; by default production's."""
        name = name or self.production
        if name is None:
            missing = "does not say which is production" if self.variants else "has none"
            raise InputError(f"This needs a variant, and {self.file} {missing}.")
        if name not in self.variants:
            hint = suggest(name, self.variants)
            raise NotFoundError(f'{self.file} has no variant "{name}". {hint}')
        return name

    def written(self, name: str) -> credentials.Settings:
        """A variant's settings without the file's own `prompt` and `system`, which a copy gets."""
        written = self.spec.variants.get(name, self.variants[name])
        return settings_of(VariantSpec(model=written) if isinstance(written, str) else written)

    def templates(self, name: str) -> list[Any]:
        spec = self.variants[name]
        system = read_text(self.draft.path.parent / spec.system_file) if spec.system_file else None
        return [spec.prompt, spec.system, system, getattr(spec.endpoint, "body", None)]

    def save(self, edit: Edit, *, trusted: bool = False) -> Saved:
        workspace = self.draft.workspace
        return save_edit(self.file, edit, version=None, trusted=trusted, workspace=workspace)

    def settings(self) -> dict[str, Any]:
        """How it is graded and gated, with no key."""
        spec = self.spec
        graders = plain([*spec.graders, *spec.evaluators, *spec.assertions])
        return {
            "description": spec.description,
            "trials": spec.trials,
            "graders": redact(credentials.stored({"graders": graders}))["graders"],
            "gate": msgspec.to_builtins(spec.gate),
            "judge": getattr(spec.judge, "model", spec.judge),
            "customer_model": getattr(spec.customer_model, "model", spec.customer_model),
            "tool_kinds": spec.tool_kinds,
            "environments": list(spec.environments),
        }

    def check_environment(self, name: str | None, allow_production: bool) -> None:
        """Whatever the target: a Python function can reach production too."""
        if choose_environment(self.spec.environments, name).production and not allow_production:
            raise InputError(
                f'The environment "{name}" is marked production. It can be called only when the'
                " server is started with --allow-production."
            )


def open_project(workspace: Workspace, name: str | None) -> Project:
    """The evaluation with this name or path; with none, the only one."""
    if name is None:
        paths = workspace.evaluation_files()
        if len(paths) != 1:
            raise InputError(f"Name a project. {_nearest(workspace, '')}")
        name = workspace.relative(paths[0])
    try:
        draft = Draft.read(workspace, locate(workspace, name))
    except NotFoundError:
        raise NotFoundError(f'There is no project "{name}". {_nearest(workspace, name)}') from None
    source = EvaluationSource(draft.path, draft.name, draft.text)
    spec = read_spec(source)
    with source.placing():
        names = [None, *spec.environments]
        project = Project(draft, spec, [choose_environment(spec.environments, n) for n in names])
    _require_inside(project)
    return project


def list_projects(workspace: Workspace) -> list[tuple[str, str]]:
    """The name and the file of each, valid or not. A link that leads outside is left out."""
    return [
        (evaluation_name(path), workspace.relative(path))
        for path in workspace.evaluation_files()
        if path.resolve().is_relative_to(workspace.root)
    ]


def describe_project(workspace: Workspace, name: str, file: str) -> dict[str, Any]:
    """A line for a list. It reads no dataset."""
    row: dict[str, Any] = {"name": name, "path": file}
    try:
        project = open_project(workspace, file)
    except InputError as error:
        return row | {"error": redact(str(error))}
    return row | {"description": project.spec.description, "production": project.production}


def _nearest(workspace: Workspace, name: str) -> str:
    return suggest(name, [each for each, _ in list_projects(workspace)])


def _require_inside(project: Project) -> None:
    draft = project.draft
    for at, text in named_files(draft.document):
        for environment in project.environments:
            with suppress(SettingError):  # with a variable unset, it cannot be read either
                file = expand(text, project.spec.vars | environment.variables).replace("\\", "/")
                if at[-1] in ("python", "function"):
                    file = file.rpartition(":")[0].strip() or file
                path = os.path.realpath(draft.path.parent / os.path.expanduser(file))  # noqa: PTH111 (never raises)
                if not Path(path).is_relative_to(draft.workspace.root):
                    raise InputError(
                        f"{draft.name}: {dotted(at)} is outside the workspace. Start the server in"
                        " a folder that holds it."
                    )
