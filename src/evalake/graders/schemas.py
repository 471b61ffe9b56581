"""Graders of a reply's JSON: that it is there, its type and its schema."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from evalake.graders.text import Missing, TextGrader
from evalake.parsing.json import decode_json, find_json, parse_json
from evalake.parsing.text import show
from evalake.records import Case, Grade

if TYPE_CHECKING:
    from jsonschema_rs import Validator

JsonType = Literal["string", "number", "integer", "boolean", "array", "object", "null"]

_TYPES: dict[type, JsonType] = {str: "string", float: "number", int: "number", bool: "boolean",
                                list: "array", dict: "object"}  # fmt: skip
_MAX_PROBLEM = 200


def compile_schema(schema: Any) -> Validator:
    """A validator that fetches nothing. Raises `ValueError`."""
    schema = decode_json(schema)
    if not isinstance(schema, dict | bool):
        raise ValueError(f"the schema must be a JSON object, not {show(schema)}")
    return _compile(msgspec.json.encode(schema))


@lru_cache(maxsize=1024)
def _compile(schema: bytes) -> Validator:
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(msgspec.json.decode(schema), offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"the JSON Schema is not valid: {str(error).splitlines()[0]}") from None


def schema_problem(validator: Validator, value: Any) -> str | None:
    """The first way in which the value breaks the schema."""
    if validator.is_valid(value):
        return None
    error = next(iter(validator.iter_errors(value)))
    path = "".join(f"[{key}]" if type(key) is int else f".{key}" for key in error.instance_path)
    message = error.message
    if len(message) > _MAX_PROBLEM:  # it starts with the value, and ends with the rule
        message = f"{message[: _MAX_PROBLEM // 2]}…{message[-_MAX_PROBLEM // 2 :]}"
    return f"at ${path}, {message}"


def _schema_like(example: Any) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": _TYPES.get(type(example), "null")}
    if isinstance(example, dict):
        schema["properties"] = {key: _schema_like(item) for key, item in example.items()}
        schema["required"] = list(example)
    elif isinstance(example, list) and example:
        shapes = {msgspec.json.encode(shape): shape for shape in map(_schema_like, example)}
        first, *others = shapes.values()
        schema["items"] = {"anyOf": [first, *others]} if others else first
    return schema


class IsJson(TextGrader, frozen=True, kw_only=True):
    """Pass when the reply holds JSON: whole, in a code fence, or from its first `{` to last `}`.

    With `strict`, the whole reply must be JSON.
    """

    type = "is-json"

    strict: bool = False

    def inspect(self, value: Any, case: Case) -> Grade:
        try:
            if isinstance(value, str):
                (parse_json if self.strict else find_json)(value)
        except ValueError:
            return Grade.of(False, f"is not valid JSON: {show(value)}")
        return Grade.of(True, "is valid JSON")


class JsonSchema(TextGrader, frozen=True, kw_only=True):
    """Pass when the reply's JSON fits `schema`. A `$ref` is never fetched.

    With no `schema`, it must have the keys and types of the case's `expected`; with neither, it
    must be an object or a list.
    """

    type = "json-schema"

    schema: Any = None

    def __post_init__(self) -> None:
        TextGrader.__post_init__(self)
        self.__dict__["validator"] = None if self.schema is None else compile_schema(self.schema)

    def inspect(self, value: Any, case: Case) -> Grade:
        try:
            value = find_json(value) if self.path is None else value
        except ValueError:
            return Grade.of(False, f"is not valid JSON: {show(value)}")
        validator = self.__dict__["validator"]
        if validator is None:
            example = decode_json(case.get("expected"))
            structured = isinstance(example, dict | list)
            validator = compile_schema(
                _schema_like(example) if structured else {"type": ["object", "array"]}
            )
        problem = schema_problem(validator, value)
        return Grade.of(problem is None, problem or "fits the schema")


class Type(TextGrader, frozen=True, kw_only=True):
    """Pass when the reply's JSON, or the value at `path`, has the `expected` type.

    A reply that holds no JSON is a string.
    """

    type = "type"

    expected: JsonType | None

    def inspect(self, value: Any, case: Case) -> Grade:
        try:
            value = find_json(value) if self.path is None else value
        except ValueError:
            value = str(value)
        found, expected = _TYPES.get(value.__class__, "null"), self.expected or "null"
        if found == expected or (found == "number" and expected == "integer" and value % 1 == 0):
            return Grade.of(True, f"is of type {expected}")
        return Grade.of(False, f"is of type {found}, expected {expected}")


class Exists(TextGrader, frozen=True, kw_only=True):
    """Pass when `path` or `extract` finds a value, even null; with neither, a reply with text."""

    type = "exists"

    def pick(self, reply: str | None) -> Any:
        try:
            return TextGrader.pick(self, reply)
        except Missing as missing:
            if reply is None:
                raise
            return missing

    def inspect(self, value: Any, case: Case) -> Grade:
        if isinstance(value, Missing):
            return Grade.of(False, "does not exist")
        if self.path is None and self.extract is None and not value.strip():
            return Grade.of(False, "is empty")
        return Grade.of(True, f"is {show(value)}")
