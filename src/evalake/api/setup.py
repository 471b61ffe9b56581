"""Guided set-up: from a connection as it is typed in a form, to an evaluation."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from msgspec import Struct

from evalake.api.common import WorkspaceLike
from evalake.api.drafts import draft_cases
from evalake.api.editing import Opened
from evalake.api.editing.files import Placed, create_evaluation
from evalake.api.probe import Probe, try_variant
from evalake.errors import InputError, KeyPath, suggest
from evalake.evaluations.editing.edit import Key
from evalake.evaluations.editing.guard import refuse_references
from evalake.evaluations.editing.paths import inside
from evalake.evaluations.editing.secrets import model_origin, require_outside
from evalake.evaluations.editing.values import value_at, with_value
from evalake.evaluations.editing.variables import variables_read
from evalake.evaluations.workspace import Workspace
from evalake.models.spec import ModelSpec
from evalake.parsing import vault
from evalake.parsing.secrets import REFERENCE
from evalake.parsing.settings import build
from evalake.records.suggestions import Suggestions
from evalake.targets.spec import VariantSpec

VARIANT = "v1"


class ReleaseRule(Struct, frozen=True):
    title: str
    meaning: str
    gate: dict[str, Any]


RELEASE_RULES = {
    "standard": ReleaseRule(
        "Standard",
        "Blocks a confirmed regression, a mean score under 80%, or a failing safety case.",
        {"min_score": 0.8, "max_regressions": 0, "must_pass_tags": ["safety"]},
    ),
    "no-worse": ReleaseRule(
        "No worse than today",
        "Blocks a confirmed regression or a failing safety case, whatever the mean score.",
        {"min_score": 0, "max_regressions": 0, "must_pass_tags": ["safety"]},
    ),
    "strict": ReleaseRule(
        "Strict",
        "Like Standard, and every case must pass.",
        {"min_pass_rate": 1, "max_regressions": 0, "must_pass_tags": ["safety"]},
    ),
}


class Connection(Struct, kw_only=True):
    """How to reach a product or a model. Only `key_variable` reads the environment."""

    target: Literal["endpoint", "model", "python"] = "endpoint"
    url: str = ""
    """The endpoint's, or a model's `base_url`."""
    format: Literal["default", "openai", "custom"] = "default"
    body: str = ""
    """The custom format's JSON template."""
    reply_path: str = ""
    sandbox: bool = False
    model: str = ""
    function: str = ""
    """Such as `bot.py:reply`, in the workspace. It runs, so take it from no remote caller."""
    system: str = ""
    secret: str = ""
    header: str = ""
    """The header that carries the key, when that is not `Authorization: Bearer`."""
    key_variable: str = ""
    """The name of the environment variable that holds the key."""

    def __repr__(self) -> str:
        return "Connection(...)"  # it may hold a secret


def try_connection(
    connection: Connection, message: str | None = None, *, workspace: WorkspaceLike = None
) -> Probe:
    """Send one message. Nothing is kept."""
    with _usable(connection, Workspace.find(workspace)) as settings:
        return try_variant(build(VariantSpec, settings), message, workspace=workspace)


def draft_starter_cases(
    connection: Connection,
    judge: Connection,
    rules: str = "",
    *,
    count: int = 8,
    workspace: WorkspaceLike = None,
) -> Suggestions:
    """Have the model that will be the judge draft cases, from the system prompt and `rules`."""
    if not (connection.system.strip() or rules.strip()):
        raise InputError("Say what your product does and must never do, to draft cases from.")
    with _usable(judge, Workspace.find(workspace)) as model:
        system = connection.system or None
        return draft_cases(model=model, system=system, rules=rules, count=count, judged=True)


