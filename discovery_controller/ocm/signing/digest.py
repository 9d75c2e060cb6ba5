"""The digest of a descriptor: `jsonNormalisation/v4alpha1`, serialised by RFC 8785.

It covers neither `access` nor unsigned labels, so equal digests do not mean equal descriptors.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

import rfc8785

from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.descriptor.model import Descriptor
from discovery_controller.ocm.descriptor.v2 import decode_provider
from discovery_controller.ocm.errors import DigestError

V4ALPHA1 = "jsonNormalisation/v4alpha1"
V3 = "jsonNormalisation/v3"

_HASHES = {"SHA-256": hashlib.sha256, "SHA-512": hashlib.sha512}


@dataclass(frozen=True, slots=True)
class Digest:
    hash_algorithm: str
    normalisation_algorithm: str
    value: str

    def to_json(self) -> dict[str, str]:
        return {
            "hashAlgorithm": self.hash_algorithm,
            "normalisationAlgorithm": self.normalisation_algorithm,
            "value": self.value,
        }


def descriptor_digest(
    descriptor: Descriptor, *, hash_algorithm: str = "SHA-256", normalisation: str = V4ALPHA1
) -> Digest:
    """Hash a descriptor, or raise `DigestError`. Like Go, this takes v3 to mean v4alpha1."""
    if normalisation not in (V4ALPHA1, V3):
        raise DigestError(
            f"the normalisation {normalisation[:100]!r} is not supported, only {V4ALPHA1} and {V3}"
        )
    value = hash_bytes(normalise(descriptor), hash_algorithm)
    return Digest(hash_algorithm.upper(), normalisation, value)


def hash_bytes(data: bytes, algorithm: str) -> str:
    if algorithm.upper() not in _HASHES:
        raise DigestError(
            f"the hash algorithm {algorithm[:100]!r} is not supported, only SHA-256 and SHA-512"
        )
    return _HASHES[algorithm.upper()](data).hexdigest()


def normalise(descriptor: Descriptor) -> bytes:
    """Return the bytes that are hashed."""
    return canonical_json({"component": signed_content(descriptor.component)}, keep_nulls=False)


def signed_content(component: Json) -> Json:
    """Return what must survive a transfer to another registry unchanged."""
    return {
        **_signed_part(component, "repositoryContexts"),
        "provider": _signed_part(decode_provider(component["provider"])),
        "resources": [_signed_resource(resource) for resource in component["resources"] or ()],
        "sources": [_signed_part(source, "access") for source in component["sources"] or ()],
        # Go hashes references whole, with their unsigned labels and empty digests.
        "componentReferences": component["componentReferences"] or [],
    }


def has_no_access(resource: Json) -> bool:
    """Say whether a resource declares that it has no content, and so nothing to digest."""
    return (resource["access"] or {}).get("type") in ("none", "None")


def canonical_json(value: Any, *, keep_nulls: bool) -> bytes:
    return rfc8785.dumps(_with_doubles(value, keep_nulls))


def _signed_resource(resource: Json) -> Json:
    unsigned = ("digest",) if has_no_access(resource) else ()
    return _signed_part(resource, "access", "srcRefs", *unsigned)


def _signed_part(element: Json, *unsigned: str) -> Json:
    part = {key: value for key, value in element.items() if key not in (*unsigned, "labels")}
    if labels := [label for label in element.get("labels", ()) if label.get("signing")]:
        part["labels"] = labels
    return part


def _with_doubles(value: Any, keep_nulls: bool) -> Any:
    if isinstance(value, dict):
        return {
            key: _with_doubles(item, keep_nulls)
            for key, item in value.items()
            if keep_nulls or item is not None
        }
    if isinstance(value, list):
        return [_with_doubles(item, keep_nulls) for item in value]
    return float(value) if type(value) is int else value
