"""Versions: the variants of an evaluation."""

from typing import Any

from fastapi import APIRouter, HTTPException
from msgspec.structs import asdict

from evalake.api.common import open_store
from evalake.api.projects.changes import add_variant, changed_variant
from evalake.gate.diff import diff_variants
from evalake.gate.sides import baseline_snapshot
from evalake.server import bodies, replies
from evalake.server.ids import id_of
from evalake.server.work import Served

router = APIRouter(tags=["Versions"])

_KEYS = {"system_prompt": "system", "code_sha": "commit"}


def change_of(body: bodies.Change, shape: type[bodies.Change]) -> dict[str, Any]:
    """The fields of `shape` that were given, under a variant's names for them."""
    given = body.model_dump(exclude_unset=True, include=set(shape.model_fields))
    if given.get("endpoint"):
        given["endpoint"] = {k: v for k, v in given["endpoint"].items() if v is not None}
    return {_KEYS.get(key, key): value for key, value in given.items()}


@router.post("/versions", status_code=201)
def create_version(body: bodies.NewVersion, work: Served) -> replies.Version:
    """Copy production with these changes. A project's first version is production."""
    with work.lock:
        project = work.project(body.project_id)
        if body.label in project.variants:
            raise HTTPException(409, f'There is a version "{body.label}" already.')
        settings = changed_variant(project, project.production, change_of(body, bodies.Draft))
        label = add_variant(project, settings, body.label)
    return get_version(id_of(project.name, label), work)


@router.get("/versions/{id}")
def get_version(id: str, work: Served) -> replies.Version:
    """Its settings as they stand in the files."""
    project, label = work.version(id)
    snapshot = project.evaluation.variant(label).snapshot
    return replies.Version(
        id=id_of(project.name, label),
        project_id=id_of(project.name),
        label=label,
        is_production=label == project.production,
        target=snapshot.target,
        model=snapshot.model,
        system_prompt=snapshot.settings.get("system"),
        code_sha=snapshot.commit,
        note=snapshot.note,
        hash=snapshot.variant_hash,
        settings=snapshot.settings,
    )


@router.get("/versions/{id}/diff")
def diff_version(id: str, work: Served, against: str | None = None) -> replies.Diff:
    """What differs from the version `against`, by default from production."""
    project, label = work.version(id)
    if against is None and (baseline := project.baseline):
        before = baseline_snapshot(open_store(work.workspace), baseline, project.production)
    else:
        before = project.evaluation.variant(work.label_in(project, against)).snapshot
    changes = diff_variants(before, project.evaluation.variant(label).snapshot)
    return replies.Diff(changes=[replies.SettingChange(**asdict(each)) for each in changes])
