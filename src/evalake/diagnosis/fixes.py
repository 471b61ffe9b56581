"""Fixes to a variant: the patch, the edits that make it, and the trial on passing cases."""

import json
from functools import partial
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from evalake.diagnosis import lines
from evalake.diagnosis.lab import Lab
from evalake.diagnosis.noise import Noise
from evalake.diagnosis.search import Inconclusive
from evalake.errors import Stopped
from evalake.evaluations.evaluation import Evaluation
from evalake.parsing.files import read_text
from evalake.parsing.text import plural
from evalake.records import content_hash
from evalake.records.change_tests import Counts
from evalake.records.diagnoses import OWNERS, Cause, Edit, Fix
from evalake.targets.variant import Variant

_KINDS: dict[Cause, Literal["prompt", "tool"]] = {"prompt_issue": "prompt", "tool_issue": "tool"}
_EDITABLE = ("system", "prompt", "tools", "model", "price", "params", "response_format",
             "max_steps", "version")  # fmt: skip
_NOT_COMPARED = ("system_file", "source_hash", "commit", "note")


def advice(cause: Cause, summary: str) -> Fix:
    return Fix(kind="advice", owner=OWNERS[cause], summary=summary)


def file_hash(path: Path) -> str:
    return content_hash(path.read_bytes())


def variant_fix(lab: Lab, fixed: Variant, cause: Cause, summary: str) -> Fix:
    """What turns the candidate into `fixed`. It has edits only if the files hold the candidate."""
    evaluation, snapshot = lab.evaluation, lab.candidate.snapshot
    before, after = snapshot.settings, fixed.snapshot.settings
    keys = [key for key in dict.fromkeys([*before, *after]) if key not in _NOT_COMPARED]
    keys = [key for key in keys if before.get(key) != after.get(key)]
    today = evaluation.variants.get(lab.records.name)
    editable = (
        today is not None
        and today.hash == snapshot.variant_hash
        # What is stored has its secrets masked, and must not be written over them.
        and all(key in _EDITABLE and after.get(key) == fixed.settings.get(key) for key in keys)
    )
    named = today.spec.system_file if today and editable else before.get("system_file")
    patches, edits = [], []
    for key in keys:
        own_file = key == "system" and named is not None
        path = evaluation.context.base_dir / str(named) if own_file else evaluation.path
        file = evaluation.workspace.relative(path)
        old, new = _text(before.get(key)), _text(after.get(key))
        patches.append(lines.patch(file if own_file else f"{file}#{key}", old, new))
        if editable and _is_as_loaded(path, old if own_file else None, evaluation):
            edit = Edit(file=file, file_hash=file_hash(path), setting=key)
            if key in ("system", "prompt") and old and (new or own_file):
                edit.splices = lines.splices(old, new)
            else:
                edit.value = after.get(key)
            edits.append(edit)
    return Fix(
        kind=_KINDS.get(cause, "setting"),
        owner=OWNERS[cause],
        summary=summary,
        patch="".join(patches) or None,
        edits=edits if len(edits) == len(keys) else [],
    )


async def tried_on_sample(lab: Lab, fix: Fix, fixed: Variant, noise: Noise, size: int = 5) -> Fix:
    """The fix, `confirmed` if it breaks no case of a sample that passes now.

    The caller must have shown that it makes the failing case pass. See `on_case`.
    """
    tried = 0
    for case in lab.sample:
        if tried == size:
            break
        try:
            counts = Counts()
            passes = partial(lab.passes, fixed, case, noise, counts, accept=2)
            if not await passes(reject=20):
                # Only a case that still passes without the fix was broken by it.
                if not await lab.passes(lab.candidate, case, noise, Counts(), accept=8, reject=8):
                    continue
                if not await passes(reject=5_000):
                    detail = f'It breaks the case "{case.id}", which then passed {counts} trials.'
                    return replace(fix, status="failed", detail=detail)
        except Inconclusive:
            continue
        except Stopped as stop:
            return replace(fix, detail=f"It was not tried on enough passing cases: {stop}.")
        tried += 1
    if tried:
        detail = f"{plural(tried, 'passing case')} still passed."
    elif lab.sample:
        return replace(fix, detail="No passing case could be scored with it.")
    else:
        detail = "There is no passing case that it could be tried on."
    return replace(fix, status="confirmed", detail=detail)


def on_case(fix: Fix, counts: Counts) -> Fix:
    if fix.kind == "advice":
        return fix
    return replace(fix, detail=f"With it the case passed {counts} new trials. {fix.detail}".strip())


def _is_as_loaded(path: Path, text: str | None, evaluation: Evaluation) -> bool:
    """A file may be edited while a diagnosis runs."""
    return path.is_file() and read_text(path) == (evaluation.source.text if text is None else text)


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
