"""Applying the fix of a diagnosis to the workspace's files."""

from typing import Any

from evalake.api import editing
from evalake.api.common import WorkspaceLike, file_of
from evalake.api.diagnoses import get_diagnosis
from evalake.api.runs import evaluation_of
from evalake.diagnosis.fixes import file_hash
from evalake.diagnosis.lines import spliced
from evalake.errors import InputError
from evalake.evaluations.editing.edit import Edit, Key
from evalake.evaluations.workspace import Workspace
from evalake.records.diagnoses import AppliedFix, Diagnosis


def apply_fix(diagnosis_id: str, *, workspace: WorkspaceLike = None) -> AppliedFix:
    """Write a diagnosis's fix. It refuses when a file has changed since it was diagnosed."""
    found = Workspace.find(workspace)
    diagnosis = get_diagnosis(diagnosis_id, workspace=found)
    fix = diagnosis.fix
    if fix.status == "failed":
        raise InputError(f"This fix did not hold when it was tried. {fix.detail}")
    if not fix.edits:
        how = (
            "Its patch is for settings that the files do not hold" if fix.patch else "It is advice"
        )
        raise InputError(f"{how}, so there is nothing to apply: {fix.summary}")
    file = file_of(diagnosis, found)
    version = editing.evaluation_version(file, workspace=found)
    for each in fix.edits:
        path = found.root / each.file
        if not path.is_file() or file_hash(path) != each.file_hash:
            raise _changed(each.file)
    editing.save_edit(
        file,
        _edit(diagnosis, found),
        version=version,
        # A variant's fix is production's own settings or prompt text; a case cannot run code.
        trusted=True,
        environment=diagnosis.environment,
        workspace=found,
    )
    files = list(dict.fromkeys(each.file for each in fix.edits))
    return AppliedFix(diagnosis_id=diagnosis_id, case_id=diagnosis.case_id, files=files, fix=fix)


def _edit(diagnosis: Diagnosis, workspace: Workspace) -> Edit:
    edits, name = diagnosis.fix.edits, diagnosis.variant_name
    if diagnosis.fix.kind == "test":
        return Edit(update_cases={diagnosis.case_id: {e.setting: e.value for e in edits}})
    evaluation = evaluation_of(diagnosis, workspace)
    variant = evaluation.variant(name)
    # The fix was proved on all of the variant's settings, wherever they are written.
    if variant.hash != diagnosis.variant_hash:
        raise _changed(f'The variant "{name}"')
    values: dict[str, Any] = {
        each.setting: spliced(variant.settings.get(each.setting) or "", each.splices)
        if each.splices
        else each.value
        for each in edits
    }
    prompts = {name: values.pop("system") or ""} if "system" in values else {}
    if values and name not in evaluation.spec.variants:
        raise InputError(f"{diagnosis.path} has no `variants` to edit. {diagnosis.fix.summary}")
    if values and isinstance(written := evaluation.spec.variants[name], str):
        given = {key: value for key, value in values.items() if value is not None}
        return Edit(keys={("variants", name): {"model": written} | given}, prompts=prompts)
    keys: dict[Key, Any] = {("variants", name, key): v for key, v in values.items()}
    return Edit(keys=keys, prompts=prompts)


def _changed(what: str) -> InputError:
    return editing.EditConflict(
        f"{what} has changed since it was diagnosed, so nothing was applied. If the case still"
        " fails, test again for a fix that fits."
    )
