"""Choosing the model for each grader that needs one."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from evalake.errors import SettingError
from evalake.graders.judges.judge import Judge, ModelJudge
from evalake.graders.judges.spec import JudgeSpec, read_judge
from evalake.models.model import Model
from evalake.models.spec import ModelSpec
from evalake.records import content_hash

# What hosts add around a model's name: `us.anthropic.` before it; a date or revision after it.
_HOST_PREFIX = re.compile(r"^(?:[a-z]+\.)+(?=[a-z])")
_REVISION = re.compile(r"(?:[-@](?:\d{8}|\d{4}-\d\d-\d\d|latest))?(?:-v\d+:\d+|:latest|:free)?$")


class Panel:
    """The judges of one evaluation. `models` and `warnings` grow as graders are bound."""

    def __init__(
        self,
        judge: JudgeSpec | None,
        tested_models: Sequence[Model] = (),
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        self.warnings: list[str] = []
        self._default, self._tested, self._variables = judge, tested_models, variables
        self._models: dict[str, Model] = {}
        self._judges: dict[str, Judge] = {}

    @property
    def models(self) -> list[Model]:
        """The models that the bound graders call."""
        return list(self._models.values())

    def bind[G](self, grader: G) -> G:
        """The grader with its model attached. One that needs none comes back unchanged."""
        with_model = getattr(grader, "with_model", None)
        return grader if with_model is None else with_model(self)

    def model(self, spec: ModelSpec) -> Model:
        key = content_hash(spec)
        if key not in self._models:
            self._models[key] = Model(spec, self._variables)
        return self._models[key]

    def judge(self, own: Any = None, temperature: float | None = None) -> Judge:
        """The judge that a grader names, else (for None or True) the evaluation's."""
        if isinstance(own, Judge):
            return own
        key = content_hash([own, temperature])
        if key not in self._judges:
            spec = self._choose(own)
            if temperature is not None:
                params = spec.params | {"temperature": temperature}
                spec = msgspec.structs.replace(spec, params=params)
            self._judges[key] = ModelJudge(self.model(spec))
        return self._judges[key]

    def _choose(self, own: Any) -> ModelSpec:
        if own is not None and own is not True:
            try:
                return self._impartial(read_judge(own))
            except SettingError as error:
                raise error.under("judge") from None
        if self._default is None:
            raise SettingError(
                "this grader needs a judge, and no model is a default. Name one in the "
                "evaluation, or on the grader: judge: {model: provider/name}"
            )
        try:
            return self._impartial(self._default)
        except SettingError as error:
            # The path leads into the evaluation's `judge`, and not into this grader.
            raise SettingError(str(error.under("judge")) if error.at else error.cause) from None

    def _impartial(self, spec: JudgeSpec) -> ModelSpec:
        chosen: ModelSpec = spec
        model = Model(spec, self._variables)
        if self._is_tested(model):
            fallback = spec.fallback or (self._default and self._default.fallback)
            own = f"the judge, {model.name}, is also being tested"
            if fallback is None:
                raise SettingError(
                    f"{own}, and a judge never grades its own model. Add another model to the "
                    "judge's settings: fallback: {model: provider/name}"
                )
            chosen, model = fallback, Model(fallback, self._variables)
            if self._is_tested(model):
                raise SettingError(
                    f"{own}, and so is its fallback, {model.name}. A judge never grades its own "
                    "model: name a fallback that no variant uses"
                )
            self._warn(f"Every variant is judged by the fallback, {model.name}: {own}.")
        if kin := sorted({m.name for m in self._tested if m.family and m.family == model.family}):
            self._warn(
                f"The judge, {model.name}, is of the same family as {', '.join(kin)}. Judges can "
                "favour answers like their own, so lean on the other graders."
            )
        return chosen

    def _is_tested(self, model: Model) -> bool:
        return any(_bare_name(each.name) == _bare_name(model.name) for each in self._tested)

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _bare_name(name: str) -> str:
    """The same for one model through any provider, and for its dated snapshots."""
    name = _HOST_PREFIX.sub("", name.rpartition("/")[2].lower())
    return _REVISION.sub("", name).replace(".", "-")
