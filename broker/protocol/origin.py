"""Where a broker is, and how to know that it is the one meant."""

import ipaddress
import re
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from broker.protocol.errors import Malformed
from broker.protocol.labels import Label
from broker.protocol.wire import Bytes32, Record

_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def origin_of(url: str) -> str:
    """`scheme://host:port`, spelled one way. Plain HTTP is for loopback only."""
    try:
        parts = urlsplit(url.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError as error:
        raise Malformed(f"{url!r} is not a URL: {error}") from None
    extras = parts.path.strip("/") or parts.query or parts.fragment or parts.username
    if parts.scheme not in _DEFAULT_PORTS or not re.fullmatch(r"[a-z0-9._:-]+", host) or extras:
        raise Malformed(f"{url!r} is not a broker URL, which reads https://HOST or https://HOST:PORT")
    if parts.scheme == "http" and not is_loopback(host):
        raise Malformed(f"{url!r} must use https: plain http is for loopback only")
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port or _DEFAULT_PORTS[parts.scheme]}"


def pin_of(key: CertificatePublicKeyTypes) -> bytes:
    """A pin names the public key, which outlives its certificates."""
    return Label.PIN.digest(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))


class Endpoint(Record, frozen=True):
    """With no pin, an https broker gets ordinary certificate verification."""

    url: str
    pin: Bytes32 | None = None

    def __post_init__(self) -> None:
        origin_of(self.url)
