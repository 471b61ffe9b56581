"""Which variables a template reads: the evaluation's own, or the process's."""

from collections.abc import Collection, Iterable
from typing import Any

from evalake.evaluations.environments import choose_environment
from evalake.evaluations.spec import EvaluationSpec
from evalake.parsing.secrets import REFERENCE, SECRET_NAME
from evalake.parsing.templates import placeholders
from evalake.parsing.text import as_text, fold


def variable_names(spec: EvaluationSpec, *, private: bool = False) -> set[str]:
    """Folded, over all its environments. A `private` one holds a secret or reads the process's."""
    named = (choose_environment(spec.environments, name).variables for name in spec.environments)
    return {
        fold(name)
        for scope in (spec.vars, *named)
        for name, value in scope.items()
        if not private or SECRET_NAME.search(name) or REFERENCE.search(str(value))
    }


def variables_read(
    templates: Any, known: Collection[str] = (), names: Iterable[str] = ()
) -> set[str]:
    """The placeholders that read one of the `known` variables, or any of the process's.

    `names` are those of further placeholders.
    """
    own = {
        f"{{{{{name}}}}}"
        for name in placeholders(templates).union(names)
        if fold(name) in known or fold(name.partition(".")[0]) in known
    }
    return own | {each[0] for each in REFERENCE.finditer(as_text(templates)) if each["kind"]}