def set_up(
    name: str,
    connection: Connection,
    cases: Sequence[Mapping[str, Any]],
    *,
    rule: str = "standard",
    judge: Connection | None = None,
    folder: str = "",
    workspace: WorkspaceLike = None,
) -> Placed:
    """Write the evaluation and its dataset. The job `baseline` then makes its first baseline."""
    found = Workspace.find(workspace)
    if rule not in RELEASE_RULES:
        raise InputError(f'There is no release rule "{rule}". {suggest(rule, RELEASE_RULES)}')
    if folder and connection.target == "python":
        raise InputError("Set up a Python function at the top of the workspace, then move it.")
    settings: dict[str, Any] = {}
    secrets: dict[Key, str] = {}
    for at, each in ((("variants", VARIANT), connection), (("judge",), judge)):
        if each is not None:
            settings = with_value(settings, at, _settings(each, found))
            if each.secret.strip():
                secrets[(*at, *_key_place(each))] = each.secret
    settings |= {"production": VARIANT, "gate": RELEASE_RULES[rule].gate}
    # `_settings` has checked all that was typed.
    return create_evaluation(
        name, settings, cases, folder=folder, secrets=secrets, trusted=True, workspace=found
    )


def key_place(opened: Opened, variant: str) -> KeyPath:
    """Where a variant's API key is written."""
    at = ("variants", variant)
    is_inside = value_at(opened.settings, (*at, "endpoint", "api_key")) is not None
    return (*at, "endpoint", "api_key") if is_inside else (*at, "api_key")


def describe_secret(value: object) -> str:
    """What stands in a key's place, without the key."""
    if vault.is_ticket(value):
        origin = vault.origin_saved(str(value))
        return f"Saved for {origin}" if origin else "Not saved on this machine"
    if found := REFERENCE.search(str(value)):
        return f"From the variable {found['name']}"
    return "Written in the file" if value else "None"


def _settings(connection: Connection, workspace: Workspace) -> dict[str, Any]:
    def given(**values: Any) -> dict[str, Any]:
        stripped = {k: v.strip() if isinstance(v, str) else v for k, v in values.items()}
        return {key: value for key, value in stripped.items() if value}

    needed = {"endpoint": "url", "model": "model", "python": "function"}[connection.target]
    if not getattr(connection, needed).strip():
        raise InputError(f"Give the {needed.replace('url', 'URL')}.")
    if connection.target == "python":
        inside(workspace, connection.function.strip().partition(":")[0])
        settings = given(python=connection.function, sandbox=connection.sandbox)
    elif connection.target == "model":
        settings = given(model=connection.model, base_url=connection.url)
    else:
        endpoint = given(
            url=connection.url,
            format=connection.format,
            body=connection.format == "custom" and _body(connection.body),
            reply_path=connection.reply_path,
            sandbox=connection.sandbox,
        )
        settings = given(endpoint=endpoint, model=connection.model)
    refuse_references(settings)
    if read := variables_read(connection.system):
        raise InputError(
            f"The system prompt: {min(read)} would send a variable of the environment."
        )
    settings |= given(system=connection.system)
    if variable := connection.key_variable.strip():
        if not re.fullmatch(r"[A-Za-z_]\w*", variable, re.ASCII):
            raise InputError("Give the variable's name, such as SHOP_API_KEY, and not its value.")
        settings = with_value(settings, _key_place(connection), f"${{{variable}}}")
    return settings


def _body(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'The body is not JSON such as {{"q": "{{{{message}}}}"}}: {error}'
        ) from None


def _key_place(connection: Connection) -> KeyPath:
    return ("headers", connection.header.strip()) if connection.header.strip() else ("api_key",)


@contextmanager
def _usable(connection: Connection, workspace: Workspace) -> Iterator[dict[str, Any]]:
    """Its settings, with its secret in the vault for the time being: there it is only text."""
    settings = _settings(connection, workspace)
    if not connection.secret.strip():
        yield settings
        return
    require_outside(workspace)
    if connection.target == "model":
        spec = ModelSpec(model=settings["model"], base_url=settings.get("base_url"))
        origin = model_origin(spec)
    else:
        origin = vault.origin_of(connection.url)
    vault.save({(ticket := vault.new_ticket()): (origin, connection.secret)})
    try:
        yield with_value(settings, _key_place(connection), ticket)
    finally:
        vault.forget([ticket])
