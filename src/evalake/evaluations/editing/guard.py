"""What an edit from a form or a request may not do.

It may not run code, read outside the workspace, put a secret in a file, or send a variable of
the environment or a key anywhere new. Whoever edits the file's own text may do all of these.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalake.errors import InputError, KeyPath, SettingError
from evalake.evaluations.editing.paths import GRADER_KEYS, inside, named_files
from evalake.evaluations.editing.values import dotted, fingerprint, value_at
from evalake.evaluations.editing.variables import variable_names, variables_read
from evalake.evaluations.spec import EvaluationSpec
from evalake.evaluations.workspace import Workspace
from evalake.graders.code import Command, Python
from evalake.graders.language import read_check
from evalake.graders.registry import find_grader
from evalake.parsing import vault
from evalake.parsing.secrets import REFERENCE
from evalake.parsing.templates import placeholders
from evalake.parsing.text import fold
from evalake.targets import credentials
from evalake.targets.variant import Variant

_BY_HAND = "Edit the file's text to do that."
# Folded. In these, `${NAME}` is plain text.
_DATA = ("prompt", "system", "tools", "responseformat", "note", "records", "name", "description")
_VARIABLES = ("environments", "vars")
# Top-level fields that are variables too.
_OWN_FIELDS = ("input", "expected", "question", "contexts", "answer")
_CALLERS = ("judge", "customer_model", "model", "dataset")
# A grader's {{name}} is a case's field, except in the settings of its own model.
_FILLED_BY_CASES = [(key,) for key in GRADER_KEYS]
_SENT = {"model", "models", "judge", "judges", "baseurl", "apikey", "headers", "params"}
_ADDRESS = re.compile(r"(url|apibase|endpoint|host|provider)$")
_ROUTING = re.compile(r"url|base|endpoint|host|llmprovider|client|credential|fallback|modellist")

Leaves = set[tuple[tuple[str, ...], str]]


def refuse_references(settings: dict[str, Any]) -> None:
    """For the settings of one variant or model that come from a form or a request."""
    _check_caller((), None, settings)


def check_settings(old: Any, new: Any, folder: Path, workspace: Workspace) -> None:
    for key in (*_VARIABLES, *_OWN_FIELDS):
        if fingerprint(value_at(old, (key,))) != fingerprint(value_at(new, (key,))):
            raise InputError(f"{key}: variables cannot be changed from here. {_BY_HAND}")
    for key in _CALLERS:
        _check_caller((key,), value_at(old, (key,)), value_at(new, (key,)))
    before, after = (value_at(each, ("variants",)) for each in (old, new))
    for name, variant in after.items() if isinstance(after, dict) else ():
        _check_variant(name, before if isinstance(before, dict) else {}, variant)
    known = {(at[-1], text) for at, text in named_files(old)}
    for at, text in named_files(new):
        if (at[-1], text) in known:
            continue
        if at[-1] in ("python", "function"):
            raise InputError(f"{dotted(at)}: code cannot be named from here. {_BY_HAND}")
        inside(workspace, folder / Path(text.replace("~", "/", text.startswith("~"))))
    _check_graders(old, new)


def check_grader_variables(old: Any, new: Any, spec: EvaluationSpec) -> None:
    """A grader's {{name}} is the evaluation's variable when the case has no such field."""
    private = variable_names(spec, private=True)
    for place, _, text in _new_grader_texts(old, new):
        if read := variables_read(text, private):
            raise InputError(
                f"{place}: {min(read)} would read a variable of the environment. {_BY_HAND}"
            )


def check_prompts(old: Iterable[Variant], new: Iterable[Variant], spec: EvaluationSpec) -> None:
    """A prompt can read a variable too, from whichever file it comes."""
    private = variable_names(spec, private=True)

    def reads(variant: Variant) -> set[str]:
        templates = [variant.spec.prompt, variant.settings.get("system")]
        return variables_read(templates, private, variant.variables)

    allowed = [(_addresses(_settings(each.settings)), reads(each)) for each in old]
    for variant in new:
        address, wanted = _addresses(_settings(variant.settings)), reads(variant)
        if wanted and not any(address == there and wanted <= known for there, known in allowed):
            raise InputError(
                f'Variant "{variant.name}": {min(wanted)} would send a variable of the'
                f" environment. {_BY_HAND}"
            )


def check_override(written: Variant, tested: Variant, spec: EvaluationSpec) -> None:
    """For a candidate that a request has changed."""
    _check_caller((), written.settings, tested.settings)
    check_prompts([written], [tested], spec)


def _check_variant(name: str, old: dict[str, Any], new: Any) -> None:
    """A new variant may be a copy of any other."""
    for other in () if name in old else old.values():
        with suppress(InputError):
            return _check_caller(("variants", name), other, new)
    return _check_caller(("variants", name), old.get(name), new)


def _check_graders(old: Any, new: Any) -> None:
    for place, at, text in _new_grader_texts(old, new):
        if at[-1:] == ("type",) and _runs_code(text):
            raise InputError(f"{place}: a grader that runs code cannot be added. {_BY_HAND}")
        if at[-1:] == ("apikey",) and not vault.is_ticket(text):
            raise InputError(f"{place}: a grader cannot be given a key from here. {_BY_HAND}")
        _refuse_reference((place, *at), text)
        _refuse_routing((place, *at))


def _new_grader_texts(old: Any, new: Any) -> Iterator[tuple[str, tuple[str, ...], str]]:
    """As written, and as a one-line check is read: JSON in it may hold escapes."""
    for place in GRADER_KEYS:
        known = set(map(fingerprint, _listed(value_at(old, (place,)))))
        for grader in _listed(value_at(new, (place,))):
            if fingerprint(grader) in known:
                continue
            texts = list(_leaves(grader))
            if isinstance(grader, str) or (isinstance(grader, dict) and len(grader) == 1):
                with suppress(SettingError):
                    texts += [((), text) for _, text in _leaves(read_check(grader)[1])]
            yield from ((place, at, text) for at, text in texts)


def _check_caller(at: KeyPath, old: Any, new: Any) -> None:
    """Of the settings that one address receives."""
    if fingerprint(old) == fingerprint(new) or (at == ("dataset",) and isinstance(new, list)):
        return
    before, after = _settings(old), _settings(new)
    for keys, text in sorted(after - before):
        _refuse_reference((*at, *keys), text)
        _refuse_routing((*at, *keys))
        if keys[-1:] == ("query",) and "body" not in keys:
            raise InputError(f"{dotted((*at, *keys))}: a query cannot be set here. {_BY_HAND}")
    for keys, _ in sorted(_literal_secrets(new) - _literal_secrets(old)):
        raise InputError(
            f"{dotted((*at, *keys))}: a key or a header's value would be written to the file."
            " Give it as a secret instead."
        )
    private = {keys for keys, text in after if _is_reference(keys, text)}
    private |= {keys for keys, _ in _literal_secrets(new)}
    if private and _addresses(after) != _addresses(before):
        raise InputError(
            f"{dotted(at)}: its address changes, and {dotted(min(private))} would be sent there."
            f" Give the key again as a secret, or remove it. Otherwise, edit the file's text."
        )


def _refuse_reference(at: KeyPath, text: str) -> None:
    if _is_reference(at, text):
        found = REFERENCE.search(text)
        raise InputError(
            f"{dotted(at)}: {found[0] if found else '{{...}}'} would read a variable of the"
            f" environment. Type the value itself. If the variable is meant, edit the file's text."
        )


def _refuse_routing(at: KeyPath) -> None:
    """LiteLLM takes addresses and logins as parameters too."""
    if "params" in at[:-1] and _ROUTING.search(str(at[at.index("params") + 1])):
        raise InputError(f"{dotted(at)}: this parameter could redirect the call. {_BY_HAND}")


def _is_reference(at: KeyPath, text: str) -> bool:
    templated = "body" not in at and (at[:1] not in _FILLED_BY_CASES or not _SENT.isdisjoint(at))
    return bool(REFERENCE.search(text) or (templated and placeholders(text)))


def _addresses(leaves: Leaves) -> set[tuple[tuple[str, ...], str]]:
    found = set()
    for keys, text in leaves:
        key = keys[-1] if keys else ""
        if "body" not in keys and (_ADDRESS.search(key) or key in ("", "recorded")):
            with suppress(SettingError):
                text = vault.origin_of(text)
            found.add((keys[:-1] if key == "url" else keys, text))
        elif key == "model" and not any(
            "endpoint" in other or other == (*keys[:-1], "baseurl") for other, _ in leaves
        ):
            found.add((keys, text.partition("/")[0]))  # its provider
    return found


def _literal_secrets(settings: Any) -> Leaves:
    found: Leaves = set()
    for each in _listed(settings):
        each = {"url": each} if isinstance(each, str) else each
        if not isinstance(each, dict):
            continue
        each = {fold(key): value for key, value in each.items() if fold(key) not in _DATA}
        if isinstance(each.get("endpoint"), str):
            each["endpoint"] = {"url": each["endpoint"]}
        for at in credentials.withheld(credentials.stored(each)):
            text = value_at(each, at) or value_at(each, at[:-1])  # part of a URL
            if not vault.is_ticket(text) and "body" not in at:
                found.add((tuple(fold(str(key)) for key in at), str(text)))
    return found


def _settings(value: Any) -> Leaves:
    return {(at, text) for at, text in _leaves(value) if not at or at[0] not in _DATA}


def _leaves(value: Any, at: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*at, fold(str(key))))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _leaves(item, (*at, str(index)))


def _runs_code(name: str) -> bool:
    try:
        return find_grader(name)[0] in (Python, Command)
    except SettingError:
        return bool(placeholders(name))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
