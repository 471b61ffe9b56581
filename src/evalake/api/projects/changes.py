"""The changes that a remote caller may ask for. What is not allowed here is refused.

No change may read a variable, or send a key or a variable anywhere new. `editing.guard` has the
rules for any form or request; these are for a version that is a copy of another.
"""

import re
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec

from evalake.api.editing import Edit, Key, save_edit
from evalake.api.projects import Project
from evalake.errors import InputError, SettingError, suggest
from evalake.evaluations.editing.guard import refuse_references
from evalake.graders.rules import Rule, Setting
from evalake.models.providers import DIRECT, split_name
from evalake.parsing.files import read_text
from evalake.parsing.secrets import REFERENCE
from evalake.parsing.settings import build
from evalake.parsing.templates import placeholders
from evalake.parsing.text import as_text, fold
from evalake.targets import credentials
from evalake.targets.base import settings_of
from evalake.targets.credentials import Settings
from evalake.targets.spec import VariantSpec

# LiteLLM would read others as addresses, logins, files or callbacks.
PARAMS = (
    *("temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens", "seed"),
    *("stop", "frequency_penalty", "presence_penalty", "repetition_penalty", "logit_bias"),
    *("reasoning_effort", "thinking", "verbosity", "tool_choice", "parallel_tool_calls"),
)
# The name of a model cannot change where these are called.
PROVIDERS = (*DIRECT, "gemini")

_PLAIN_NAME = re.compile(r"(?!.*(//|\.\.))\w[\w.@/-]*(:[\w.-]+)?")
_ADDRESS = ("base_url", "api_key", "headers", "url")
# Sent as they are: `${NAME}` is plain text in these.
_DATA = ("system", "prompt", "tools", "response_format", "note")


def changed_variant(project: Project, base: str | None, change: dict[str, Any]) -> Settings:
    """The settings of the variant `base` with a change made, as they would be written.

    `change` has a variant's keys, and `provider`. None removes `base_url` or `endpoint`.
    """
    old = written_settings(project, base) if base else {}
    given = {k: v for k, v in change.items() if v is not None or k in ("base_url", "endpoint")}
    provider, endpoint = given.pop("provider", None), given.pop("endpoint", {})
    _check_values(given | {"endpoint": endpoint, "provider": provider})
    templates = [given.get("system"), given.get("prompt"), (endpoint or {}).get("body")]
    _refuse_reads(project, templates, but=_said_by(project, base) if base else None)

    new = old | given
    if endpoint is None or (given.get("base_url") and not endpoint):
        new.pop("endpoint", None)
    elif endpoint:
        new["endpoint"] = _merged_endpoint(old.get("endpoint", {}), endpoint)
        new["sandbox"] = None if "sandbox" in endpoint else old.get("sandbox")
    if endpoint or given.get("base_url"):
        new.pop("python", None)
    if endpoint:
        new.pop("base_url", None)
    if endpoint or {"model", "base_url"} & given.keys():
        new.pop("recorded", None)
    if "system" in given:
        new.pop("system_file", None)
    new["params"] = old.get("params", {}) | given.get("params", {})
    new["params"] = {key: value for key, value in new["params"].items() if value is not None}
    new.update({key: None for key in ("note", "commit") if key not in given})
    if _calls_model(new):
        new["model"] = _model_name(old, new, provider)
    if new.get("model") != old.get("model"):
        new.pop("price", None)
    if _address(new) != _address(old):
        _move(project, new, given | (endpoint or {}))
    new = {key: value for key, value in new.items() if value not in (None, {})}
    if build(VariantSpec, new).target == "recorded" and "recorded" not in new:
        raise InputError("A version needs a model or an endpoint.")
    return new


def overrides(project: Project, base: str | None, change: dict[str, Any]) -> dict[str, Any]:
    """A change to try without saving it, as the options of a change test."""
    given = {key: value for key, value in change.items() if value is not None}
    options = {key: given.get(key) for key in ("system", "params", "tools", "commit", "note")}
    if given.keys() - {"note", "commit"}:
        base = project.variant_name(base)
        old, new = written_settings(project, base), changed_variant(project, base, given)
        if _address(new) != _address(old) and _left_behind(old):
            raise InputError(
                f'Version "{base}" has a key, headers or parameters that must not go to another'
                " provider. Save the other model as a version, and test that."
            )
        options["model"] = new.get("model") if given.keys() & {"model", "provider"} else None
    return options


