"""Strict, typed MessagePack: the one encoding of everything that is signed or sent."""

from typing import Annotated, Any

import msgspec

from broker.protocol.errors import Malformed

# `\Z`, because `$` would let a trailing newline through.
Id = Annotated[str, msgspec.Meta(pattern=r"^[a-z2-7]{26}\Z")]
Bytes32 = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
Signature = Annotated[bytes, msgspec.Meta(min_length=64, max_length=64)]
# Fits SQLite's integers and Lua's doubles, with room to count on.
Number = Annotated[int, msgspec.Meta(ge=0, le=1 << 52)]


class Record(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """Travels as an array. With no unknown fields to skip, nesting is bounded by the types themselves."""


encode = msgspec.msgpack.Encoder().encode


class Decoder[T]:
    """Decodes one type, and raises `Malformed` for anything else."""

    def __init__(self, kind: Any, what: str) -> None:
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._what = what

    def __call__(self, data: bytes) -> T:
        try:
            value: T = self._decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Malformed(f"not {self._what}: {error}") from None
        return value
