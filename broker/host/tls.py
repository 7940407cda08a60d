"""The broker's certificate: the operator's, or its own under a key that devices pin."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from broker.errors import BrokerError
from broker.host.directory import Directory
from broker.protocol.origin import pin_of

_PEM = serialization.Encoding.PEM


class Tls(NamedTuple):
    context: ssl.SSLContext
    pin: bytes | None


def given(certificate: Path, key: Path | None) -> Tls:
    """A self-signed certificate is pinned, since no device could verify it otherwise."""
    try:
        leaf = x509.load_pem_x509_certificates(certificate.read_bytes())[0]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key, password="")
    except (OSError, ValueError) as error:
        raise BrokerError(
            f"cannot use the certificate {certificate} with the key {key or certificate}: {error}; "
            "--tls-cert and --tls-key take matching PEM files with no passphrase"
        ) from None
    return Tls(context, pin_of(leaf.public_key()) if leaf.issuer == leaf.subject else None)


def self_made(directory: Directory) -> Tls:
    """The key is kept for good. The certificate only carries it, and is made anew at each start."""
    key_file = directory.path / "tls.key"
    try:
        key = serialization.load_pem_private_key(directory.keep(key_file.name, _new_key), None)
    except ValueError:
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise BrokerError(f"{key_file} is damaged; restore it from a backup, since devices pin this key")
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "peerhail broker")])
    now = datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=3650),
    ).sign(key, hashes.SHA256())
    return given(directory.write("tls.crt", certificate.public_bytes(_PEM)), key_file)


def _new_key() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
