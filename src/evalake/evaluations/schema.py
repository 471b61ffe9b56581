"""The JSON Schema of an evaluation file, for editors."""

from typing import Any

import msgspec

from evalake.evaluations.spec import EvaluationSpec
from evalake.graders.registry import grader_classes


def evaluation_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(EvaluationSpec)
    definitions = schema["$defs"]
    types = sorted(name for cls in grader_classes() for name in (cls.type, *cls.aliases))
    negated = [f"not-{name}" for name in types if f"not-{name}" not in types]
    grader = {
        "anyOf": [
            {"type": "string", "description": "A check, such as: calls get_order"},
            {"type": "object", "properties": {"type": {"enum": [*types, *negated]}}},
        ]
    }
    top = definitions.pop("EvaluationSpec")
    for key in ("graders", "evaluators", "assertions"):
        top["properties"][key]["items"] = grader
    # One value stands for a list of one.
    for definition in (top, *definitions.values()):
        for name, described in list(definition.get("properties", {}).items()):
            if described.get("type") == "array" and "items" in described:
                definition["properties"][name] = {"anyOf": [described, described["items"]]}
    # A judge may be given as {provider, name} instead.
    definitions["JudgeSpec"]["required"] = []
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **top,
        "title": "evalake evaluation",
        "$defs": definitions,
    }
