"""A case: one test."""

from typing import Any

from msgspec import Struct

# Besides the variables of its templates, these fields shape what a target is asked.
CONVERSATION_FIELDS = ("follow_ups", "customer", "tool_results")
# Set on a case whose `output` stands for a model's answer, so that no model is called.
ANSWERED = "answered_in_dataset"


class Case(Struct, frozen=True, kw_only=True):
    """One test: its input, expectations and tags.

    `fields` holds every field of the record, and each is a template variable. The fields that
    evalake knows (`input`, `expected`, `checks`, ...) are under their own names, as plain JSON.
    """

    id: str
    fields: dict[str, Any]
    title: str | None = None
    tags: tuple[str, ...] = ()
    input_hash: str = ""
    """Covers what the target is asked."""
    content_hash: str = ""
    """Covers the input and the expectations, but not the title, tags or recorded answers."""
    place: str = ""
    """Where the case was read, for messages: `cases.csv, line 4`."""

    def get(self, name: str) -> Any:
        """A field's value, or None when it is absent or an empty cell."""
        value = self.fields.get(name)
        return None if value == "" else value
