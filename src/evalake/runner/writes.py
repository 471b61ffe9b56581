"""Finding out, before any call, whether the user's service has a write tool."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from evalake.errors import InputError, StoreError
from evalake.evaluations.evaluation import Evaluation
from evalake.parsing.expected import expected_of
from evalake.storage.files import collect
from evalake.storage.store import Store

_RECENT_RUNS = 5


def learn_writes(evaluation: Evaluation, store: Store) -> None:
    if any(variant.acts for variant in evaluation.variants.values()):
        evaluation.context.writes.learn(_tools(evaluation, store))


def _tools(evaluation: Evaluation, store: Store) -> Iterator[str]:
    """Those that the evaluation names, and those that its latest runs called."""
    yield from evaluation.spec.tool_kinds
    for variant in evaluation.variants.values():
        yield from (str(tool.get("function", tool).get("name")) for tool in variant.spec.tools)
    for case in evaluation.cases:
        with suppress(InputError):  # it is refused when it is selected
            yield from evaluation.grading.tools_named(case)
            expected = expected_of(case)
            for tools in expected.required_tools, expected.forbidden_tools, expected.tool_sequence:
                yield from tools or ()
    finished = (run for run in store.runs(evaluation.name) if run.status == "finished")
    for run in islice(finished, _RECENT_RUNS):
        with suppress(StoreError):
            names = store.scan("tool_calls", run).select("name").unique()
            yield from sorted(collect(names, store.folder(run.run_id))["name"])
