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
    # A judge may be given as {provider, name, temperature} too.
    judge = definitions["JudgeSpec"]
    judge["properties"] |= definitions["InlineModel"]["properties"]
    judge["required"] = []
    for definition in (top, *definitions.values()):
        _match_the_loader(definition)
    top["patternProperties"] = {r"^(\$schema$|x-)": {}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **top,
        "title": "evalake evaluation",
        "$defs": definitions,
    }


def _match_the_loader(definition: dict[str, Any]) -> None:
    """Keys may be in camel case, one value stands for a list of one, and other keys are refused."""
    properties = definition["properties"]
    for name, described in list(properties.items()):
        if described.get("type") == "array" and "items" in described:
            described = {"anyOf": [described, described["items"]]}
        first, *rest = name.split("_")
        properties[name] = properties[first + "".join(map(str.title, rest))] = described
    definition["additionalProperties"] = False