def add_variant(
    project: Project, settings: Settings, label: str | None = None, *, production: bool = False
) -> str:
    """Save checked settings under the label, by default the next `vN`. Returns the label."""
    if project.spec.model:
        raise InputError(f"{project.file} has a top-level model. Move it under `variants` first.")
    labels = (f"v{number}" for number in count(len(project.variants) + 1))
    label = label or next(each for each in labels if each not in project.variants)
    keys: dict[Key, Any] = {("variants", label): settings}
    if production or not project.variants:
        keys["production"] = label
    elif not project.spec.production and project.production:
        keys["production"] = project.production
    workspace = project.draft.workspace
    # Trusted, because a copy may hold what only the file's author could have written.
    save_edit(project.file, Edit(keys=keys), version=None, trusted=True, workspace=workspace)
    return label


def written_settings(project: Project, name: str) -> Settings:
    """Without the file's own `prompt` and `system`, which a copy gets too."""
    written = project.spec.variants.get(name, project.variants[name])
    return settings_of(VariantSpec(model=written) if isinstance(written, str) else written)


def check_model(name: str, has_base_url: bool = False, current: str | None = None) -> None:
    """`current` is a provider that the file's author chose, and so is allowed too."""
    refuse_references({"model": name})
    provider, slash, bare = name.partition("/")
    if not slash:
        provider, bare = split_name(name, has_base_url)
    allowed = list(DIRECT if has_base_url else PROVIDERS)
    if provider not in (*allowed, current):
        raise InputError(
            f'The provider "{provider}" can be named only in the evaluation\'s file.'
            f" {suggest('', allowed)}"
        )
    if provider not in DIRECT and not _PLAIN_NAME.fullmatch(bare):
        raise InputError(f'"{bare}" could be read as an address, so it cannot name a model here.')


def check_graders(project: Project | None, graders: list[Any]) -> None:
    """Each may be only what a case's own check may be: no code, and no model or key of its own."""
    for index, grader in enumerate(graders):
        try:
            rule = Rule(grader, Setting({}, {}, lambda same: same), from_case=True)
        except SettingError as error:
            cause = error.cause.replace("a case cannot", "a request cannot")
            cause = cause.replace("under `graders`", "in the evaluation's file")
            raise SettingError(cause, ("graders", index, *error.at)) from None
        # As it was read, since a one-line check may hold JSON with escapes.
        require_literal(rule.written, "graders")
        if project:
            _refuse_reads(project, rule.written)


def require_literal(value: Any, place: str) -> None:
    if found := REFERENCE.search(as_text(value)):
        raise InputError(f"{place}: {found[0]} would read a variable of the server.")


def _refuse_reads(project: Project, templates: Any, but: Any = None) -> None:
    if new := _reads(project, templates) - _reads(project, but):
        raise InputError(
            f"{min(new)} would read a variable, and only {project.file} can put one to a new use."
        )


def _check_values(given: dict[str, Any]) -> None:
    for url in filter(None, [(given["endpoint"] or {}).get("url"), given.get("base_url")]):
        if not re.match(r"(?i)https?://", url):
            raise InputError("A URL starts with http:// or https://.")
    for name in given.get("params", ()):
        if name not in PARAMS:
            raise InputError(
                f'The parameter "{name}" can be set only in the evaluation\'s file.'
                f" {suggest(name, PARAMS)}"
            )
    for index, tool in enumerate(given.get("tools", ())):
        function = tool.get("function", tool)
        is_named = isinstance(function, dict) and isinstance(function.get("name"), str)
        if tool.get("type", "function") != "function" or not is_named:
            raise SettingError("a tool is a function's schema, with a name", ("tools", index))
    refuse_references(given)


