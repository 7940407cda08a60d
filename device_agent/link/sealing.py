"""Seals a body to one device and signs it as this one. The header is bound into both."""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from cryptography.hazmat.primitives.hpke import AEAD, KDF, KEM, Suite

from broker.protocol.envelope import Envelope, Header, Lane
from broker.protocol.errors import BadSignature
from broker.protocol.identity import DeviceKeys, PublicKeys, verify
from broker.protocol.labels import Label
from broker.protocol.limits import MAX_KEEP_S
from broker.protocol.roster import Member, Roster
from broker.protocol.wire import encode

_SUITE = Suite(KEM.X25519, KDF.HKDF_SHA256, AEAD.AES_256_GCM)

# The encapsulated key and the AEAD's tag.
OVERHEAD_BYTES = 32 + 16


def _signed(header: bytes, sealed: bytes) -> tuple[bytes, bytes]:
    """Ed25519 would read a long body twice, at half of SHA-256's speed."""
    return header, Label.ENVELOPE_BODY.digest(sealed)


def seal(sender: DeviceKeys, recipient: PublicKeys, header: Header, body: bytes) -> Envelope:
    clear = encode(header)
    key = X25519PublicKey.from_public_bytes(recipient.sealing)
    sealed = _SUITE.encrypt(body, key, Label.ENVELOPE_SEAL.bind(clear))
    return Envelope(clear, sealed, sender.sign(Label.ENVELOPE_SIGNATURE, *_signed(clear, sealed)))


def envelope(sender: DeviceKeys, ours: Roster, account: str, to: Member, lane: Lane, body: bytes) -> Envelope:
    """From this device to a member of that account."""
    keep_s = 0 if lane is Lane.LIVE else MAX_KEEP_S
    header = Header(1, ours.account, sender.id, account, to.id, ours.head, lane, keep_s)
    return seal(sender, to.keys, header, body)


def unseal(recipient: DeviceKeys, sender: PublicKeys, envelope: Envelope) -> bytes:
    """HPKE does not say who sealed: the signature does."""
    signed = _signed(envelope.header, envelope.body)
    verify(sender.signing, envelope.signature, Label.ENVELOPE_SIGNATURE, *signed)
    try:
        return _SUITE.decrypt(envelope.body, recipient.opening_key, Label.ENVELOPE_SEAL.bind(envelope.header))
    except InvalidTag, ValueError:
        raise BadSignature("the envelope was not sealed to this device") from None
