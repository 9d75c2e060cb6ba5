"""The digest of a descriptor: `jsonNormalisation/v4alpha1`, serialised by RFC 8785.

It covers neither `access` nor unsigned labels, so equal digests do not mean equal descriptors.
"""

import hashlib
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import rfc8785

from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.descriptor.model import Descriptor
from discovery_controller.ocm.descriptor.v2 import decode_provider, encode_provider
from discovery_controller.ocm.errors import DigestError

V4ALPHA1 = "jsonNormalisation/v4alpha1"
V3 = "jsonNormalisation/v3"
V2 = "jsonNormalisation/v2"
NORMALISATIONS = (V4ALPHA1, V3, V2)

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
    if normalisation not in NORMALISATIONS:
        raise DigestError(
            f"the normalisation {normalisation[:100]!r} is not supported, only "
            f"{', '.join(NORMALISATIONS)}"
        )
    normalised = normalise_legacy(descriptor, V2) if normalisation == V2 else normalise(descriptor)
    value = hash_bytes(normalised, hash_algorithm)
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


def matches_digest(descriptor: Descriptor, digest: Json) -> bool:
    """Whether the descriptor hashes to `digest`, a v3 one being computed either way."""
    algorithm, normalisation = digest["hashAlgorithm"], digest["normalisationAlgorithm"]
    actual = descriptor_digest(descriptor, hash_algorithm=algorithm, normalisation=normalisation)
    claimed: str = digest["value"].lower()
    return claimed == actual.value or (
        normalisation == V3 and claimed == hash_bytes(normalise_legacy(descriptor, V3), algorithm)
    )


def normalise_legacy(descriptor: Descriptor, normalisation: str) -> bytes:
    """Normalise as the first OCM CLI does for v2, and for v3, which is not quite v4alpha1.

    It also hashes the `version` of labels, the `merge` of a reference's labels and null members,
    and leaves out what is empty. Only those extras are taken from the stored form, so a match
    vouches for what is published.
    """
    stored = descriptor.stored_component or {}
    component = _with_label_fields(descriptor.component, stored, "version")
    stored_provider = stored.get("provider")
    if component["provider"].startswith("{") and isinstance(stored_provider, str):
        provider = decode_provider(component["provider"])
        component["provider"] = encode_provider(
            _with_label_fields(provider, decode_provider(stored_provider), "version")
        )
    for name, *fields in (
        ("resources", "version"),
        ("sources", "version"),
        ("componentReferences", "version", "merge"),
    ):
        pairs = _pairs(component[name], stored.get(name))
        component[name] = [_with_label_fields(ours, theirs, *fields) for ours, theirs in pairs]
    for resource in component["resources"]:
        if not resource["relation"]:
            del resource["relation"]
    if normalisation == V2:
        _tell_namesakes_apart(component["resources"])
    for reference in component["componentReferences"]:
        if not any(reference["digest"].values()):
            del reference["digest"]
    if "creationTime" in component:
        component["creationTime"] = _whole_utc_seconds(component["creationTime"])
    return canonical_json({"component": signed_content(component)}, keep_nulls=True)


def _tell_namesakes_apart(resources: list[Json]) -> None:
    """v2 adds the version to the identity of each resource that still shares it with another."""

    def identity(resource: Json) -> Hashable:
        return resource["name"], frozenset(resource.get("extraIdentity", {}).items())

    uses = Counter(map(identity, resources))
    for resource in resources:
        if uses[identity(resource)] > 1:
            uses[identity(resource)] -= 1
            extra = resource.get("extraIdentity", {})
            resource["extraIdentity"] = {**extra, "version": resource["version"]}
            uses[identity(resource)] += 1


def _with_label_fields(element: Json, stored: Json, *fields: str) -> Json:
    labels = [
        label | {field: theirs[field] for field in fields if theirs.get(field)}
        for label, theirs in _pairs(element.get("labels"), stored.get("labels"))
    ]
    return {**element, "labels": labels} if labels else dict(element)


def _pairs(published: list[Json] | None, stored: Any) -> list[tuple[Json, Json]]:
    """Pair each published entry with the stored one, or with nothing if the two do not line up."""
    published = published or []
    if not isinstance(stored, list) or len(stored) != len(published):
        stored = [None] * len(published)
    return [
        (ours, theirs if isinstance(theirs, dict) else {})
        for ours, theirs in zip(published, stored, strict=True)
    ]


def _whole_utc_seconds(text: str) -> str:
    try:
        time = datetime.fromisoformat(text)
        if time.tzinfo is None:
            return text
        rounded = time.astimezone(UTC) + timedelta(milliseconds=500)
    except (ValueError, OverflowError):
        return text
    return rounded.strftime("%Y-%m-%dT%H:%M:%SZ")
