"""What a run and its shards say to each other: one JSON line per message."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from evalake.models.providers import DIRECT
from evalake.models.spec import Limits, ModelSpec
from evalake.parsing.functions import workspace_files
from evalake.parsing.secrets import REFERENCE
from evalake.records import Case, Transcript
from evalake.targets.spec import VariantSpec
from evalake.targets.variant import Variant
from evalake.targets.writes import Writes

# -P keeps the working folder from shadowing a library.
COMMAND = (sys.executable, "-P", "-m", "evalake.runner.shards.worker")
CHUNK_BYTES = 1 << 20

encode_lines = msgspec.json.Encoder(enc_hook=str).encode_lines


class ShippedVariant(NamedTuple):
    name: str
    spec: VariantSpec
    hash: str


class Setup(Struct, kw_only=True):
    """All that a shard needs besides the cases. It holds keys, so it is never logged or stored."""

    variants: list[ShippedVariant]
    variables: dict[str, Any]
    customer_model: ModelSpec | None
    tool_error_pattern: str | None
    writes: Writes
    limits: Limits
    sample: list[Case]
    """Between them, these cases have every field."""
    base_dir: str
    python_path: list[str] = []
    files: dict[str, bytes] = {}
    """Python source to write under the shard's own empty folder."""
    environment: dict[str, str] = {}


class Ask(Struct, array_like=True, gc=False):
    number: int
    variant: str
    case: Case
    trial: int
    elsewhere_usd: float
    """What the run has spent outside this shard."""


class Ready(Struct, tag=True):
    pass


class Refused(Struct, tag=True):
    """The shard cannot work."""

    reason: str


class Answer(Struct, tag=True, gc=False):
    number: int
    spent_usd: float
    """By the shard, since its last answer."""
    transcript: Transcript | None = None
    stop_reason: str | None = None


def describe(
    variants: Sequence[Variant], cases: Sequence[Case], limits: Limits, *, remote: bool
) -> Setup:
    """A `remote` shard has neither this machine's files nor its environment."""
    context = variants[0].context
    covering = {name: case for case in cases for name in case.fields}
    setup = Setup(
        variants=[ShippedVariant(each.name, _self_contained(each), each.hash) for each in variants],
        variables=context.variables,
        customer_model=context.customer_model,
        tool_error_pattern=context.tool_error_pattern,
        writes=context.writes,
        limits=limits,
        sample=list({case.id: case for case in covering.values()}.values()),
        base_dir=str(context.base_dir),
    )
    if not remote:
        setup.python_path = sys.path
        return setup
    references = [each.location for each in variants if each.spec.python and each.location]
    paths = {path for each in references for path in workspace_files(each, context.base_dir)}
    root = Path(os.path.commonpath([context.base_dir, *paths]))
    setup.base_dir = context.base_dir.relative_to(root).as_posix()
    setup.files = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
    setup.environment = _environment(setup, variants)
    return setup


def _self_contained(variant: Variant) -> VariantSpec:
    system = variant.settings.get("system")
    return msgspec.structs.replace(variant.spec, system=system, system_file=None)


def _environment(setup: Setup, variants: Sequence[Variant]) -> dict[str, str]:
    """The variables that the settings name, and those of the providers that are called."""
    # A prompt is data: a `${NAME}` in it reads nothing.
    specs = [msgspec.structs.replace(v.spec, prompt=None, system=None) for v in setup.variants]
    settings = encode_lines([specs, setup.variables, setup.customer_model]).decode()
    names = {match["name"] for match in REFERENCE.finditer(settings)}
    prompts = encode_lines([[v.spec.prompt, v.spec.system] for v in setup.variants]).decode()
    names |= {match["name"] for match in REFERENCE.finditer(prompts) if match["kind"]}
    providers = {each.model.provider for each in variants if each.model}
    if setup.customer_model:
        providers.add(setup.customer_model.model.partition("/")[0])
    for provider in providers:
        names.update(DIRECT[provider].key_variables if provider in DIRECT else ())
        names.update(name for name in os.environ if name.startswith(f"{provider.upper()}_"))
    return {name: os.environ[name] for name in names if name in os.environ}
