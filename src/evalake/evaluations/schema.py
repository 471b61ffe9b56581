"""The JSON Schema of an evaluation file, for editors."""

from typing import Any

import msgspec

from evalake.evaluations.spec import EvaluationSpec
from evalake.graders import registry


def evaluation_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(EvaluationSpec)
    definitions = schema["$defs"]
    grader = {
        "anyOf": [
            {"type": "string", "description": "A check, such as: calls get_order"},
            {"type": "object", "properties": {"type": {"enum": sorted(registry.all_types())}}},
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
