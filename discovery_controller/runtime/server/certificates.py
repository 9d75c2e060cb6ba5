"""Issues certificates, and decides when a serving certificate is replaced.

Each serving certificate has a CA of its own, whose key is thrown away, so a rotation replaces the
CA too. The new CA is trusted before its certificate is served, and the old one until it expires.
Replicas and API servers may therefore learn of each step at different times.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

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
    """The content of the Secret that the replicas share."""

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
        """Take the next step of the rotation if it is due: issue a successor, or switch to it."""
        if self.current is None:
            return Certificates(self.next or issue(host, now, lifetime), None, self.previous_ca)
        if self.next is not None:
            return Certificates(self.next, None, self.current.ca) if next_is_trusted else self
        if self.current.expires - now < lifetime / 3:
            return replace(self, next=issue(host, now, lifetime))
        return self


@dataclass(frozen=True, slots=True)
class Identity:
    """A certificate with its private key."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(_PEM)

    @property
    def key_pem(self) -> bytes:
        # kube-apiserver reads a service account's EC key in this format only.
        form = serialization.PrivateFormat.TraditionalOpenSSL
        return self.key.private_bytes(_PEM, form, serialization.NoEncryption())


def new_identity(
    name: str,
    now: datetime,
    lifetime: timedelta,
    *,
    issuer: Identity | None = None,
    hosts: Sequence[x509.GeneralName] = (),
    groups: Sequence[str] = (),
) -> Identity:
    """Make a CA if there is no `issuer`, a server's identity for `hosts`, or else a client's."""
    key = ec.generate_private_key(ec.SECP256R1())
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    subject = x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])
    signer = issuer.key if issuer else key
    # Python 3.13 verifies strictly, and refuses certificates without key identifiers.
    extensions: list[x509.ExtensionType] = [
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ]
    if issuer is None:
        extensions += [x509.BasicConstraints(ca=True, path_length=0), _SIGNS_CERTIFICATES]
    elif hosts:
        extensions.append(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]))
        extensions.append(x509.SubjectAlternativeName(hosts))
    else:
        extensions.append(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))
    builder = x509.CertificateBuilder(
        issuer_name=issuer.certificate.subject if issuer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - _CLOCK_SKEW,
        not_valid_after=now + lifetime,
    )
    for extension in extensions:
        critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
        builder = builder.add_extension(extension, critical)
    return Identity(builder.sign(signer, hashes.SHA256()), key)


def issue(host: str, now: datetime, lifetime: timedelta) -> Issued:
    ca = new_identity(f"serving CA {x509.random_serial_number():x}", now, lifetime)
    # A host may be too long for a common name, and clients check only the alternative names.
    leaf = new_identity("server", now, lifetime, issuer=ca, hosts=[x509.DNSName(host)])
    expires = leaf.certificate.not_valid_after_utc
    return Issued(ca.certificate_pem, leaf.certificate_pem, leaf.key_pem, expires)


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
        # Encode the CA again: one without a final newline would run into the next in the bundle.
        return Issued(authority.public_bytes(_PEM), certificate, key, leaf.not_valid_after_utc)
    return None


def _in_force(certificate: x509.Certificate, now: datetime) -> bool:
    # A replica whose clock ran ahead may have issued a certificate that is not valid yet.
    return certificate.not_valid_before_utc <= now < certificate.not_valid_after_utc
