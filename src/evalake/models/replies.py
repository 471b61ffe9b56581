"""What a provider's reply says, whatever its format."""

import json
from typing import Any

import msgspec
from msgspec import Struct

from evalake.errors import CallError
from evalake.parsing.json import TooDeep, is_too_deep, may_be_too_deep
from evalake.parsing.secrets import redact_error
from evalake.records import Message
from evalake.records.transcripts import MAX_COUNT

_GIST_LENGTH = 400


class Usage(Struct, gc=False):
    """Token counts. `input_tokens` includes the cached ones, and `output_tokens` the reasoning."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    """The service's own figure, when it gives one."""

    def __post_init__(self) -> None:
        # The answer was paid for, and stands without a count that cannot be true.
        for count in (self.input_tokens, self.output_tokens):
            if count and not 0 < count <= MAX_COUNT:
                self.input_tokens = self.output_tokens = None


class Answer(Struct):
    """A model's reply. `finish_reason` is in OpenAI's words, or `refusal`."""

    message: Message
    usage: Usage
    finish_reason: str | None = None
    model_version: str | None = None
    reasoning: Any = None
    """What the provider wants back beside the results of these tool calls."""


def decode[T](body: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    try:
        if may_be_too_deep(body) and is_too_deep(_leniently(body), body):
            raise TooDeep
        try:
            return decoder.decode(body)
        except msgspec.DecodeError, UnicodeDecodeError:
            # A reply cut off inside a character was paid for, and is still an answer.
            value = _leniently(body)
            return decoder.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise TooDeep from None
    except (ValueError, msgspec.DecodeError) as error:
        cause = error if isinstance(error, msgspec.ValidationError) else "it is not JSON"
        raise CallError(f"the reply cannot be read ({cause}): {gist(body)}") from None


def _leniently(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except msgspec.DecodeError, UnicodeDecodeError:
        return json.loads(body.decode("utf-8-sig", "replace"))


def gist(body: bytes) -> str:
    """One short line from a reply, with secrets masked: its error's message, if it has one."""
    text = body.decode(errors="replace")
    try:
        value = msgspec.json.decode(text)
        error = value.get("error") or value
        said = error if isinstance(error, str) else error.get("message") or error.get("detail")
        text = said if isinstance(said, str) else msgspec.json.encode(value).decode()
    except msgspec.DecodeError, AttributeError, RecursionError:
        pass
    # Masked before it is cut, or half of a secret would survive.
    line = " ".join(redact_error(text)[: 10 * _GIST_LENGTH].split())
    return line[:_GIST_LENGTH] + "..." if len(line) > _GIST_LENGTH else line or "(empty)"
