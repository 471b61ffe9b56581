"""What differs between two variants, as changes that can be made one at a time."""

from collections import defaultdict
from typing import Any, Literal, NamedTuple

from msgspec.structs import asdict, replace

from evalake.diagnosis.lines import LineChanges
from evalake.diagnosis.search import members
from evalake.gate.diff import diff_variants
from evalake.records.diagnoses import Culprit
from evalake.targets.spec import VariantSpec
from evalake.targets.variant import Variant, build_variant

Kind = Literal["prompt", "tool", "model", "code"]

KINDS: tuple[Kind, ...] = ("prompt", "tool", "model", "code")
"""Of changes that break a case together, the first kind is blamed and put back."""

_ORDER = "tools"
# They travel together, so that a key never goes to the other side's address.
_SERVICE = ("endpoint", "python", "base_url", "api_key", "headers", "sandbox", "serves_versions")
_HARMLESS = ("price", "sandbox", "serves_versions", "source_hash", "commit", "note")


class Change(NamedTuple):
    kind: Kind
    culprits: list[Culprit]
    keys: tuple[str, ...] = ()
    """The settings that it takes from the candidate; or `line`, one of a text's changes."""
    line: int | None = None


def obeys(variant: Variant) -> bool:
    """Whether its answers really depend on the settings that it is sent."""
    return variant.rerunnable and (variant.spec.target == "model" or variant.spec.serves_versions)


def tool_name(tool: dict[str, Any], position: int) -> str:
    return str(tool.get("function", tool).get("name", position))


def altered(variant: Variant, **settings: Any) -> Variant:
    """The variant with other settings, named after them."""
    standing = {"system": variant.settings.get("system"), "system_file": None}
    return _built(replace(variant.spec, **standing | settings), variant)


class Changes:
    """With `tied`, the model and its parameters are one change, and so are the tools."""

    def __init__(self, production: Variant, candidate: Variant, *, tied: bool = False) -> None:
        self.production, self.candidate = production, candidate
        self._before, self._after = _flat(production), _flat(candidate)
        self._texts = {
            key: LineChanges(key, self._before[key] or "", self._after[key] or "")
            for key in ("system", "prompt")
            # Without a template the case's input is sent, which is not an empty template.
            if key == "system" or (self._before[key] and self._after[key])
        }
        lines = [
            Change("prompt", [culprit], (key,), position)
            for key, text in self._texts.items()
            for position, culprit in enumerate(text.changes)
        ]
        # Removals come last: what a removed line said may now be said elsewhere.
        lines.sort(key=lambda change: change.culprits[0].change == "removed")
        settings = self._settings()
        self.listed = (_tied(settings) if tied else settings) + lines
        self._variants: dict[int, Variant] = {}

    def variant(self, taken: int) -> Variant:
        """Production with the changes in this mask."""
        if taken not in self._variants:
            self._variants[taken] = _built(self._spec(taken), self.candidate)
        return self._variants[taken]

    @property
    def whole(self) -> Variant:
        """The candidate."""
        return self.variant((1 << len(self.listed)) - 1)

    def kind(self, changes: int) -> Kind:
        return min((self.listed[number].kind for number in members(changes)), key=KINDS.index)

    def put_back(self, cause: int) -> int:
        kind = self.kind(cause)
        return sum(1 << number for number in members(cause) if self.listed[number].kind == kind)

    def culprits(self, changes: int) -> list[Culprit]:
        return [each for number in members(changes) for each in self.listed[number].culprits]

    def _settings(self) -> list[Change]:
        before, after = self.production, self.candidate
        is_model = "model" in (before.spec.target, after.spec.target)
        same_code = before.deployment == after.deployment
        service = (*_SERVICE, *(("model", "price") if is_model else ()))
        service += () if same_code else ("version",)
        found: defaultdict[tuple[str, ...], list[Culprit]] = defaultdict(list)
        for each in diff_variants(before.snapshot, after.snapshot):
            root = each.setting.partition(".")[0]
            if root in _HARMLESS or root in self._texts:
                continue
            keys = service if root in service else ("model", "price") if root == "model" else None
            found[keys or (each.setting,)].append(_culprit(each.setting, each.before, each.after))
        old, new = self._before[_ORDER], self._after[_ORDER]
        if [name for name in old if name in new] != [name for name in new if name in old]:
            found[_ORDER,].append(Culprit(setting=_ORDER, change="moved", before=old, after=new))
        kinds: dict[str, Kind] = {"tools": "tool", "prompt": "prompt", "version": "code"}
        kinds["endpoint"] = "model" if same_code and is_model else "code"
        return [
            Change(kinds.get(keys[0].partition(".")[0], "model"), culprits, keys)
            for keys, culprits in found.items()
        ]

    def _spec(self, taken: int) -> VariantSpec:
        flat = dict(self._after)
        lines: defaultdict[str, set[int]] = defaultdict(set)
        for number, change in enumerate(self.listed):
            if change.line is not None:
                lines[change.keys[0]].update([change.line] if taken >> number & 1 else [])
            elif not taken >> number & 1:
                for key in change.keys:
                    flat.pop(key, None)
                    flat.update({key: self._before[key]} if key in self._before else {})
        flat |= {key: self._texts[key].text(chosen) or None for key, chosen in lines.items()}
        # A tool that the order leaves out keeps the place that it has on the other side.
        order = list(flat.pop(_ORDER))
        for side in (self._before, self._after):
            for position, name in enumerate(side[_ORDER]):
                if name not in order:
                    order.insert(_after_neighbour(order, side[_ORDER][:position]), name)
        tools = [flat.pop(key) for name in order if (key := f"tools.{name}") in flat]
        names = [key for key in flat if key.startswith("params.")]
        params = {key.removeprefix("params."): flat.pop(key) for key in names}
        return VariantSpec(**flat, tools=tools, params=params)


def _after_neighbour(order: list[str], earlier: list[str]) -> int:
    return order.index(earlier[-1]) + 1 if earlier else 0


def _flat(variant: Variant) -> dict[str, Any]:
    flat = asdict(variant.spec)
    flat.update(system=variant.settings.get("system"), system_file=None)
    tools = {tool_name(tool, at): tool for at, tool in enumerate(flat["tools"])}
    flat |= {f"params.{name}": value for name, value in flat.pop("params").items()}
    return flat | {f"tools.{name}": tool for name, tool in tools.items()} | {_ORDER: list(tools)}


def _culprit(setting: str, before: Any, after: Any) -> Culprit:
    culprit = Culprit(setting=setting, change="changed", before=before, after=after)
    if before is None or after is None:
        culprit.change = "added" if before is None else "removed"
    return culprit


def _tied(changes: list[Change]) -> list[Change]:
    return [
        Change(
            kind,
            [culprit for each in alike for culprit in each.culprits],
            tuple(key for each in alike for key in each.keys),
        )
        for kind in KINDS
        if (alike := [each for each in changes if each.kind == kind])
    ]


def _built(spec: VariantSpec, like: Variant) -> Variant:
    variant = build_variant("", spec, like.context)
    variant.name = f"experiment-{variant.hash[:8]}"
    return variant
