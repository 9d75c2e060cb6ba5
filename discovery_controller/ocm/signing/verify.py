"""Checks a descriptor's signature. Whatever cannot be checked is a failure, never a pass."""

from collections.abc import Iterator

from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.descriptor.model import Descriptor, has_digest
from discovery_controller.ocm.errors import DigestError, VerificationError
from discovery_controller.ocm.signing.digest import descriptor_digest, has_no_access, matches_digest

_MOST_NAMES_LISTED = 10


def verify_signature(descriptor: Descriptor, name: str, pem: bytes) -> None:
    """Return only if the signature `name` is valid and covers the content of every element.

    `pem` holds a public key or certificate, or for a signature that embeds its certificates, the
    authorities to trust. Raises `VerificationError`. Takes CPU time: call it in a thread.
    """
    # Imported here because most processes never verify, and `cryptography` is slow to load.
    from discovery_controller.ocm.signing.rsa import verify_rsa

    try:
        signature = _find(descriptor, name)
        digest = _matching_digest(descriptor, signature["digest"])
        verify_rsa(signature["signature"], digest, pem)
        _require_element_digests(descriptor)
    except (VerificationError, DigestError) as error:
        raise VerificationError(f"signature {name!r} of {descriptor.id}: {error}") from None


def _find(descriptor: Descriptor, name: str) -> Json:
    signatures: list[Json] = descriptor.document.get("signatures", [])
    for signature in signatures:
        if signature["name"] == name:
            return signature
    if not signatures:
        raise VerificationError("not found; the descriptor is not signed")
    names = ", ".join(repr(other["name"][:100]) for other in signatures[:_MOST_NAMES_LISTED])
    raise VerificationError(f"not found; the descriptor has {names}")


def _matching_digest(descriptor: Descriptor, signed: Json) -> bytes:
    claimed = signed["value"].lower()
    if matches_digest(descriptor, signed):
        return bytes.fromhex(claimed)
    algorithm, normalisation = signed["hashAlgorithm"], signed["normalisationAlgorithm"]
    actual = descriptor_digest(descriptor, hash_algorithm=algorithm, normalisation=normalisation)
    raise VerificationError(
        f"digest mismatch: {claimed[:128]!r} was signed but the descriptor hashes to "
        f"{actual.value!r}, so it has changed since"
    )


def _require_element_digests(descriptor: Descriptor) -> None:
    """A signature reaches artifacts and other components only through their digests."""
    for reference in descriptor.references:
        if not reference.has_digest:
            raise VerificationError(
                f"the reference to {str(reference.target)[:300]} has no digest, "
                "so the signature does not cover it"
            )
    for problem in uncovered_resources(descriptor):
        raise VerificationError(problem)


def uncovered_resources(descriptor: Descriptor) -> Iterator[str]:
    for resource in descriptor.resources:
        name = resource["name"][:100]
        if has_no_access(resource):
            if "digest" in resource:
                yield f"resource {name!r} has access type none, so its digest is not signed"
        elif resource["access"] is not None and not has_digest(resource):
            yield f"resource {name!r} has no digest, so the signature does not cover its content"
