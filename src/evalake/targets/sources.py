"""What a Python target's source says about it, without running it."""

import ast
from pathlib import Path

from evalake.parsing.functions import parse_source, workspace_sources

_RECORDING = ("tool", "record_tool_call")


def takes_case(reference: str, base_dir: Path) -> bool | None:
    """Whether the function names `case`. None when its file does not show."""
    name = reference.rpartition(":")[2].strip()
    for tree in _trees(reference, base_dir)[:1]:
        for node in reversed(tree.body):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
                return any(each.arg == "case" for each in (*node.args.args, *node.args.kwonlyargs))
    return None


def records_tools(reference: str, base_dir: Path) -> bool:
    """Whether its code uses the recorder's `tool` or `record_tool_call`, from any copy of it."""
    for tree in _trees(reference, base_dir):
        aliases = {
            node.asname
            for node in ast.walk(tree)
            if isinstance(node, ast.alias) and node.name.endswith("recorder")
        }
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and (node.module or "").endswith("recorder"):
                if any(alias.name in _RECORDING for alias in node.names):
                    return True
            elif isinstance(node, ast.Attribute) and node.attr in _RECORDING:
                owner = ast.unparse(node.value)
                if owner.endswith("recorder") or owner in aliases:
                    return True
    return False


def _trees(reference: str, base_dir: Path) -> list[ast.Module]:
    try:
        return [parse_source(code) for code in workspace_sources(reference, base_dir)]
    except SyntaxError, ValueError:  # loading the function reports it
        return []
