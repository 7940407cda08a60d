"""A device's keys and the ids made from them."""

import base64
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from broker.protocol.errors import BadSignature
from broker.protocol.labels import Label
from broker.protocol.wire import Bytes32, Record

_FIELD = 2**255 - 19
_PROBE = X25519PrivateKey.from_private_bytes(bytes(range(32)))


def short_id(digest: bytes) -> str:
    return base64.b32encode(digest[:16]).decode().rstrip("=").lower()


def device_id(signing_key: bytes) -> str:
    return short_id(Label.DEVICE_ID.digest(signing_key))


def verify(signing_key: bytes, signature: bytes, label: Label, *parts: bytes) -> None:
    try:
        Ed25519PublicKey.from_public_bytes(signing_key).verify(signature, label.bind(*parts))
    except InvalidSignature:
        raise BadSignature(f"the signature does not hold ({label.value})") from None


def check_sealing_key(key: bytes) -> None:
    """Refuse a point of small order: whatever is sealed to it can be opened by anyone."""
    try:
        _PROBE.exchange(X25519PublicKey.from_public_bytes(key))
    except ValueError:
        raise BadSignature("the key has small order") from None


def check_signing_key(key: bytes) -> None:
    """Refuse a point of small order, which would verify any message.

    The map to the Montgomery curve, u = (1 + y) / (1 - y), keeps a point's order. It sends the identity
    to zero here, which is refused as well.
    """
    y = int.from_bytes(key, "little") & ((1 << 255) - 1)
    below = (1 - y) % _FIELD
    u = (1 + y) * pow(below, -1, _FIELD) % _FIELD if below else 0
    check_sealing_key(u.to_bytes(32, "little"))


class PublicKeys(Record, frozen=True):
    signing: Bytes32
    sealing: Bytes32

    @property
    def device(self) -> str:
        return device_id(self.signing)

    def check(self) -> None:
        check_signing_key(self.signing)
        check_sealing_key(self.sealing)


class Signer:
    """An Ed25519 private key: a device's, or an account's recovery key."""

    def __init__(self, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.signing_key = self._key.public_key().public_bytes_raw()
        self.id = device_id(self.signing_key)

    def sign(self, label: Label, *parts: bytes) -> bytes:
        return self._key.sign(label.bind(*parts))


class DeviceKeys(Signer):
    """A device's private keys, from 64 secret bytes."""

    def __init__(self, secret: bytes) -> None:
        super().__init__(secret[:32])
        self.secret = secret
        self.opening_key = X25519PrivateKey.from_private_bytes(secret[32:])
        self.public = PublicKeys(self.signing_key, self.opening_key.public_key().public_bytes_raw())

    @classmethod
    def generate(cls) -> Self:
        return cls(
            Ed25519PrivateKey.generate().private_bytes_raw() + X25519PrivateKey.generate().private_bytes_raw()
        )
