"""An evaluation's file, its variants and their cases, as pytest's tree."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from evalake.api.runs import load
from evalake.errors import EvalakeError
from evalake.parsing.secrets import redact
from evalake.pytest_plugin import RUN_PROPERTY
from evalake.pytest_plugin.outcomes import Outcome, read_outcomes
from evalake.pytest_plugin.running import Cell, run_cells

# What pytest reads as syntax in a node id, or cannot print.
_RESERVED = re.compile(r"[%\[\]\x00-\x1f\x7f-\x9f]|:(?=:|$)|^:")


class EvaluationFile(pytest.File):
    def collect(self) -> Iterator[pytest.Collector]:
        option = self.config.getoption
        try:
            self.evaluation = load(self.path, environment=option("evalake_env"))
            names = dict.fromkeys(option("evalake_variant") or self.evaluation.variants)
            variants = [self.evaluation.variant(name) for name in names]
        except EvalakeError as error:
            raise self.CollectError(redact(str(error))) from None
        if not self.evaluation.cases:
            raise self.CollectError(f"{self.evaluation.source.name}: the dataset has no cases.")
        self.add_marker("evalake")
        if self.evaluation.spec.skip and not self.session.isinitpath(self.path):
            self.add_marker(pytest.mark.skip(reason="the evaluation has `skip`"))
        for variant in variants:
            yield VariantCases.from_parent(
                self, name=_node_name(variant.name), file=self, variant=variant.name
            )

    @cached_property
    def outcomes(self) -> dict[Cell, Outcome]:
        """Those of every selected item, from one run that the first of them sets off."""
        cells = {
            item.cell
            for item in self.session.items
            if isinstance(item, CaseItem) and item.path == self.path
            if not item.get_closest_marker("skip")
        }
        try:
            return read_outcomes(run_cells(self.evaluation, cells, self.config), cells)
        except EvalakeError as error:
            message = redact(str(error)).replace("--allow-production", "--evalake-allow-production")
            return dict.fromkeys(cells, Outcome("errored", message))


class VariantCases(pytest.Collector):
    def __init__(self, *, file: EvaluationFile, variant: str, **node: Any) -> None:
        super().__init__(**node)
        self.file, self.variant = file, variant

    def collect(self) -> Iterator[pytest.Item]:
        for case in self.file.evaluation.cases:
            item = CaseItem.from_parent(
                self, name=_node_name(case.id), file=self.file, cell=Cell(self.variant, case.id)
            )
            item.extra_keyword_matches.update(case.tags)
            yield item


class CaseItem(pytest.Function):
    """One case on one variant. As a `Function`, it gets the project's autouse fixtures."""

    def __init__(self, *, file: EvaluationFile, cell: Cell, **node: Any) -> None:
        super().__init__(callobj=lambda: None, **node)
        self.file, self.cell = file, cell

    def setup(self) -> None:
        """What goes wrong here is an error to pytest, and not a failure."""
        super().setup()
        if self.config.getoption("setuponly", False):
            return
        outcome = self.file.outcomes[self.cell]
        if outcome.run_id:
            self.user_properties += [(RUN_PROPERTY, outcome.run_id), ("score", outcome.score)]
        if outcome.label == "errored":
            pytest.fail(outcome.message, pytrace=False)
        if outcome.label == "not_evaluated":
            raise pytest.skip.Exception(outcome.message, _use_item_location=True)

    def runtest(self) -> None:
        outcome = self.file.outcomes[self.cell]
        if outcome.label == "fail":
            pytest.fail(outcome.message, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, " on ".join(map(_node_name, self.cell[::-1]))


def _node_name(name: str) -> str:
    return _RESERVED.sub(lambda match: f"%{ord(match[0]):02X}", name)
