"""Serving certificates, and the steps by which one follows another.

Each certificate has a CA of its own, whose key is thrown away, so every rotation is one of the CA
too. A successor is trusted before it is served, and a predecessor until it expires: replicas and
API servers may therefore learn of each step at different times.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

_PEM = serialization.Encoding.PEM
_CLOCK_SKEW = timedelta(hours=1)
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True, slots=True)
class Issued:
    """A serving certificate, its key and its CA, as PEM."""

    ca: bytes
    certificate: bytes
    key: bytes = field(repr=False)
    expires: datetime


@dataclass(frozen=True, slots=True)
class Certificates:
    """What the replicas share."""

    current: Issued | None = None
    next: Issued | None = None
    previous_ca: bytes = b""

    @property
    def bundle(self) -> bytes:
        """The CAs that the API server must trust."""
        return b"".join((self.previous_ca, *(i.ca for i in (self.current, self.next) if i)))

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], host: str, now: datetime) -> "Certificates":
        """Leaves out whatever is damaged, out of its dates or for another host."""
        try:
            previous = x509.load_pem_x509_certificate(files.get("previous-ca.crt", b""))
            previous_ca = previous.public_bytes(_PEM) if _in_force(previous, now) else b""
        except ValueError:
            previous_ca = b""
        return cls(_usable(files, "", host, now), _usable(files, "next-", host, now), previous_ca)

    def to_files(self) -> dict[str, bytes]:
        files = {"previous-ca.crt": self.previous_ca} if self.previous_ca else {}
        for prefix, issued in (("", self.current), ("next-", self.next)):
            if issued is not None:
                files[f"{prefix}ca.crt"] = issued.ca
                files[f"{prefix}tls.crt"] = issued.certificate
                files[f"{prefix}tls.key"] = issued.key
        return files

    def advanced(
        self, host: str, now: datetime, lifetime: timedelta, *, next_is_trusted: bool
    ) -> "Certificates":
        """After the step that is due, if one is."""
        if self.current is None:
            return Certificates(self.next or issue(host, now, lifetime), None, self.previous_ca)
        if self.next is not None:
            return Certificates(self.next, None, self.current.ca) if next_is_trusted else self
        if self.current.expires - now < lifetime / 3:
            return replace(self, next=issue(host, now, lifetime))
        return self


def issue(host: str, now: datetime, lifetime: timedelta) -> Issued:
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    # A common name holds 64 characters, which a host may exceed; only the SAN counts.
    ca_name = _named(f"aggregated API CA {x509.random_serial_number():x}")

    def sign(
        subject: x509.Name, public: ec.EllipticCurvePublicKey, *extensions: x509.ExtensionType
    ) -> x509.Certificate:
        builder = x509.CertificateBuilder(
            issuer_name=ca_name,
            subject_name=subject,
            public_key=public,
            serial_number=x509.random_serial_number(),
            not_valid_before=now - _CLOCK_SKEW,
            not_valid_after=now + lifetime,
        )
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(public),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
        ):
            critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(extension, critical)
        return builder.sign(ca_key, hashes.SHA256())

    ca = sign(ca_name, ca_key.public_key(), x509.BasicConstraints(True, 0), _SIGNS_CERTIFICATES)
    leaf = sign(
        _named("aggregated API"),
        key.public_key(),
        x509.SubjectAlternativeName([x509.DNSName(host)]),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
    )
    secret = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return Issued(ca.public_bytes(_PEM), leaf.public_bytes(_PEM), secret, leaf.not_valid_after_utc)


def _named(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _usable(files: Mapping[str, bytes], prefix: str, host: str, now: datetime) -> Issued | None:
    ca, certificate, key = (files.get(prefix + n, b"") for n in ("ca.crt", "tls.crt", "tls.key"))
    try:
        leaf = x509.load_pem_x509_certificate(certificate)
        authority = x509.load_pem_x509_certificate(ca)
        leaf.verify_directly_issued_by(authority)
        paired = serialization.load_pem_private_key(key, None).public_key() == leaf.public_key()
        names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.ExtensionNotFound):
        return None
    if paired and host in names.get_values_for_type(x509.DNSName) and _in_force(leaf, now):
        # Encoded anew: CAs that lack their last newline would run together in the bundle.
        return Issued(authority.public_bytes(_PEM), certificate, key, leaf.not_valid_after_utc)
    return None


def _in_force(certificate: x509.Certificate, now: datetime) -> bool:
    # One from a replica whose clock had jumped ahead would be refused until that day came.
    return certificate.not_valid_before_utc <= now < certificate.not_valid_after_utc
