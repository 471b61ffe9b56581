"""Saying what an experiment found."""

import json
from collections.abc import Sequence
from typing import Any

from evalake.records.diagnoses import Culprit

_SHOWN = 600
_TEXTS = {"system": "the system prompt", "prompt": "the prompt template"}


def quoted(value: Any, limit: int = _SHOWN) -> str:
    is_text = isinstance(value, str)
    text = value if is_text else json.dumps(value, ensure_ascii=False, default=str)
    text = text if len(text) <= limit else text[:limit] + "…"
    return f'"{text}"' if is_text else text


def sentence(clause: str) -> str:
    return (
        clause[:1].upper()
        + clause[1:]
        + ("" if clause.removesuffix('"').endswith(tuple(".?!")) else ".")
    )


def what_changed(culprits: Sequence[Culprit]) -> str:
    return " ".join(sentence(_changed(each)) for each in culprits)


def how_to_undo(culprits: Sequence[Culprit]) -> str:
    return " ".join(sentence(_undo(each)) for each in culprits)


def _changed(culprit: Culprit) -> str:
    before, after = quoted(culprit.before), quoted(culprit.after)
    if culprit.line or culprit.production_line:
        text, was = _TEXTS[culprit.setting], culprit.production_line
        return {
            "added": f"line {culprit.line} of {text} was added: {after}",
            "removed": f"production's line {was} was removed from {text}: {before}",
            "changed": f"line {culprit.line} of {text} changed from {before} to {after}",
            "moved": f"line {was} of {text} moved to {culprit.line}: {after}",
        }[culprit.change]
    name = _named(culprit.setting)
    if culprit.change == "moved":
        return f"the order of the tools changed from {before} to {after}"
    if culprit.change != "changed":
        value = "" if _is_tool(culprit) else f" ({after if culprit.before is None else before})"
        return f"{name}{value} was {culprit.change}"
    if _is_tool(culprit):
        old, new = (tool.get("function", tool) for tool in (culprit.before, culprit.after))
        parts = [
            f"its {key} from {quoted(old.get(key))} to {quoted(new.get(key))}"
            for key in dict.fromkeys([*old, *new])
            if old.get(key) != new.get(key)
        ]
        return f"{name} changed: {'; '.join(parts) or 'its form'}"
    return f"{name} changed from {before} to {after}"


def _undo(culprit: Culprit) -> str:
    if culprit.line or culprit.production_line:
        text, before = _TEXTS[culprit.setting], quoted(culprit.before)
        return {
            "added": f"remove line {culprit.line} of {text}: {quoted(culprit.after)}",
            "removed": f"put this line back in {text}: {before}",
            "changed": f"change line {culprit.line} of {text} back to {before}",
            "moved": f"move line {culprit.line} of {text} back to where it was",
        }[culprit.change]
    name = _named(culprit.setting)
    if culprit.change == "moved":
        return "put the tools back in their old order"
    if culprit.change == "added":
        return f"remove {name}"
    if _is_tool(culprit):
        return f"put back production's version of {name}"
    return f"set {name} back to {quoted(culprit.before)}"


def _is_tool(culprit: Culprit) -> bool:
    return culprit.setting.startswith("tools.")


def _named(setting: str) -> str:
    root, _, name = setting.partition(".")
    if root in ("tools", "params"):
        return f"the {'tool' if root == 'tools' else 'parameter'} {name}"
    return _TEXTS.get(setting) or ("the model" if setting == "model" else f"the setting {setting}")
