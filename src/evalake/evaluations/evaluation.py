"""An evaluation, loaded and ready to run."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import asdict

from evalake.errors import InputError, KeyPath, NotFoundError, SettingError, suggest
from evalake.evaluations.environments import Environment
from evalake.evaluations.source import EvaluationSource
from evalake.evaluations.spec import EvaluationSpec
from evalake.evaluations.workspace import Workspace
from evalake.graders.grading import Grading
from evalake.models.model import Model
from evalake.models.spec import Limits
from evalake.parsing.settings import build
from evalake.records import Case, content_hash
from evalake.targets.spec import TargetContext
from evalake.targets.variant import Variant


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    name: str
    source: EvaluationSource
    workspace: Workspace
    spec: EvaluationSpec
    environment: Environment
    context: TargetContext
    limits: Limits
    cases: list[Case]
    variants: dict[str, Variant]
    grading: Grading
    grading_with: Callable[[Sequence[Model]], Grading]
    """The grading when these models are tested too: a judge never grades its own model."""
    grader_places: list[KeyPath]

    @property
    def path(self) -> Path:
        return self.source.path

    def variant(self, name: str) -> Variant:
        if name not in self.variants:
            raise NotFoundError(
                f'{self.source.name} has no variant "{name}". {suggest(name, self.variants)}'
            )
        return self.variants[name]

    def select_cases(
        self,
        *,
        tags: Collection[str] = (),
        case_ids: Collection[str] = (),
        limit: int | None = None,
    ) -> list[Case]:
        """The first `limit` cases with any of the tags and one of the ids, in dataset order."""
        cases = self.cases
        if case_ids:
            known, wanted = {case.id for case in cases}, set(case_ids)
            for case_id in sorted(wanted - known):
                raise NotFoundError(
                    f'{self.source.name} has no case "{case_id}". {suggest(case_id, known)}'
                )
            cases = [case for case in cases if case.id in wanted]
        if tags:
            folded = {tag.casefold() for tag in tags}
            cases = [case for case in cases if any(tag.casefold() in folded for tag in case.tags)]
        return cases[:limit]

    def check(
        self,
        variants: Sequence[Variant],
        cases: Sequence[Case],
        *,
        grading: Grading | None = None,
        calls: bool = True,
        allow_production: bool = False,
        limits: Limits | None = None,
    ) -> None:
        """Refuse now whatever would go wrong later. Without `calls`, no key is needed."""
        self.check_variants(variants, cases, calls=calls, allow_production=allow_production)
        # All cases, so that a variable which only unselected ones have is still known.
        grading = grading or self.grading
        with self.source.placing(), placing_graders(self.grader_places):
            grading.check(self.cases, calls=calls)
        if calls and (limits or self.limits).max_cost is not None:
            with self.source.placing():
                for model in (*(v.model for v in variants if v.model), *grading.models):
                    model.check_priced()
            customer = self.context.customer_model
            if customer and any(isinstance(case.get("customer"), dict) for case in cases):
                with self.source.placing("customer_model"):
                    Model(customer, self.context.variables).check_priced()

    def check_variants(
        self,
        variants: Sequence[Variant],
        cases: Sequence[Case],
        *,
        calls: bool = True,
        allow_production: bool = False,
    ) -> None:
        endpoint = next((v for v in variants if v.spec.target == "endpoint"), None)
        if calls and endpoint and self.environment.production and not allow_production:
            raise InputError(
                f'The environment "{self.environment.name}" is marked production, and variant'
                f' "{endpoint.name}" calls its endpoint. To go ahead, add --allow-production.'
            )
        for variant in variants:
            with self.source.placing(*variant_place(self.spec, variant.name)):
                variant.check(cases, calls=calls)

    def limits_with(self, **given: float | None) -> Limits:
        """The file's limits, with those given in their place."""
        chosen = {name: value for name, value in given.items() if value is not None}
        return build(Limits, asdict(self.limits) | chosen)


def dataset_hash(cases: Sequence[Case]) -> str:
    return content_hash(sorted((case.id, case.content_hash) for case in cases))


def variant_place(spec: EvaluationSpec, name: str) -> KeyPath:
    return ("variants", name) if name in spec.variants else ("model",) if spec.model else ()


@contextmanager
def placing_graders(places: Sequence[KeyPath]) -> Iterator[None]:
    """Graders come from several keys; turn an index in the joined list back into its place."""
    try:
        yield
    except SettingError as error:
        if error.at and isinstance(error.at[0], int) and error.at[0] < len(places):
            raise SettingError(error.cause, (*places[error.at[0]], *error.at[1:])) from None
        raise
