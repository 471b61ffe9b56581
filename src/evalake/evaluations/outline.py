"""What a scheduler needs of an evaluation file, read cheaply and even when the file is invalid."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalake.errors import InputError
from evalake.evaluations.load import read_spec
from evalake.evaluations.schedule_spec import ScheduleSpec
from evalake.evaluations.source import EvaluationSource
from evalake.evaluations.workspace import Workspace, name_in
from evalake.parsing.files import read_text
from evalake.parsing.functions import workspace_files
from evalake.parsing.text import fold
from evalake.parsing.yaml import load_yaml, plain
from evalake.records import content_hash

_STAGE_KEYS = {
    "dataset": ("dataset", "tags", "input", "expected", "question", "contexts", "answer"),
    "grades": ("graders", "evaluators", "assertions", "judge", "plan", "toolkinds", "limits"),
    None: ("name", "description", "production", "gate", "schedule", "skip", "concurrency",
           "timeouts", "timeoutms", "retries", "maxcost"),
}  # fmt: skip
_STAGE_OF = {key: stage for stage, keys in _STAGE_KEYS.items() for key in keys}
_OWN_BLOCK = re.compile(r"^(?:name|schedule)\s*:.*(?:\n[ \t].*|\n$)*", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Outline:
    path: Path
    name: str
    schedule: ScheduleSpec
    skip: bool
    versions: dict[str, str]
    """For `dataset`, `trials` and `grades`: covers their settings and the files that those name."""
    error: str | None


def read_outline(path: Path, workspace: Workspace) -> Outline:
    """It reads no dataset, needs no key and runs none of the user's code."""
    text, error, skip, schedule = "", None, False, ScheduleSpec()
    try:
        text = read_text(path)
        skip = read_spec(EvaluationSource(path, workspace.relative(path), text)).skip
    except InputError as invalid:
        error = str(invalid)
    settings = _settings(text)
    with suppress(InputError):
        schedule = ScheduleSpec.of(settings.get("schedule"))
    parts: dict[str | None, list[Any]] = {"dataset": [], "trials": [], "grades": [], None: []}
    for key, value in settings.items():
        parts[_STAGE_OF.get(key, "trials")] += [key, value, *_file_stamps(value, path.parent)]
    return Outline(
        path=path,
        name=name_in(settings, path),
        schedule=schedule,
        skip=skip,
        versions={stage: content_hash(found) for stage, found in parts.items() if stage},
        error=error,
    )


def _settings(text: str) -> dict[str, Any]:
    """A slip elsewhere in the file must not silence the schedule that would report it."""
    for readable in (text, "\n".join(_OWN_BLOCK.findall(text))):
        with suppress(InputError):
            if isinstance(document := load_yaml(readable, ""), dict):
                return {fold(key): plain(value) for key, value in document.items()}
    return {}


def _file_stamps(setting: Any, base_dir: Path) -> Iterator[tuple[int, int]]:
    if isinstance(setting, dict | list):
        for each in setting.values() if isinstance(setting, dict) else setting:
            yield from _file_stamps(each, base_dir)
    elif isinstance(setting, str) and len(setting) < 500:
        with suppress(InputError, OSError, ValueError):
            is_function = re.fullmatch(r".+:\s*[\w.]+", setting) and "://" not in setting
            for path in workspace_files(setting, base_dir) if is_function else [base_dir / setting]:
                if os.path.isfile(path):  # noqa: PTH113 (never raises)
                    yield path.stat().st_size, path.stat().st_mtime_ns
