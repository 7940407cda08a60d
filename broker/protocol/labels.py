"""Every signature, hash and key derivation has its own label, so none can stand in for another."""

import hashlib
import hmac
from enum import Enum


class Label(Enum):
    DEVICE_ID = "device id"
    ENTRY_HASH = "roster entry hash"
    ENTRY_SIGNATURE = "roster entry signature"
    CONSENT = "consent to be added"
    STAMP = "roster stamp"
    CONNECT = "connect"
    ENVELOPE_SEAL = "envelope seal"
    ENVELOPE_BODY = "envelope body"
    ENVELOPE_SIGNATURE = "envelope signature"
    RENDEZVOUS = "rendezvous id"
    JOIN_PROOF = "join proof"
    FRIEND_PROOF = "friend proof"
    FINGERPRINT = "pairing fingerprint"
    CHECKSUM = "code checksum"
    PIN = "certificate pin"
    ADMIN_TOKEN = "admin token"
    SIGNUP = "sign-up code"

    def bind(self, *parts: bytes) -> bytes:
        """The label and the parts as one string that can be split in only one way."""
        pieces = [b"peerhail/1 ", self.value.encode(), b"\0"]
        for part in parts:
            pieces += (len(part).to_bytes(4), part)
        return b"".join(pieces)

    def digest(self, *parts: bytes) -> bytes:
        return hashlib.sha256(self.bind(*parts)).digest()

    def mac(self, key: bytes, *parts: bytes) -> bytes:
        return hmac.digest(key, self.bind(*parts), "sha256")
