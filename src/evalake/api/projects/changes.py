"""The changes to variants that a remote caller may ask for. `guard` has what is refused."""

from contextlib import suppress
from itertools import count
from typing import Any

from evalake.api.projects import Project
from evalake.api.projects.guard import (
    PARAMS,
    check_headers,
    check_model,
    check_new_address,
    check_values,
    refuse_reads,
)
from evalake.errors import InputError, SettingError
from evalake.evaluations.editing.edit import Edit, Key
from evalake.models.providers import split_name
from evalake.parsing import vault
from evalake.parsing.settings import build
from evalake.targets.credentials import Settings
from evalake.targets.spec import VariantSpec


def changed_variant(project: Project, base: str | None, change: dict[str, Any]) -> Settings:
    """The settings of the variant `base` with a change made, as they would be written.

    `change` has a variant's keys, and `provider`. None removes `base_url` or `endpoint`.
    """
    old = project.written(base) if base else {}
    given = {k: v for k, v in change.items() if v is not None or k in ("base_url", "endpoint")}
    provider, endpoint = given.pop("provider", None), given.pop("endpoint", {})
    check_values(given | {"endpoint": endpoint, "provider": provider})
    templates = [given.get("system"), given.get("prompt"), (endpoint or {}).get("body")]
    refuse_reads(project, templates, but=project.templates(base) if base else None)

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
        _move(new)
        if given.get("base_url") or (endpoint or {}).get("url"):
            check_new_address(project)
    new = {key: value for key, value in new.items() if value not in (None, {})}
    if build(VariantSpec, new).target == "recorded" and "recorded" not in new:
        raise InputError("A variant needs a model or an endpoint.")
    return new


def overrides(project: Project, base: str | None, change: dict[str, Any]) -> dict[str, Any]:
    """A change to try without saving it, as the options of a change test."""
    given = {key: value for key, value in change.items() if value is not None}
    options = {key: given.get(key) for key in ("system", "params", "tools", "commit", "note")}
    if given.keys() - {"note", "commit"}:
        base = project.variant_name(base)
        old, new = project.written(base), changed_variant(project, base, given)
        if _address(new) != _address(old) and _left_behind(old):
            raise InputError(
                f'Variant "{base}" has a key, headers or parameters that must not go to another'
                " provider. Save the other model as a variant, and test that."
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
    # Trusted, because a copy may hold what only the file's author could have written.
    project.save(Edit(keys=keys), trusted=True)
    return label


def save_headers(project: Project, variant: str, headers: dict[str, str]) -> list[str]:
    """Replace the saved headers of every variant that has this one's URL. Returns their names."""
    check_headers(headers)
    if not (url := _url(project.written(variant))):
        raise InputError(f'Variant "{variant}" has no endpoint or base_url to send headers to.')
    names = [name for name in project.variants if _url(project.written(name)) == url]
    edit = Edit()
    for name in names:
        settings = project.written(name)
        at = ("variants", name, *(["endpoint"] if "endpoint" in settings else []), "headers")
        for header, value in settings.get("endpoint", settings).get("headers", {}).items():
            if vault.is_ticket(value) and header not in headers:
                edit.keys[(*at, header)] = None
        edit.secrets |= {(*at, header): value for header, value in headers.items()}
    project.save(edit)
    return names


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


def _move(new: Settings) -> None:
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


def _left_behind(settings: Settings) -> bool:
    """Whether it holds anything that is only for its own address."""
    others = settings.get("params", {}).keys() - set(PARAMS)
    return bool(settings.get("api_key") or settings.get("headers") or others)


def _url(settings: Settings) -> str | None:
    return settings.get("endpoint", {}).get("url") or settings.get("base_url") or None


def _address(settings: Settings) -> str | None:
    return _url(settings) or settings.get("python") or _provider(settings)


def _calls_model(settings: Settings) -> bool:
    return "model" in settings and settings.keys().isdisjoint(("endpoint", "python", "recorded"))


def _provider(settings: Settings) -> str | None:
    if _calls_model(settings):
        with suppress(SettingError):
            return split_name(settings["model"], bool(settings.get("base_url")))[0]
    return None
