"""Secrets given with an edit: their tickets go in the file, and their values in the vault."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from evalake.errors import InputError, KeyPath
from evalake.evaluations.editing.draft import Draft
from evalake.evaluations.editing.values import dotted, value_at
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.workspace import Workspace
from evalake.graders.judges import read_judge
from evalake.models.model import Model
from evalake.models.providers import read_access, secret_origin
from evalake.models.spec import ModelSpec
from evalake.parsing import vault


def place_tickets(draft: Draft, places: Iterable[KeyPath]) -> dict[KeyPath, str]:
    """A place keeps its ticket, so that a new key changes no file, unless a copy shares it."""
    texts, tickets = _texts(draft.workspace), {}
    for at in places:
        _owner(at)
        old = value_at(draft.document, at)
        is_own = vault.is_ticket(old) and texts.count(old) == 1
        tickets[at] = old if is_own else vault.new_ticket()
    draft.change(dict(tickets))
    return tickets


def save_secrets(
    evaluation: Evaluation, tickets: Mapping[KeyPath, str], secrets: Mapping[KeyPath, str]
) -> None:
    origins = {at: _origin(evaluation, _owner(at)) for at in secrets}
    if secrets:
        require_outside(evaluation.workspace)
        vault.save({tickets[at]: (origins[at], secret) for at, secret in secrets.items()})


def require_outside(workspace: Workspace) -> None:
    if vault.path().is_relative_to(workspace.root):
        raise InputError(
            f"Secrets are kept in {vault.path()}, which is inside this workspace. Work in a"
            " folder of its own, or set EVALAKE_VAULT to a file elsewhere."
        )


def forget_unused(text: str, workspace: Workspace) -> None:
    """Of the tickets in `text`, those that no evaluation holds any longer."""
    if tickets := set(vault.TICKET.findall(text)):
        vault.forget(tickets - set(vault.TICKET.findall(_texts(workspace))))


def model_origin(spec: ModelSpec, variables: Mapping[str, Any] | None = None) -> str:
    provider = Model(spec, variables).provider
    access = read_access(replace(spec, api_key="-", headers={}), provider, variables)
    return secret_origin(access.base_url, provider)


def _owner(at: KeyPath) -> KeyPath:
    """The variant or model whose key or header this is."""
    owner = at[:-1] if at[-1:] == ("api_key",) else at[:-2] if at[-2:-1] == ("headers",) else ()
    if owner[:1] == ("variants",) and owner[2:] in ((), ("endpoint",)) and len(owner) > 1:
        return owner[:2]
    if owner in (("judge",), ("customer_model",)):
        return owner
    raise InputError(
        f"{dotted(at)} cannot hold a secret. A variant, the judge and the customer_model take one"
        " as api_key, or under headers."
    )


def _origin(evaluation: Evaluation, owner: KeyPath) -> str:
    variables, spec = evaluation.context.variables, evaluation.context.customer_model
    if owner == ("judge",):
        spec = read_judge(evaluation.spec.judge)
    elif owner[0] == "variants":
        variant = evaluation.variant(str(owner[1]))
        if variant.spec.target == "endpoint":
            return vault.origin_of(variant.location or "")
        spec = variant.model.spec if variant.model else None
    if spec is None:
        raise InputError(f"{dotted(owner)} calls no model or endpoint, so it takes no secret.")
    return model_origin(spec, variables)


def _texts(workspace: Workspace) -> str:
    return "\n".join(os.fsdecode(path.read_bytes()) for path in workspace.evaluation_files())
