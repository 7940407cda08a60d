"""The envelope: a clear header for the broker to route by, and a sealed body that it cannot open."""

from enum import IntEnum
from typing import Annotated, Literal

from msgspec import Meta

from broker.protocol.limits import MAX_BODY_BYTES, MAX_KEEP_S
from broker.protocol.roster import Head
from broker.protocol.wire import Decoder, Id, Record, Signature


class Lane(IntEnum):
    LIVE = 0  # never stored; bounces when the recipient is not online
    STORED = 1  # waits in the recipient's mailbox
    RECEIPTS = 2  # stored in the same mailbox, with a quota of its own, so that mail cannot crowd it out


class Header(Record, frozen=True):
    version: Literal[1]
    from_account: Id
    from_device: Id
    to_account: Id
    to_device: Id
    head: Head  # of the sender's roster
    lane: Lane
    keep_s: Annotated[int, Meta(ge=0, le=MAX_KEEP_S)]


class Envelope(Record, frozen=True):
    """The header stays encoded: the seal and the signature cover the bytes that travel.

    Between two devices those bytes change only with the lane or the roster, so they make a good cache key.
    """

    header: Annotated[bytes, Meta(max_length=256)]
    body: Annotated[bytes, Meta(max_length=MAX_BODY_BYTES)]
    signature: Signature


decode_header: Decoder[Header] = Decoder(Header, "an envelope header")
