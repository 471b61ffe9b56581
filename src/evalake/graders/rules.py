"""A grader as it was written, whose options may hold `{{variables}}` that each case fills."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import FieldInfo

from evalake.errors import InputError, SettingError, suggest
from evalake.graders.base import Grader
from evalake.graders.language import read_check
from evalake.graders.registry import find_grader
from evalake.parsing.functions import definition_hash
from evalake.parsing.json import decode_json
from evalake.parsing.secrets import expand, redact
from evalake.parsing.settings import build
from evalake.parsing.templates import MissingVariable, fill, lookup, placeholders
from evalake.parsing.text import fold
from evalake.parsing.yaml import plain
from evalake.records import Case, Grade, Transcript, content_hash

# They choose where data and keys are sent, so no case may fill or set them.
_CONNECTION = frozenset(("judge", "provider", "model", "base_url", "api_key", "headers"))
_FREE_TEXT = (Any, str, str | None)


class Setting(NamedTuple):
    """What the evaluation gives each of its graders."""

    variables: Mapping[str, Any]
    defaults: Mapping[str, Any]
    """Values for options of these names, such as `base_dir`."""
    attach_model: Callable[[Grader], Grader]


class Skip(Grader, frozen=True, kw_only=True):
    """Stands for a grader that has nothing to check in one case."""

    reason: str

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        return Grade("skipped", None, self.reason)


class Rule:
    """One entry of `graders`, or of a case's `checks`."""

    def __init__(self, spec: Any, setting: Setting, *, from_case: bool = False) -> None:
        """What comes `from_case` is data: it is no template, and may not run code or send keys."""
        self.setting = setting
        self.cls, written, self.label = _read(spec)
        written = self.cls.rewrite(written)
        fields = _fields(self.cls)
        if from_case:
            _refuse_powers(self.cls, written)
        self.written = written
        self.options: dict[str, Any] = {}
        self.templates: dict[str, Any] = {}
        for name, field in fields.items():
            value = written.get(name, field.default)
            filled = name != "name" and name not in _CONNECTION and name not in self.cls.literal
            if filled and name in written:
                filled = not from_case
                value = _expand(value, setting.variables, name) if filled else value
            if filled and placeholders(value):
                self.templates[name] = plain(value, as_text=True)
            elif name in written:
                ready = not isinstance(spec, dict | str)
                self.options[name] = value if ready else build(field.type, value, (name,))
            elif field.required:
                raise SettingError(f'{self.cls.type} needs the option "{name}"')
        for name, default in setting.defaults.items():
            if name in fields:
                own = self.options.get(name)
                self.options[name] = default | own if isinstance(own, dict) else own or default
        self.variables = sorted(placeholders(self.templates))
        self._plan = [
            (name, template, _sole_variable(template), fields[name].type in _FREE_TEXT)
            for name, template in self.templates.items()
        ]
        self.fixed = None if self.templates else self._create(self.options)
        self.identity = self._hash_of(self.fixed) if self.fixed else self._digest(self.options)
        """A hash that needs no case."""
        self.hash = self.identity
        """That of its grades. It is the same for every case."""
        self._awaits_model = self.fixed is None and hasattr(self.cls, "with_model")

    def bind(self, case: Case) -> Grader:
        """The grader for this case."""
        grader = self.fixed or self._fill(case)
        if self._awaits_model and not isinstance(grader, Skip):
            self.hash, self._awaits_model = self._hash_of(grader), False
        return grader

    def settle(self, cases: Iterable[Case]) -> None:
        """Find which model a templated judge gets, so that skipped cases have its hash too."""
        for case in cases:
            if not self._awaits_model:
                return
            with suppress(SettingError):  # Binding the case again reports it, with its place.
                self.bind(case)

    def _hash_of(self, grader: Grader) -> str:
        return self._digest(msgspec.structs.asdict(grader), grader.depends_on())

    def _digest(self, options: dict[str, Any], depends_on: Any = None) -> str:
        # Defaults are left out, so that a new option in a later release changes no hash.
        fields = _fields(self.cls)
        chosen = {
            name: value
            for name, value in (options | self.templates).items()
            if name not in ("name", "base_dir") and value != fields[name].default and value != {}
        }
        built_in = self.cls.__module__.startswith("evalake.")
        kind = self.cls.type if built_in else definition_hash(self.cls)
        return content_hash([kind, chosen, depends_on])

    def value_of(self, variable: str, case: Case) -> Any:
        """The case's value, else the environment's. None when it is absent or blank."""
        value = case.fields.get(variable)
        if value is None:
            for source in (case.fields, self.setting.variables):
                try:
                    value = lookup(source, variable)
                    value = value if source is case.fields else _expand(value, {}, variable)
                    break
                except MissingVariable:
                    continue
        return None if type(value) is str and not value.strip() else value

    def _fill(self, case: Case) -> Grader:
        values = {}
        for variable in self.variables:
            value = self.value_of(variable, case)
            if value is not None and not (self.cls.itemised and value in ([], "[]")):
                values[variable] = value
        options = self.options.copy()
        for name, template, sole, free_text in self._plan:
            if len(values) < len(self.variables) and (
                absent := [each for each in placeholders(template) if each not in values]
            ):
                items = template if name in self.cls.itemised and type(template) is list else []
                template = [item for item in items if values.keys() >= set(placeholders(item))]
                if (
                    not template
                    and name in self.cls.itemised
                    and _fields(self.cls)[name].default == ()
                ):
                    continue
                if not template:
                    return Skip(reason=f"the case has no {min(absent)}")
            value = values[sole] if sole else fill(template, values)
            if type(value) is str and not free_text:
                value = value.strip()
                value = decode_json(value) if value.startswith(("[", "{")) else value
            if type(value) is not str or not free_text:
                value = build(_fields(self.cls)[name].type, value, (name,))
            options[name] = value
        return self._create(options)

    def _create(self, options: dict[str, Any]) -> Grader:
        try:
            grader = self.cls(**options)
        except SettingError:
            raise
        except ValueError as error:
            raise SettingError(str(error)) from None
        return self.setting.attach_model(grader)


