"""What a case has the user say, with a variant's templates filled in."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta, Struct

from evalake.errors import InputError
from evalake.parsing.messages import read_messages
from evalake.parsing.secrets import expand, expand_prompt
from evalake.parsing.settings import build
from evalake.parsing.templates import MissingVariable, fill, fill_text, lookup, placeholders
from evalake.parsing.text import as_text, fold
from evalake.records import Case, Message


class Customer(Struct, frozen=True):
    """Whom the simulated customer plays."""

    goal: Annotated[str, Meta(min_length=1)]
    knows: Any = None
    max_messages: Annotated[int, Meta(ge=2, le=10)] = 5
    """The case's own messages count too."""


class Script(Struct, gc=False):
    opening: list[Message]
    """The system prompt and the first message, or a whole chat that ends with the user's."""
    follow_ups: list[str]
    customer: Customer | None
    structure: Any
    """The first message as a value, when it is an object or a list and not a chat."""

    @property
    def most_replies(self) -> int:
        return max(1 + len(self.follow_ups), self.customer.max_messages if self.customer else 0)


class Templates:
    """A variant's prompt and system prompt. `others` are placeholders that it uses elsewhere."""

    def __init__(
        self,
        prompt: str | None,
        system: str | None,
        variables: Mapping[str, Any],
        others: Collection[str] = (),
    ) -> None:
        self._written, self._variables = (prompt, system), variables
        self.names = placeholders([prompt, system]) | set(others)
        self.message_names = placeholders(prompt) or set(others)

    @cached_property
    def _prompt(self) -> str | None:
        return self._written[0] and expand_prompt(self._written[0])

    @cached_property
    def _system(self) -> str | None:
        return self._written[1] and expand_prompt(self._written[1])

    @cached_property
    def _fixed_system(self) -> Message | None:
        system = self._system
        return Message("system", system) if system and not placeholders(system) else None

    @cached_property
    def _used_variables(self) -> dict[str, Any]:
        used = {fold(root) for name in self.names for root in (name, name.partition(".")[0])}
        return {
            name: expand(value) if isinstance(value, str) else value
            for name, value in self._variables.items()
            if fold(name) in used
        }

    def fields(self, case: Case) -> Mapping[str, Any]:
        """The case's fields, and the environment's variables for those that it lacks."""
        if not self._used_variables:
            return case.fields
        fields = dict(case.fields)
        for name, value in self._used_variables.items():
            try:
                fields[name] = lookup(case.fields, name)
            except MissingVariable:
                fields[name] = value
        return fields

    def script(self, case: Case, default: Any = None) -> Script:
        """Raises InputError. `default` is the message of a case that has none."""
        fields = self.fields(case)
        follow_ups = case.fields.get("follow_ups") or []
        value = case.fields.get("input") if self._prompt is None else fill(self._prompt, fields)
        if value is None:
            said = read_messages(case.get("messages") or [])
            asked = [message.content for message in said if message.role == "user"]
            if not asked and default is None:
                raise _no_input(case)
            value, follow_ups = asked[0] if asked else default, [*asked[1:], *follow_ups]

        structure = None
        if type(value) is str:
            opening = [Message("user", value)]
        elif _is_chat(value):
            opening = read_messages(value)
            if opening[-1].role not in ("user", "tool"):
                raise InputError("an input that is a chat must end with the user's message")
        else:
            opening = [Message("user", as_text(value))]
            structure = value if isinstance(value, dict | list) else None
        if self._system:
            system = self._fixed_system or Message("system", fill_text(self._system, fields))
            opening.insert(0, system)
        return Script(opening, follow_ups, _customer(case.fields.get("customer")), structure)


def _is_chat(value: Any) -> bool:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return False
    return any(str(item.get("role")).lower() in ("user", "human") for item in value)


def _customer(value: Any) -> Customer | None:
    # `customer` is also an ordinary name for a column of data.
    if not isinstance(value, dict) or {"goal", "knows", "maxmessages"}.isdisjoint(map(fold, value)):
        return None
    return build(Customer, value, ("customer",))


def _no_input(case: Case) -> InputError:
    others = [name for name in case.fields if name not in ("id", "title", "tags", "expected")]
    example = f', such as prompt: "{{{{{others[0]}}}}}"' if others else ""
    return InputError(f'it has no "input". Add one, or say what to send with a prompt{example}')
