"""Reading an evaluation file. Nothing is called, and none of the user's code runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalake.datasets import DatasetSpec, load_cases
from evalake.errors import InputError, KeyPath, SettingError, suggest
from evalake.evaluations import testpion
from evalake.evaluations.environments import choose_environment
from evalake.evaluations.evaluation import Evaluation, placing_graders, variant_place
from evalake.evaluations.schedule_spec import ScheduleSpec
from evalake.evaluations.source import EvaluationSource
from evalake.evaluations.spec import EvaluationSpec, Prompt
from evalake.evaluations.workspace import Workspace, name_in
from evalake.graders.grading import Grading
from evalake.graders.judges import read_judge
from evalake.models.model import Model
from evalake.models.params import read_numbers
from evalake.models.spec import Limits, ModelSpec
from evalake.parsing.files import read_text
from evalake.parsing.patterns import compile_regex
from evalake.parsing.settings import build
from evalake.parsing.text import fold
from evalake.parsing.yaml import load_yaml
from evalake.records import Case
from evalake.targets.spec import TargetContext, VariantSpec
from evalake.targets.variant import Variant, build_variant
from evalake.targets.writes import Writes

DATASET_VARIANT = "dataset"


def load_evaluation(
    path: Path,
    *,
    environment: str | None = None,
    workspace: Workspace | None = None,
    text: str | None = None,
) -> Evaluation:
    """Load the file, or `text` as though it were saved there."""
    workspace = workspace or Workspace.find()
    path = path.resolve()
    source = EvaluationSource(
        path, workspace.relative(path), read_text(path) if text is None else text
    )
    spec = read_spec(source)
    with source.placing():
        chosen = choose_environment(spec.environments, environment)
        customer = spec.customer_model
        context = TargetContext(
            base_dir=path.parent,
            variables={**spec.vars, **testpion.own_fields(spec), **chosen.variables},
            customer_model=ModelSpec(model=customer) if isinstance(customer, str) else customer,
            tool_error_pattern=_checked_pattern(spec.tool_error_pattern),
            writes=Writes(spec.tool_kinds),
        )
        variants = _variants(spec, source, context)
    prompt_names = [name for variant in variants.values() for name in variant.variables]
    with source.placing("dataset"):
        cases = _cases(spec, context, prompt_names)
    graders = _graders(spec, cases, context)

    def grading_with(models: Sequence[Model]) -> Grading:
        with source.placing(), placing_graders(list(graders)):
            return Grading(
                list(graders.values()),
                base_dir=path.parent,
                plan=spec.plan,
                judge=read_judge(spec.judge) if spec.judge else None,
                variables=context.variables,
                tool_kinds=spec.tool_kinds,
                tested_models=[*(v.model for v in variants.values() if v.model), *models],
                prompt_names=prompt_names,
            )

    return Evaluation(
        name=name_in({"name": spec.name}, path),
        source=source,
        workspace=workspace,
        spec=spec,
        environment=chosen,
        context=context,
        limits=_limits(spec),
        cases=cases,
        variants=variants,
        grading=grading_with(()),
        grading_with=grading_with,
        grader_places=list(graders),
    )


def read_spec(source: EvaluationSource) -> EvaluationSpec:
    """The file's own settings, checked, without reading the files that it names."""
    document = load_yaml(source.text, source.name)
    if not isinstance(document, dict):
        raise InputError(
            f"{source.name}: an evaluation holds keys such as dataset, variants and graders."
        )
    # Editors' schema links, and holders of YAML anchors.
    settings = {
        key: value for key, value in document.items() if not key.startswith(("$schema", "x-"))
    }
    for key, value in settings.items():
        if fold(key) == "judge" and value:
            with source.placing(key):
                settings[key] = read_judge(value)
    with source.placing():
        spec = build(EvaluationSpec, settings)
    with source.placing("schedule"):
        ScheduleSpec.of(spec.schedule)
    # From the setting as loaded, so that an inline cell such as 1.50 stays as typed.
    dataset = next((value for key, value in settings.items() if fold(key) == "dataset"), None)
    return (
        replace(spec, dataset=DatasetSpec.of(dataset)) if isinstance(dataset, dict | list) else spec
    )