def _merged_endpoint(old: Settings, given: Settings) -> Settings:
    """A new format or body replaces both of the old ones."""
    replaced = ["format", "body", "stream"] if given.keys() & {"format", "body"} else []
    if given.get("format") == "custom":
        replaced.remove("body")
    return {key: value for key, value in old.items() if key not in replaced} | given


def full_model_name(model: str, provider: str | None, old: Settings) -> str:
    """As `provider/name`. What is left out is taken from the variant's `old` settings."""
    is_new, provider = model != old.get("model"), provider and provider.lower()
    if provider and not is_new:
        model = model.partition("/")[2] or model
    if is_new and "/" not in model:
        provider = provider or _provider(old)
    return f"{provider}/{model.removeprefix(f'{provider}/')}" if provider else model


def _model_name(old: Settings, new: Settings, provider: str | None) -> str:
    name, was = full_model_name(new["model"], provider, old), _provider(old)
    same_address = new.get("base_url") == old.get("base_url") and _calls_model(old)
    if name != old.get("model") or not same_address:
        check_model(name, bool(new.get("base_url")), was if same_address else None)
    return name


def _move(project: Project, new: Settings, given: dict[str, Any]) -> None:
    """Leave behind what was meant for the old address."""
    for key in ("api_key", "headers", "sandbox"):
        new.pop(key, None)
    if "endpoint" in new:
        new["endpoint"] = {
            key: value
            for key, value in new["endpoint"].items()
            if key not in ("api_key", "headers")
        }
    new["params"] = {key: value for key, value in new["params"].items() if key in PARAMS}
    if not (given.get("url") or given.get("base_url")):
        return
    # Every variant counts, since a diagnosis tries production's settings on the candidate.
    others = [
        (f'Version "{name}"', written_settings(project, name), _said_by(project, name))
        for name in project.variants
    ]
    others += [("Stored production", each.settings, []) for each in project.stored_snapshots()]
    for who, settings, said in [*others, (project.file, {}, _said_by_default(project))]:
        parts = {**settings, **settings.get("endpoint", {})}
        sent = {k: v for k, v in parts.items() if k not in (*_ADDRESS, *_DATA, "endpoint")}
        templates = [sent, said, parts.get("system"), parts.get("prompt")]
        has_key = credentials.withheld(credentials.stored({"params": sent.get("params", {})}))
        if has_key or REFERENCE.search(as_text(sent)) or _reads(project, templates):
            raise InputError(
                f"{who} sends variables or a key in its prompt or parameters, so a new address can"
                " be added only in the evaluation's file."
            )


def _left_behind(settings: Settings) -> bool:
    """Whether it holds anything that is only for its own address."""
    others = settings.get("params", {}).keys() - set(PARAMS)
    return bool(settings.get("api_key") or settings.get("headers") or others)


def _address(settings: Settings) -> str | None:
    url = settings.get("endpoint", {}).get("url") or settings.get("base_url")
    return url or settings.get("python") or _provider(settings)


def _calls_model(settings: Settings) -> bool:
    return "model" in settings and settings.keys().isdisjoint(("endpoint", "python", "recorded"))


def _provider(settings: Settings) -> str | None:
    if _calls_model(settings):
        with suppress(SettingError):
            return split_name(settings["model"], bool(settings.get("base_url")))[0]
    return None


def _said_by(project: Project, name: str) -> list[Any]:
    """A variant's templates."""
    spec = project.variants[name]
    system = read_text(project.draft.path.parent / spec.system_file) if spec.system_file else None
    return [spec.prompt, spec.system, system, getattr(spec.endpoint, "body", None)]


def _said_by_default(project: Project) -> Any:
    return msgspec.to_builtins([project.spec.prompt, project.spec.system])


def _reads(project: Project, templates: Any) -> set[str]:
    """The placeholders that read one of the project's variables, or of the server's."""
    names = placeholders(templates)
    wanted = {fold(root) for name in names for root in (name, name.partition(".")[0])}
    known = set(project.spec.vars).union(*(each.variables for each in project.environments))
    own = {f"{{{{{name}}}}}" for name in known if fold(name) in wanted}
    return own | {each[0] for each in REFERENCE.finditer(as_text(templates)) if each["kind"]}
