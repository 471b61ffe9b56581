"""What the keys of a TestPion file stand for."""

from typing import Any

from msgspec.structs import asdict, replace

from evalake.errors import SettingError
from evalake.evaluations.spec import EvaluationSpec, InlineModel
from evalake.graders.judges import read_judge
from evalake.models.spec import ModelSpec
from evalake.parsing.messages import read_contexts
from evalake.parsing.templates import MissingVariable, lookup
from evalake.records import Case, content_hash
from evalake.records.cases import ANSWERED
from evalake.targets.spec import VariantSpec

RAG_PROMPT = (
    "Answer the question from the documents alone. Cite the documents that you use as [id].\n\n"
    "Documents:\n{{contexts_with_ids}}\n\nQuestion: {{question}}"
)


def model_variants(spec: EvaluationSpec) -> dict[str, VariantSpec]:
    """One variant per top-level model, named after it."""
    if spec.model is None:
        return {}
    if spec.variants:
        raise SettingError("give `model` or `variants`, not both", ("model",))
    variants = {}
    for model in spec.model if isinstance(spec.model, list) else [spec.model]:
        variant = VariantSpec(model=model) if isinstance(model, str) else _variant(model)
        if variant.model in variants:
            raise SettingError(
                f"{variant.model} is listed twice. Name each under `variants`.", ("model",)
            )
        variants[str(variant.model)] = variant
    return variants


def _variant(model: InlineModel) -> VariantSpec:
    # A judge is written in the same ways.
    read = read_judge({key: value for key, value in asdict(model).items() if value is not None})
    return VariantSpec(**{name: getattr(read, name) for name in ModelSpec.__struct_fields__})


def response_format(spec: EvaluationSpec) -> dict[str, Any] | None:
    wanted = spec.response_format
    if wanted is None or wanted.type == "text":
        return None
    if wanted.schema is None:
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": wanted.schema}}


def own_fields(spec: EvaluationSpec) -> dict[str, Any]:
    """The one case of a file with no dataset. Beside a dataset, they are variables."""
    fields = dict(spec.input) if isinstance(spec.input, dict) else {}
    for name in ("input", "expected", "question", "contexts", "answer"):
        if (value := getattr(spec, name)) is not None:
            fields.setdefault(name, value)
    return fields


def rag_case(case: Case, spec: EvaluationSpec) -> Case:
    """Its question may be under `query` or `input`, and an `answer` is a recorded output.

    That is graded in place of a top-level `model`. Named `variants` are always asked.
    """
    fields = dict(case.fields)
    if (question := _first(case, "question", "query", "input")) is not None:
        fields["question"] = question
        fields.setdefault("input", question)
    if (answer := _first(case, "answer")) is not None:
        fields.setdefault("output", answer)
        if answer != "" and spec.model is not None:
            fields[ANSWERED] = True
    if contexts := read_contexts(case.get("contexts")):
        fields["contexts_with_ids"] = "\n".join(f"[{each.id}] {each.text}" for each in contexts)
    return replace(case, fields=fields, input_hash=content_hash([case.input_hash, question]))


def _first(case: Case, *names: str) -> Any:
    for name in names:
        try:
            return lookup(case.fields, name)
        except MissingVariable:
            continue
    return None


def implied_graders(spec: EvaluationSpec, has_expected: bool) -> list[dict[str, Any]]:
    """Those that `type`, `responseFormat` and `limits` add."""
    added: list[dict[str, Any]] = []
    if spec.response_format and spec.response_format.schema is not None:
        added.append(
            {
                "type": "json-schema",
                "name": "response-format",
                "schema": spec.response_format.schema,
            }
        )
    for name, grader in {
        "latency_ms": {"type": "latency"},
        "tokens": {"type": "tokens"},
        "output_tokens": {"type": "tokens", "field": "output"},
        "cost": {"type": "cost"},
    }.items():
        if (most := getattr(spec.limits, name)) is not None:
            added.append({**grader, "name": f"limits.{name}", "max": most})
    if spec.graders or spec.evaluators or spec.assertions:
        return added
    if spec.type == "rag":
        kinds = ["context-precision", "groundedness", "answer-relevance"]
        kinds += ["context-recall"] if has_expected else []
        return [
            *({"type": kind} for kind in kinds),
            {"type": "citation", "required": False},
            *added,
        ]
    # A limit must not switch off the comparison that a file with no graders gets.
    if has_expected and (added or spec.expected is not None):
        templated = isinstance(spec.expected, str) and "{{" in spec.expected
        expected = spec.expected if templated else "{{expected}}"
        return [{"type": "exact-match", "expected": expected, "ignore_case": True}, *added]
    return added