def variant_specs(spec: EvaluationSpec) -> dict[str, VariantSpec]:
    """Each variant's settings, with the file's own `prompt` and `system` folded in."""
    written = testpion.model_variants(spec) or {
        name: VariantSpec(model=variant) if isinstance(variant, str) else variant
        for name, variant in spec.variants.items()
    }
    written = written or {DATASET_VARIANT: VariantSpec()}
    specs = {}
    for name, variant in written.items():
        try:
            specs[name] = _with_defaults(variant, spec)
        except SettingError as error:
            raise error.under(*variant_place(spec, name)) from None
    return specs


def _variants(
    spec: EvaluationSpec, source: EvaluationSource, context: TargetContext
) -> dict[str, Variant]:
    variants = {}
    for name, variant in variant_specs(spec).items():
        with source.placing(*variant_place(spec, name)):
            variants[name] = build_variant(name, variant, context)
    if spec.production is not None and spec.production not in variants:
        hint = suggest(spec.production, variants)
        raise SettingError(f'unknown variant "{spec.production}". {hint}', ("production",))
    return variants


def _with_defaults(variant: VariantSpec, spec: EvaluationSpec) -> VariantSpec:
    if isinstance(spec.prompt, Prompt):
        prompt: str | None = spec.prompt.template
        system = spec.prompt.system or spec.system
    else:
        prompt, system = spec.prompt, spec.system
    if prompt is None and spec.type == "rag" and variant.target == "model":
        prompt = testpion.RAG_PROMPT
    return replace(
        variant,
        params=read_numbers(variant.params),
        prompt=prompt if variant.prompt is None else variant.prompt,
        system=system if variant.system is None and not variant.system_file else variant.system,
        response_format=variant.response_format or testpion.response_format(spec),
    )


def _cases(spec: EvaluationSpec, context: TargetContext, input_names: list[str]) -> list[Case]:
    dataset = spec.dataset
    if dataset is None:
        if not (fields := testpion.own_fields(spec)):
            raise SettingError("missing. Name a file of cases, such as `dataset: cases.csv`.")
        dataset = DatasetSpec(records=[{"id": "1", **fields}])
    if spec.type == "rag":
        input_names = [*input_names, "question", "query", "contexts"]
    cases = load_cases(
        DatasetSpec.of(dataset),
        context.base_dir,
        input_names=input_names,
        variables=context.variables,
    )
    if spec.type == "rag":
        cases = [testpion.rag_case(case, spec) for case in cases]
    if spec.tags:
        cases = [
            replace(case, tags=tuple(dict.fromkeys((*case.tags, *spec.tags)))) for case in cases
        ]
    return cases


def _graders(spec: EvaluationSpec, cases: list[Case], context: TargetContext) -> dict[KeyPath, Any]:
    graders: dict[KeyPath, Any] = {
        (key, index): grader
        for key in ("graders", "evaluators", "assertions")
        for index, grader in enumerate(getattr(spec, key))
    }
    has_expected = "expected" in context.variables or any(
        isinstance(case.get("expected"), str | int | float) for case in cases
    )
    for grader in testpion.implied_graders(spec, has_expected):
        graders[(grader.get("name", grader["type"]),)] = grader
    return graders


def _limits(spec: EvaluationSpec) -> Limits:
    given: dict[str, Any] = {
        "concurrency": spec.concurrency,
        "timeout_s": spec.timeout_s or (spec.timeout_ms and spec.timeout_ms / 1000),
        "retries": spec.retries,
        "max_cost": spec.max_cost,
    }
    return Limits(**{key: value for key, value in given.items() if value is not None})


def _checked_pattern(pattern: str | None) -> str | None:
    try:
        return pattern and compile_regex(pattern).pattern
    except ValueError as error:
        raise SettingError(str(error), ("tool_error_pattern",)) from None
