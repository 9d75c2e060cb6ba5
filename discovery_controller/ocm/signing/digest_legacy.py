"""`jsonNormalisation/v3` as the first OCM CLI computes it, which is not quite v4alpha1.

It also hashes the `version` of labels, the `merge` of a reference's labels and null members, and
leaves out what is empty. The content is built from the published form, with only those extras
taken from the stored one, so a match vouches for what is published.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.descriptor.model import Descriptor
from discovery_controller.ocm.descriptor.v2 import decode_provider, encode_provider
from discovery_controller.ocm.signing.digest import (
    V3,
    canonical_json,
    descriptor_digest,
    hash_bytes,
    signed_content,
)


def matches_digest(descriptor: Descriptor, digest: Json) -> bool:
    """Whether the descriptor hashes to `digest`, a v3 one being computed either way."""
    algorithm, normalisation = digest["hashAlgorithm"], digest["normalisationAlgorithm"]
    actual = descriptor_digest(descriptor, hash_algorithm=algorithm, normalisation=normalisation)
    claimed: str = digest["value"].lower()
    return claimed == actual.value or (
        normalisation == V3 and claimed == hash_bytes(normalise_legacy_v3(descriptor), algorithm)
    )


def normalise_legacy_v3(descriptor: Descriptor) -> bytes:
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
    for reference in component["componentReferences"]:
        if not any(reference["digest"].values()):
            del reference["digest"]
    if "creationTime" in component:
        component["creationTime"] = _whole_utc_seconds(component["creationTime"])
    return canonical_json({"component": signed_content(component)}, keep_nulls=True)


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
