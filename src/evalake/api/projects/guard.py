"""What a remote caller may not ask for, beyond what `editing.guard` refuses of any form.

That guard compares a file before and after an edit. This one looks at the request, since a new
variant is a copy that may hold what only the file's author could have written. Its lists name what
is allowed, and none of the evaluation's variables may be put to a new use.
"""

import re
from typing import Any

import msgspec

from evalake.api.projects import Project
from evalake.errors import InputError, SettingError, suggest
from evalake.evaluations.editing.guard import refuse_references
from evalake.evaluations.editing.variables import variable_names, variables_read
from evalake.graders.rules import Rule, Setting
from evalake.models.providers import DIRECT, split_name
from evalake.parsing.secrets import REFERENCE
from evalake.parsing.text import as_text
from evalake.targets import credentials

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
# These would change where a request goes, or where it ends.
_FRAMING = re.compile(r"(?i)host|content-length|transfer-encoding|connection")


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
        _require_literal(rule.written, "graders")
        if project:
            refuse_reads(project, rule.written)


def check_headers(headers: dict[str, str]) -> None:
    _require_literal(headers, "headers")
    for name in headers:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name) or _FRAMING.fullmatch(name):
            raise InputError(f'headers: "{name[:100]}" cannot be set.')


def refuse_reads(project: Project, templates: Any, but: Any = None) -> None:
    known = variable_names(project.spec)
    if new := variables_read(templates, known) - variables_read(but, known):
        raise InputError(
            f"{min(new)} would read a variable, and only {project.file} can put one to a new use."
        )


def check_values(given: dict[str, Any]) -> None:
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


def check_new_address(project: Project) -> None:
    """Every variant counts, since a diagnosis tries production's settings on the candidate."""
    others = [
        (f'Variant "{name}"', project.written(name), project.templates(name))
        for name in project.variants
    ]
    others += [("Stored production", each.settings, []) for each in project.stored_snapshots()]
    defaults = msgspec.to_builtins([project.spec.prompt, project.spec.system])
    known = variable_names(project.spec)
    for who, settings, said in [*others, (project.file, {}, defaults)]:
        parts = {**settings, **settings.get("endpoint", {})}
        sent = {k: v for k, v in parts.items() if k not in (*_ADDRESS, *_DATA, "endpoint")}
        templates = [sent, said, parts.get("system"), parts.get("prompt")]
        has_key = credentials.withheld(credentials.stored({"params": sent.get("params", {})}))
        if has_key or REFERENCE.search(as_text(sent)) or variables_read(templates, known):
            raise InputError(
                f"{who} sends variables or a key in its prompt or parameters, so a new address can"
                " be added only in the evaluation's file."
            )


def _require_literal(value: Any, place: str) -> None:
    if found := REFERENCE.search(as_text(value)):
        raise InputError(f"{place}: {found[0]} would read a variable of the server.")
