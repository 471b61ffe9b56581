"""Sending one message, to see whether a target is set up right. Nothing is stored."""

from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalake.api.common import WorkspaceLike
from evalake.api.runs import load
from evalake.api.terms import in_session
from evalake.errors import InputError
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.workspace import Workspace
from evalake.models.spec import Limits
from evalake.records import Case, Transcript
from evalake.targets.base import storable
from evalake.targets.conversation import Conversation, LiveVariant
from evalake.targets.paths import likely_reply_paths
from evalake.targets.spec import Target, TargetContext, VariantSpec
from evalake.targets.variant import Variant, build_variant

DEFAULT_MESSAGE = "Hello! What can you help me with?"


class Probe(Struct, kw_only=True):
    """How one message went."""

    variant: str
    target: Target
    message: str
    reply: str | None
    error: str | None
    raw: Any
    """What the endpoint or function gave, with secrets masked. A stream is put back together."""
    ignored: list[str]
    likely_reply_paths: list[str]
    """For an endpoint: where in `raw` the reply may be, the likeliest first."""
    transcript: Transcript
    """Everything that was read: tool calls, contexts, turns, usage."""


def try_variant(
    spec: VariantSpec,
    message: str | None = None,
    *,
    variables: dict[str, Any] | None = None,
    timeout_s: float = 60.0,
    workspace: WorkspaceLike = None,
) -> Probe:
    """Send one message to a variant that is in no file. Its paths start at the workspace."""
    context = TargetContext(Workspace.find(workspace).root, variables or {})
    variant = build_variant(spec.target, spec, context)
    variant, case = _asking(variant, {}, DEFAULT_MESSAGE if message is None else message)
    variant.check([case])
    return _send(variant, case, Limits(timeout_s=timeout_s))


def try_evaluation(
    file: str | Path,
    message: str | None = None,
    *,
    inputs: dict[str, Any] | None = None,
    variant: str | None = None,
    environment: str | None = None,
    allow_production: bool = False,
    workspace: WorkspaceLike = None,
) -> Probe:
    """Send one message, by default the first case's, to a variant, by default production.

    `inputs` fill the variant's prompt in place of the first case's fields.
    """
    evaluation = load(file, environment=environment, workspace=workspace)
    chosen = evaluation.variant(variant) if variant else _default_variant(evaluation)
    first = evaluation.cases[0]
    fields = {k: v for k, v in first.fields.items() if k not in ("follow_ups", "customer")}
    case = replace(first, fields=fields | {"messages": None} | inputs if inputs else fields)
    if message is not None:
        chosen, case = _asking(chosen, fields, message)
    # Nothing is graded, so the judge needs no key.
    evaluation.check_variants([chosen], [case], allow_production=allow_production)
    return _send(chosen, case, evaluation.limits)


def _default_variant(evaluation: Evaluation) -> Variant:
    production = evaluation.spec.production
    return max(evaluation.variants.values(), key=lambda v: (v.rerunnable, v.name == production))


def _asking(variant: Variant, fields: dict[str, Any], message: str) -> tuple[Variant, Case]:
    """The message fills the one place that the variant has for it, or else is sent as it is."""
    fields = {**fields, "input": message, "messages": None}
    places = variant.templates.message_names - variant.context.variables.keys()
    if len(places) == 1:
        fields[places.pop()] = message
    elif variant.spec.prompt is not None:
        variant = build_variant(variant.name, replace(variant.spec, prompt=None), variant.context)
    return variant, Case(id="try", fields=fields)


def _send(variant: Variant, case: Case, limits: Limits) -> Probe:
    if not isinstance(variant, LiveVariant):
        raise InputError(
            f'Variant "{variant.name}" is recorded, so there is nothing to send a message to.'
        )
    script = replace(variant.script(case), follow_ups=[])
    # Whoever is setting up wants to see the first failure, at once.
    limits = replace(limits, retries=0, max_cost=None)
    talk = in_session(limits, lambda session: variant.converse(Conversation(case, script, session)))
    transcript, raw = talk.transcript, storable(talk.raw)
    is_endpoint = variant.spec.target == "endpoint"
    return Probe(
        variant=variant.name,
        target=variant.spec.target,
        message=storable(script.opening[-1].content),
        reply=transcript.output,
        error=transcript.error,
        raw=raw,
        ignored=[f'Nothing was read from "{key}".' for key in talk.unread] + transcript.notes,
        likely_reply_paths=likely_reply_paths(raw) if is_endpoint else [],
        transcript=transcript,
    )
