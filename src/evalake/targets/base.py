"""What every variant has, whatever its target."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from evalake.errors import InputError, SettingError
from evalake.parsing.files import read_prompt
from evalake.parsing.secrets import masks_for, redact
from evalake.parsing.templates import placeholders, require_known
from evalake.records import Case, Snapshot, Transcript, content_hash
from evalake.targets import credentials
from evalake.targets.script import Templates
from evalake.targets.spec import TargetContext, VariantSpec

if TYPE_CHECKING:
    from evalake.models.model import Model
    from evalake.models.session import Session


SOURCE_HASH = "source_hash"
"""The key, in a snapshot's settings, of the hash of its Python source or recorded answers."""

# None of these can change an answer. What the files hold is hashed instead of where they are.
_NOT_HASHED = ("note", "price", "sandbox", "serves_versions", "system_file", "python", "recorded")
_encode = msgspec.json.Encoder().encode


class Estimate(msgspec.Struct, frozen=True):
    """What one trial may take. The cost is None when a price is unknown."""

    calls: int
    cost_usd: float | None


class Variant(ABC):
    """What is tested. Build one with `build_variant`."""

    rerunnable = True
    """New trials can be made that really are this variant's."""

    def __init__(
        self, name: str, spec: VariantSpec, context: TargetContext, others: Collection[str] = ()
    ) -> None:
        self.name, self.spec, self.context = name, spec, context
        self.settings = settings_of(spec)
        if spec.system_file is not None:
            try:
                self.settings["system"] = read_prompt(context.base_dir / spec.system_file)
            except InputError as error:
                raise SettingError(str(error), ("system_file",)) from None
        self.templates = Templates(
            spec.prompt, self.settings.get("system"), context.variables, others
        )
        self.variables = self.templates.names
        credentials.protect_credentials(self.settings)

    @property
    def model(self) -> Model | None:
        """The model that evalake itself calls, if that is the target."""
        return None

    @property
    def location(self) -> str | None:
        """The endpoint's URL or the Python function, as it is called."""
        return None

    @property
    def deployment(self) -> str | None:
        """The location, in one spelling. Whatever code is there now answers."""
        return None

    @property
    def acts(self) -> bool:
        """It runs the user's code, which is not declared to be in a sandbox."""
        return self.spec.target in ("endpoint", "python") and not self.settings.get("sandbox")

    def unsafe_write(self, transcript: Transcript) -> str | None:
        """The write tool that makes this attempt unsafe to repeat, if any.

        A call that ended in an error may still have changed something.
        """
        if not self.acts or transcript.sandbox:
            return None
        called = (call.name for call in transcript.tool_calls or ())
        return self.context.writes.first(called) or transcript.possible_write

    @cached_property
    def hash(self) -> str:
        hashed = {key: value for key, value in self._public.items() if key not in _NOT_HASHED}
        return content_hash([self.spec.target, hashed, self._source_hash])

    @cached_property
    def snapshot(self) -> Snapshot:
        source = {} if self._source_hash is None else {SOURCE_HASH: self._source_hash}
        return Snapshot(
            variant=self.name,
            variant_hash=self.hash,
            target=self.spec.target,
            model=self._public.get("model"),
            commit=self._public.get("commit"),
            note=self.spec.note,
            settings=redact(credentials.stored(self.settings)) | source,
        )

    def check(self, cases: Sequence[Case], *, calls: bool = True) -> None:
        """Refuse whatever can be refused before a call.

        With `calls=False` no key is needed, and none of the user's code is imported.
        """
        known = self._known_names(cases)
        system_key = "system" if self.spec.system_file is None else "system_file"
        prompts = {"prompt": self.spec.prompt, system_key: self.settings.get("system")}
        for key, template in prompts.items():
            try:
                require_known(placeholders(template), known)
            except SettingError as error:
                raise error.under(key) from None
        self._check_target(cases, calls)
        self.snapshot  # noqa: B018 (taken now, so that it describes the files that were loaded)
        for case in cases:
            try:
                self._check_case(case, calls)
            except InputError as error:
                place = f'{case.place}, case "{case.id}"' if case.place else f'Case "{case.id}"'
                raise InputError(
                    f'{place}, on variant "{self.name}": {str(error).rstrip(".")}.'
                ) from None

    def has_answer(self, case: Case) -> bool:
        """False when a recording holds nothing for the case."""
        return True

    def trial_count(self, case: Case, wanted: int) -> int:
        return wanted

    @abstractmethod
    def request_hash(self, case: Case) -> str:
        """Covers what this variant is asked for this case."""

    @abstractmethod
    async def answer(self, case: Case, trial: int, session: Session | None) -> Transcript:
        """One attempt. A failure is the transcript's `error`: only `Stopped` is raised."""

    @abstractmethod
    def estimate(self, case: Case) -> Estimate: ...

    @abstractmethod
    def _check_target(self, cases: Sequence[Case], calls: bool) -> None: ...

    @abstractmethod
    def _check_case(self, case: Case, calls: bool) -> None: ...

    def _known_names(self, cases: Sequence[Case]) -> set[str]:
        return set(self.context.variables).union(*(case.fields for case in cases))

    @cached_property
    def _source_hash(self) -> str | None:
        return None

    @cached_property
    def _public(self) -> credentials.Settings:
        return credentials.hashed(self.settings, self.context.variables)


def settings_of(spec: VariantSpec) -> credentials.Settings:
    """The spec as plain values, with one spelling for an endpoint and its options."""
    settings: credentials.Settings = msgspec.to_builtins(spec, enc_hook=str)
    if spec.endpoint is not None:
        given = settings["endpoint"]
        endpoint = settings["endpoint"] = {"url": given} if isinstance(given, str) else given
        if endpoint.get("format") == ("custom" if "body" in endpoint else "default"):
            del endpoint["format"]
        if "api_key" in settings:
            endpoint.setdefault("api_key", settings.pop("api_key"))
        if "headers" in settings:
            endpoint["headers"] = settings.pop("headers") | endpoint.get("headers", {})
        if endpoint.pop("sandbox", False):
            settings["sandbox"] = True
    return settings


def storable[T](value: T) -> T:
    """A transcript or a JSON value as valid Unicode, with every known secret masked."""
    try:
        _encode(value)
    except UnicodeEncodeError:
        value = msgspec.convert(_valid(msgspec.to_builtins(value)), type(value))
    return masked(value)


def masked[T](value: T) -> T:
    """A transcript also lists its masks, so that rules can grade it as it was said."""
    if masks := masks_for(value):
        value = redact(value)
        if isinstance(value, Transcript):
            value.masks = list(dict.fromkeys(value.masks + masks))
    return value


def _valid(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_valid(key): _valid(item) for key, item in value.items()}
    return [_valid(item) for item in value] if isinstance(value, list | tuple) else value
