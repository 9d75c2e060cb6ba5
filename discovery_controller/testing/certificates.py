"""A throwaway certificate authority for local servers and their clients."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID


class KeyPair(NamedTuple):
    certificate: Path
    key: Path


def write_private(path: Path, content: bytes) -> Path:
    """Writes a file that only its owner can read."""
    path.touch(mode=0o600)
    path.write_bytes(content)
    return path


def write_new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    encoded = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    write_private(path, encoded)
    return key


def _subject(name: str, groups: Sequence[str] = ()) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


class Authority:
    """Keeps its certificate, and all that it issues, in `directory`."""

    def __init__(self, directory: Path, name: str) -> None:
        self._directory = directory
        self._name = name
        self._issued = 0
        self._key = write_new_key(directory / f"{name}.key")
        usage = x509.KeyUsage(
            digital_signature=True,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=True,
            crl_sign=True,
            encipher_only=False,
            decipher_only=False,
        )
        self.certificate = directory / f"{name}.crt"
        constraints = x509.BasicConstraints(ca=True, path_length=0)
        self._sign(self.certificate, _subject(name), self._key, [constraints, usage])

    def server(self) -> KeyPair:
        """A serving certificate for 127.0.0.1 and localhost."""
        names = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("localhost")]
        purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        return self._issue(_subject("localhost"), [x509.SubjectAlternativeName(names), purpose])

    def client(self, name: str, groups: Sequence[str] = ()) -> KeyPair:
        purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        return self._issue(_subject(name, groups), [purpose])

    def _issue(self, subject: x509.Name, extensions: list[x509.ExtensionType]) -> KeyPair:
        self._issued += 1
        stem = f"{self._name}-{self._issued}"
        pair = KeyPair(self._directory / f"{stem}.crt", self._directory / f"{stem}.key")
        self._sign(pair.certificate, subject, write_new_key(pair.key), extensions)
        return pair

    def _sign(
        self,
        path: Path,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        extensions: list[x509.ExtensionType],
    ) -> None:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=_subject(self._name),
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + timedelta(days=365),
        )
        # Python 3.13 verifies strictly, and refuses certificates without key identifiers.
        identifiers = [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ]
        for extension in [*extensions, *identifiers]:
            critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(extension, critical=critical)
        certificate = builder.sign(self._key, hashes.SHA256())
        path.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
