"""Reading the fields of a judge's reply. Whatever is off the scale or the list is a ValueError."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from evalake.graders.judges.asking import fence, object_schema
from evalake.graders.judges.evidence import joined
from evalake.graders.judges.judge import Question
from evalake.parsing.text import as_text, show

TEXT = {"type": "string"}
NUMBER = {"type": "number"}


class Verdict(NamedTuple):
    score: float
    """From 0 to 1."""
    reason: str
    label: str | None = None


class Ruling(NamedTuple):
    """The verdict on one item of a list."""

    text: str
    verdict: str
    reason: str


def read_number(reply: dict[str, Any], field: str, low: float = 0, high: float = 1) -> float:
    value = _required(reply, field)
    try:
        number = float(as_text(value))
    except ValueError:
        raise ValueError(f'"{field}" is {show(value)}, not a number') from None
    if not low <= number <= high:
        raise ValueError(f'"{field}" is {show(value)}, off the scale of {low:g} to {high:g}')
    return number


def read_label(reply: dict[str, Any], field: str, labels: Iterable[str]) -> str:
    value = _required(reply, field)
    known = {label.strip().casefold(): label for label in labels}
    label = known.get(as_text(value).strip().casefold())
    if label is None:
        raise ValueError(f'"{field}" is {show(value)}, not one of {", ".join(known.values())}')
    return label


def read_string(reply: dict[str, Any], field: str) -> str:
    value = _required(reply, field)
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f'"{field}" must be text that is not blank')
    return value.strip()


def read_reason(reply: dict[str, Any], field: str = "reasoning") -> str:
    """The judge's reason under any usual name. A verdict stands without one."""
    names = (field, "reasoning", "reason", "justification", "explanation")
    return next((as_text(reply[name]).strip() for name in names if reply.get(name)), "")


def score_question(
    task: str,
    material: str,
    criteria: str = "",
    field: str = "score",
    reason_field: str = "reasoning",
    scale: tuple[float, float] = (0, 1),
) -> Question[Verdict]:
    low, high = scale

    def read(reply: dict[str, Any]) -> Verdict:
        score = (read_number(reply, field, low, high) - low) / (high - low)
        return Verdict(round(score, 9), read_reason(reply, reason_field))

    # The reason comes first, so that the model has reasoned before it commits to a verdict.
    form = f'{{"{reason_field}": "<why, briefly>", "{field}": <a number from {low:g} to {high:g}>}}'
    schema = object_schema({reason_field: TEXT, field: NUMBER})
    return Question(task, material, form, schema, read, criteria)


def label_question(
    task: str, material: str, criteria: str, field: str, reason_field: str, scores: dict[str, float]
) -> Question[Verdict]:
    def read(reply: dict[str, Any]) -> Verdict:
        label = read_label(reply, field, scores)
        return Verdict(scores[label], read_reason(reply, reason_field), label)

    labels = sorted(scores)
    form = f'{{"{reason_field}": "<why, briefly>", "{field}": {_one_of(labels)}}}'
    schema = object_schema({reason_field: TEXT, field: TEXT | {"enum": labels}})
    return Question(task, material, form, schema, read, criteria)


def list_question(
    task: str, material: str, noun: str, items: Sequence[str], labels: Sequence[str]
) -> Question[list[Ruling]]:
    """Asks for a verdict on each of `items`, and accepts nothing less."""

    def read(reply: dict[str, Any]) -> list[Ruling]:
        given = _required(reply, "verdicts")
        if not isinstance(given, list) or not all(isinstance(each, dict) for each in given):
            raise ValueError('"verdicts" must be a list of objects')
        by_number = {read_number(each, "number", 1, len(items)): each for each in given}
        if len(given) != len(items) or by_number.keys() != set(range(1, len(items) + 1)):
            raise ValueError(
                f"it needs exactly one verdict for each {noun}, numbered 1 to {len(items)}, "
                f"and has {len(given)} for {len(by_number)} of them"
            )
        return [
            Ruling(item, read_label(by_number[n], "verdict", labels), read_reason(by_number[n]))
            for n, item in enumerate(items, 1)
        ]

    listed = [f"{noun.title()} {n}:\n{fence(noun, item)}" for n, item in enumerate(items, 1)]
    form = (
        f'{{"verdicts": [{{"number": 1, "reason": "<why, briefly>", "verdict": {_one_of(labels)}}}'
        f", ...]}}, with exactly one entry for each numbered {noun}."
    )
    ruling = object_schema(
        {"number": {"type": "integer"}, "reason": TEXT, "verdict": TEXT | {"enum": list(labels)}}
    )
    schema = object_schema({"verdicts": {"type": "array", "items": ruling}})
    return Question(task, joined(material, *listed), form, schema, read)


def _required(reply: dict[str, Any], field: str) -> Any:
    if reply.get(field) is None:
        raise ValueError(f'it has no "{field}"')
    return reply[field]


def _one_of(labels: Iterable[str]) -> str:
    return " | ".join(f'"{label}"' for label in labels)
