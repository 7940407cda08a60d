"""The strings that people paste: invites, sign-up codes and recovery codes.

A code reads `peerhail-KIND-` and then base32, which has no letter case to lose and no punctuation for a
chat program to restyle. Its last bytes are a checksum.
"""

import base64
import binascii
import re
from typing import ClassVar

from broker.protocol.entries import Stamp
from broker.protocol.errors import BadCode, Malformed
from broker.protocol.labels import Label
from broker.protocol.origin import Endpoint
from broker.protocol.roster import Head
from broker.protocol.wire import Bytes32, Decoder, Id, Record, encode

_CHECKSUM_BYTES = 5


class Code(Record, frozen=True):
    KIND: ClassVar[str]
    NOUN: ClassVar[str]

    broker: Endpoint
    secret: Bytes32

    def __repr__(self) -> str:
        return f"<{self.NOUN} for {self.broker.url}>"

    def text(self) -> str:
        packed = encode(self)
        # Padded to whole groups of base32, so that every character counts toward the checksum.
        packed += b"\x80" + bytes(-(len(packed) + 1) % 5)
        return (
            f"peerhail-{self.KIND}-{base64.b32encode(packed + _checksum(self.KIND, packed)).decode().lower()}"
        )


class SignupCode(Code, frozen=True):
    KIND = "signup"
    NOUN = "a sign-up code"


class Invitation(Code, frozen=True):
    account: Id
    head: Head
    inviter: Id

    @property
    def rendezvous(self) -> bytes:
        return Label.RENDEZVOUS.digest(self.secret)


class Invite(Invitation, frozen=True):
    KIND = "invite"
    NOUN = "an invite"


class FriendInvite(Invitation, frozen=True):
    KIND = "friend"
    NOUN = "a friend's invite"


class RecoveryCode(Code, frozen=True):
    """`secret` is the recovery key. With the stamp of the genesis entry, an empty Redis takes it back."""

    KIND = "recovery"
    NOUN = "a recovery code"

    stamp: Stamp | None


_KINDS: dict[str, type[Code]] = {kind.KIND: kind for kind in (SignupCode, Invite, FriendInvite, RecoveryCode)}

CODE_PATTERN = rf"peerhail-(?:{'|'.join(_KINDS)})-[a-z2-7]{{40,}}"


def _checksum(kind: str, packed: bytes) -> bytes:
    return Label.CHECKSUM.digest(kind.encode(), packed)[:_CHECKSUM_BYTES]


def parse_code[C: Code](paste: str, *kinds: type[C]) -> C:
    """The code in `paste`, whatever spaces, line breaks, quotes or words came along with it."""
    wanted = " or ".join(kind.NOUN for kind in kinds)
    letters = re.sub(r"[^a-z0-9]", "", paste.lower())
    starts = list(re.finditer(rf"peerhail({'|'.join(_KINDS)})", letters))
    if not starts:
        prefix = f"peerhail-{kinds[0].KIND}-"
        raise BadCode(
            f"that is not {wanted}, which starts with {prefix}"
            if letters
            else f"expected {wanted}, but got nothing"
        )
    for start in starts:
        if code := _unpack(_KINDS[start[1]], letters[start.end() :]):
            if not isinstance(code, kinds):
                raise BadCode(f"that is {code.NOUN}, but {wanted} is needed here")
            return code
    raise BadCode("the code is mistyped or cut short (its checksum does not match); copy it again, whole")


def _unpack(kind: type[Code], letters: str) -> Code | None:
    """The checksum also tells where the code ends and any words after it begin."""
    data = b""
    for at in range(0, min(len(letters), 4096), 8):
        try:
            group = base64.b32decode(letters[at : at + 8], casefold=True)
        except binascii.Error:
            return None
        if group == _checksum(kind.KIND, data):
            try:
                return Decoder[Code](kind, kind.NOUN)(data.rstrip(b"\0")[:-1])
            except Malformed:
                raise BadCode("this version of peerhail cannot read that code; upgrade it") from None
        data += group
    return None
