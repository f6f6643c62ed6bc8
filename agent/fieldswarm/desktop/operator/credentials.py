"""A fleet's certificates and passwords."""

import base64
import hashlib
import ipaddress
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# Valid at any time that a robot's clock may show: a Pi with no battery boots in 1970.
_VALID = datetime(1969, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)
_HASH_ROUNDS = 101  # Mosquitto's own; the passwords are random, so stretching adds nothing


def new_password() -> str:
    return secrets.token_urlsafe(24)


def password_line(username: str, password: str) -> str:
    """A line of Mosquitto's password file."""
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _HASH_ROUNDS)
    return f"{username}:$7${_HASH_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}\n"


def new_certificates(hosts: Sequence[str]) -> tuple[str, str, str]:
    """The authority's certificate, the broker's, and the broker's key. The authority's key is thrown away."""
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

    def certify(subject: str, public_key: ec.EllipticCurvePublicKey, *extensions: x509.ExtensionType) -> str:
        issuer, holder = (x509.Name.from_rfc4514_string(f"CN=fieldswarm {name}") for name in ("authority", subject))
        builder = x509.CertificateBuilder().issuer_name(issuer).subject_name(holder).public_key(public_key)
        builder = builder.serial_number(x509.random_serial_number())
        builder = builder.not_valid_before(_VALID[0]).not_valid_after(_VALID[1])
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
        for extension in (*extensions, signer, x509.SubjectKeyIdentifier.from_public_key(public_key)):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage))
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    return (
        certify("authority", authority_key.public_key(), x509.BasicConstraints(True, 0), signs_certificates),
        certify("broker", key.public_key(), x509.SubjectAlternativeName([_host_name(host) for host in hosts])),
        key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode(),
    )


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
