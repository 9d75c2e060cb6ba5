"""Decides whether the certificate inside a signature may be trusted to sign code."""

import re
import ssl
import warnings
from contextlib import suppress
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.x509 import verification
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from discovery_controller.formats.pem import PemBlock
from discovery_controller.ocm.errors import VerificationError

MAX_CERTIFICATES = 32

_SIGNING_USAGES = (ExtendedKeyUsageOID.CODE_SIGNING, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE)
_UNDERSTOOD = (x509.BasicConstraints, x509.KeyUsage, x509.SubjectAlternativeName)
_NAME_PART = re.compile(r"(?:\\.|[^,+;\\])++", re.DOTALL)
_MORE_ATTRIBUTES = {"SERIALNUMBER": NameOID.SERIAL_NUMBER, "POSTALCODE": NameOID.POSTAL_CODE}
_MALFORMED = (ValueError, TypeError, KeyError, UnsupportedAlgorithm, x509.InvalidVersion)


def load_certificates(blocks: list[PemBlock]) -> list[x509.Certificate]:
    contents = [block.content for block in blocks if block.kind == "CERTIFICATE"]
    if len(contents) > MAX_CERTIFICATES:
        raise VerificationError(f"a chain is past the limit of {MAX_CERTIFICATES} certificates")
    try:
        certificates = [x509.load_der_x509_certificate(content) for content in contents]
        for certificate in certificates:
            # These parts are decoded on first use; fail here rather than wherever that is.
            _ = certificate.public_key(), certificate.subject, certificate.issuer
            _ = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    except _MALFORMED:
        raise VerificationError("a certificate is malformed") from None
    return certificates


def verify_chain(
    embedded: list[x509.Certificate], configured: list[x509.Certificate], issuer: str
) -> x509.Certificate:
    """Return the signer's certificate, the first of `embedded`, or raise `VerificationError`."""
    if not embedded:
        raise VerificationError("its value holds no certificate")
    if not configured:
        raise VerificationError(
            "it carries a certificate chain, so configure the root certificate, not a bare key"
        )
    leaf, *intermediates = embedded
    if any(map(_is_self_signed, intermediates)):
        raise VerificationError("it embeds a self-signed certificate, which proves nothing")
    if any(map(_is_self_signed, configured[:-1])):
        raise VerificationError("only the last configured certificate may be self-signed")
    anchored = _is_self_signed(configured[-1])
    roots = configured[-1:] if anchored else _system_roots()
    chain = _build_chain(leaf, intermediates + configured, roots)
    # Otherwise anyone with a publicly trusted certificate would pass, whatever is configured.
    if not any(certificate in configured for certificate in chain):
        raise VerificationError("its chain passes through none of the configured certificates")
    # The current OCM tools write the certificate's issuer there, and the first ones its subject.
    named = _parse_name(issuer) if issuer.strip() else set()
    if named != set(leaf.issuer) and not named <= set(leaf.subject):
        raise VerificationError(
            f"it names the issuer {issuer[:200]!r}, but its certificate was issued by "
            f"{leaf.issuer.rfc4514_string()[:200]!r} to {leaf.subject.rfc4514_string()[:200]!r}"
        )
    return leaf


def _build_chain(
    leaf: x509.Certificate, intermediates: list[x509.Certificate], roots: list[x509.Certificate]
) -> list[x509.Certificate]:
    now = datetime.now(UTC)
    if not leaf.not_valid_before_utc <= now <= leaf.not_valid_after_utc:
        raise VerificationError(
            f"the signer's certificate is only valid from {leaf.not_valid_before_utc:%Y-%m-%d} "
            f"to {leaf.not_valid_after_utc:%Y-%m-%d}"
        )
    if not roots:
        raise VerificationError("its certificate is not trusted: configure the root certificate")
    # The library's own policies are those of TLS; it checks dates, path lengths, name constraints
    # and unknown critical extensions under any policy.
    either = verification.Criticality.AGNOSTIC
    signer = verification.ExtensionPolicy.permit_all().may_be_present(
        x509.ExtendedKeyUsage, either, _check_signs_code
    )
    authority = signer.require_present(x509.BasicConstraints, either, None).may_be_present(
        x509.KeyUsage, either, _check_signs_certificates
    )
    builder = verification.PolicyBuilder().store(verification.Store(roots)).time(now)
    verifier = builder.extension_policies(ca_policy=authority, ee_policy=signer)
    try:
        return verifier.build_client_verifier().verify(leaf, intermediates).chain
    except (verification.VerificationError, x509.UnsupportedGeneralNameType, *_MALFORMED) as error:
        if chain := _plain_chain([leaf], intermediates, roots, now):
            return chain
        raise VerificationError(
            f"its certificate is not trusted by the configured root ({str(error)[:300]})"
        ) from None


