"""What differs between two variants, setting by setting."""

import difflib
import json
from typing import Any

from evalake.records import Snapshot
from evalake.records.change_tests import SettingChange

_ONE_LINE = 70


def diff_variants(before: Snapshot, after: Snapshot) -> list[SettingChange]:
    old, new = _settings(before), _settings(after)
    return [
        _change(name, old.get(name), new.get(name))
        for name in dict.fromkeys([*old, *new])
        if old.get(name) != new.get(name)
    ]


def _settings(snapshot: Snapshot) -> dict[str, Any]:
    """One entry per parameter, endpoint option and tool, so that each is compared by itself."""
    flat: dict[str, Any] = {}
    for key, value in snapshot.settings.items():
        if key == "tools":
            for position, tool in enumerate(value):
                flat[f"tools.{tool.get('function', tool).get('name', position)}"] = tool
        elif isinstance(value, dict) and key != "response_format":
            flat.update({f"{key}.{name}": item for name, item in value.items()})
        elif key != "system_file":  # what the file held is under `system`
            flat[key] = value
    return flat


def _change(setting: str, before: Any, after: Any) -> SettingChange:
    old, new = _lines(before), _lines(after)
    diff = None
    if max(len(old), len(new)) > 1 or any(len(line) > _ONE_LINE for line in (*old, *new)):
        diff = "\n".join(list(difflib.unified_diff(old, new, lineterm="", n=2))[2:]) or None
    return SettingChange(setting=setting, before=before, after=after, diff=diff)


def _lines(value: Any) -> list[str]:
    if value is None:
        return []
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return text.splitlines()
