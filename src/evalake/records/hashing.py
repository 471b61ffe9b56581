"""Content hashes, which decide what can be reused."""

from hashlib import blake2b

import msgspec

# Raise the version when what a hash covers changes, so that old work never matches by accident.
_VERSION = b"evalake-1"
_encode = msgspec.json.Encoder(order="sorted", enc_hook=str).encode


def content_hash(value: object, size: int = 8) -> str:
    """`size` bytes, in hex, over a JSON-like value. The order of keys does not matter."""
    return blake2b(_encode(value), digest_size=size, person=_VERSION).hexdigest()
