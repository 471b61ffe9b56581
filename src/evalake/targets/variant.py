"""Building a variant from today's settings, or from a stored snapshot."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from evalake.errors import InputError, SettingError
from evalake.parsing.secrets import unmasked
from evalake.records import Snapshot
from evalake.targets import credentials
from evalake.targets.base import SOURCE_HASH, Estimate, Variant, settings_of
from evalake.targets.recorded import LostAnswers, OwnAnswers, RecordedAnswers
from evalake.targets.spec import TargetContext, VariantSpec

__all__ = ["Estimate", "Variant", "build_variant", "restore_variant"]


def build_variant(name: str, spec: VariantSpec, context: TargetContext) -> Variant:
    """Makes no call, and runs none of the user's code."""
    if spec.target != "model" and spec.base_url is not None:
        raise SettingError("only a model variant has a base_url", ("base_url",))
    if spec.target == "model":
        from evalake.targets.model import ModelVariant

        return ModelVariant(name, spec, context)
    if spec.target == "endpoint":
        from evalake.targets.endpoint import EndpointVariant

        return EndpointVariant(name, spec, context)
    if spec.target == "python":
        from evalake.targets.python import PythonVariant

        return PythonVariant(name, spec, context)
    return (OwnAnswers if spec.recorded is None else RecordedAnswers)(name, spec, context)


def restore_variant(
    snapshot: Snapshot, context: TargetContext, today: Sequence[VariantSpec]
) -> Variant:
    """The variant that a snapshot describes, with its stored hash.

    Literal credentials are never stored, so they come from one of `today`'s variants with the
    same origin. The variant is not `rerunnable` when what it would call is no longer what was
    stored: its source was edited, or a variable now has another value.
    """
    settings = {k: v for k, v in snapshot.settings.items() if k not in (SOURCE_HASH, "system_file")}
    choices = [settings]
    # A header's value, such as a tenant's name, is masked in the stored prompt too.
    if (plain := unmasked(settings)) != settings:
        choices.append(plain)
    if credentials.withheld(settings):
        origin = _origin(settings, context)
        donors = [each for each in map(settings_of, today) if _origin(each, context) == origin]
        choices += [credentials.refill(each, donor) for each in choices for donor in donors]
        choices.sort(key=lambda each: len(credentials.withheld(each)))
    variants = [
        build_variant(snapshot.variant, msgspec.convert(each, VariantSpec), context)
        for each in choices
    ]
    variant = next((each for each in variants if _matches(each, snapshot)), None)
    if variant is None:
        variant = variants[0]
        if snapshot.target == "recorded":
            variant = LostAnswers(snapshot.variant, variant.spec, context)
        variant.rerunnable &= variant.spec.serves_versions
    variant.hash, variant.snapshot = snapshot.variant_hash, snapshot
    return variant


def _matches(variant: Variant, snapshot: Snapshot) -> bool:
    with suppress(InputError):  # its files may be gone
        return variant.hash == snapshot.variant_hash
    return False


def _origin(settings: credentials.Settings, context: TargetContext) -> tuple[str, ...]:
    """Who receives the variant's credentials."""
    public = credentials.hashed(settings, context.variables)
    recorded = public.get("recorded")
    url = (
        public.get("endpoint", {}).get("url")
        or public.get("base_url")
        or (recorded.get("url") if isinstance(recorded, dict) else recorded)
    )
    if url:
        return urlsplit(str(url).strip().lower())[:2]
    return (public.get("python") or public.get("model", "").partition("/")[0],)