def _read(spec: Any) -> tuple[type[Grader], dict[str, Any], str]:
    """The class, its options under their own names, and a name for when it is given none."""
    if isinstance(spec, type):
        raise SettingError(f"{spec.__name__} is a class. Give an instance: {spec.__name__}()")
    if not isinstance(spec, Grader | dict | str) and callable(getattr(spec, "grade", None)):
        from evalake.graders.code import Custom

        spec = Custom.of(spec)
    if isinstance(spec, Grader):
        cls, fields = spec.__class__, _fields(spec.__class__)
        options = {k: v for k, v in msgspec.structs.asdict(spec).items() if v != fields[k].default}
        return cls, options, cls.type
    label = None
    if isinstance(spec, str) or (isinstance(spec, dict) and len(spec) == 1 and not _type_key(spec)):
        label, spec = _read_check_or_type(spec)
    if not isinstance(spec, dict):
        raise SettingError('a grader is a check such as "calls get_order", or {type: ..., options}')
    if not (key := _type_key(spec)):
        raise SettingError('this grader has no "type". List the types with: evalake graders')
    try:
        cls, negated = find_grader(str(spec[key]))
    except SettingError as error:
        raise error.under(key) from None
    options = _name_options(cls, {k: v for k, v in spec.items() if k != key})
    if negated:
        options["negate"] = not build(bool, options.get("negate", False), ("negate",))
    return cls, options, label or _spelling(cls, str(spec[key]), negated)


def _read_check_or_type(check: str | dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """A word that is no check may be a grader that needs no option, such as `no-leak`."""
    try:
        return read_check(check)
    except SettingError:
        if isinstance(check, str) and "-" in check and " " not in check:
            return None, {"type": check}
        with suppress(SettingError):
            find_grader(str(check))
            return None, {"type": check}
        raise


def _type_key(spec: dict[Any, Any]) -> str | None:
    return next((key for key in spec if fold(str(key)) == "type"), None)


def _spelling(cls: type[Grader], written: str, negated: bool) -> str:
    names = ["not-" * negated + name for name in (cls.type, *cls.aliases)]
    return next(name for name in names if fold(name) == fold(written))


def _name_options(cls: type[Grader], written: dict[Any, Any]) -> dict[str, Any]:
    fields = _fields(cls)
    spellings = {fold(other): name for other, name in cls.synonyms.items()}
    spellings |= {fold(field.encode_name): name for name, field in fields.items()}
    options = {}
    for key, value in written.items():
        name = spellings.get(fold(str(key)))
        if name is None:
            hint = suggest(str(key), fields.keys() - {"base_dir"})
            raise SettingError(f'{cls.type} has no option "{key}". {hint}', (key,))
        if name in options:
            raise SettingError(f'"{name}" is given twice', (key,))
        if value is not None or fields[name].type is Any or fields[name].required:
            options[name] = value
    return options


def _refuse_powers(cls: type[Grader], written: dict[str, Any]) -> None:
    if "base_dir" in _fields(cls):
        raise SettingError(f"a case cannot run code. Put the {cls.type} grader under `graders`")
    for name in _CONNECTION & written.keys():
        if written[name] is not True:
            raise SettingError(f'a case cannot set "{name}". Set it in the evaluation', (name,))


@cache
def _fields(cls: type[Grader]) -> dict[str, FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(cls)}


def _sole_variable(template: Any) -> str | None:
    """The variable, when the template is one placeholder and nothing else."""
    names = {name: [name] for name in placeholders(template)}
    filled = fill(template, names) if isinstance(template, str) else None
    return str(filled[0]) if isinstance(filled, list) else None


def _expand(value: Any, variables: Mapping[str, Any], option: str) -> Any:
    """Fill `${NAME}`. A secret becomes its mask, which is how it reads in an answer."""
    if isinstance(value, str):
        try:
            return redact(expand(value, variables))
        except InputError as error:
            raise SettingError(str(error), (option,)) from None
    if isinstance(value, list | tuple):
        return [_expand(item, variables, option) for item in value]
    if isinstance(value, dict):
        return {key: _expand(item, variables, option) for key, item in value.items()}
    return value