def _plain_chain(
    chain: list[x509.Certificate],
    intermediates: list[x509.Certificate],
    roots: list[x509.Certificate],
    now: datetime,
) -> list[x509.Certificate] | None:
    """Complete a chain with a version 1 signer or an Ed25519 authority, which the library refuses.

    It takes the first issuer that fits, and no chain with a name constraint.
    """
    while chain[-1] not in roots:
        below = len(chain) - 1
        candidates = (each for each in (*roots, *intermediates) if each not in chain)
        issuer = next((c for c in candidates if _has_issued(c, chain[-1], below)), None)
        if issuer is None:
            return None
        chain.append(issuer)
    keys = [each.public_key() for each in chain[1:]]
    if chain[0].version != x509.Version.v1 and not any(
        isinstance(k, Ed25519PublicKey) for k in keys
    ):
        return None
    try:
        return chain if len(chain) > 1 and all(_may_sign_code(c, now) for c in chain) else None
    except (x509.DuplicateExtension, x509.UnsupportedGeneralNameType, *_MALFORMED):
        return None


def _has_issued(issuer: x509.Certificate, certificate: x509.Certificate, below: int) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
        constraints = issuer.extensions.get_extension_for_class(x509.BasicConstraints).value
        usages = [each.value for each in issuer.extensions if isinstance(each.value, x509.KeyUsage)]
    except (InvalidSignature, x509.ExtensionNotFound, x509.DuplicateExtension, *_MALFORMED):
        return False
    return (
        constraints.ca
        and (constraints.path_length is None or constraints.path_length >= below)
        and all(usage.key_cert_sign for usage in usages)
        and not isinstance(certificate.signature_hash_algorithm, hashes.MD5 | hashes.SHA1)
    )


def _may_sign_code(certificate: x509.Certificate, now: datetime) -> bool:
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.ExtendedKeyUsage):
            if not any(usage in _SIGNING_USAGES for usage in extension.value):
                return False
        elif isinstance(extension.value, x509.NameConstraints) or (
            extension.critical and not isinstance(extension.value, _UNDERSTOOD)
        ):
            return False
    return certificate.not_valid_before_utc <= now <= certificate.not_valid_after_utc


def _check_signs_code(
    policy: verification.Policy, certificate: x509.Certificate, usages: x509.ExtendedKeyUsage | None
) -> None:
    if usages is not None and not any(usage in _SIGNING_USAGES for usage in usages):
        raise ValueError("a certificate does not allow code signing")


def _check_signs_certificates(
    policy: verification.Policy, certificate: x509.Certificate, usage: x509.KeyUsage | None
) -> None:
    if usage is not None and not usage.key_cert_sign:
        raise ValueError("an issuer may not sign certificates")


def _is_self_signed(certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(certificate)
    except (InvalidSignature, *_MALFORMED):
        return False
    return True


def _system_roots() -> list[x509.Certificate]:
    roots = []
    # Some long-lived roots break today's rules, which the library warns of or refuses.
    with warnings.catch_warnings(action="ignore"):
        for content in ssl.create_default_context().get_ca_certs(binary_form=True):
            with suppress(*_MALFORMED):
                roots.append(x509.load_der_x509_certificate(content))
    return roots


def _parse_name(text: str) -> set[x509.NameAttribute[str | bytes]]:
    """Read a distinguished name in any order and spacing. A bare name is a common name."""
    attributes: set[x509.NameAttribute[str | bytes]] = set()
    for part in _NAME_PART.findall(text if "=" in text else f"CN={text}"):
        key, _, value = part.partition("=")
        try:
            attribute = f"{key.strip().upper()}={value.strip()}"
            attributes.update(x509.Name.from_rfc4514_string(attribute, _MORE_ATTRIBUTES))
        except ValueError:
            raise VerificationError("its issuer is not a distinguished name") from None
    return attributes
