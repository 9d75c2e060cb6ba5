"""A Discovery as informers hold it: with a hash in place of its payload.

Every watch of Discoveries in the process must use `WITHOUT_PAYLOAD`. They then share one
informer, whose memory does not grow with the results.
"""

import hashlib

import orjson
from pydantic import Field

from discovery_controller.api.discovery import Discovery, DiscoveryStatus
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.cache.store import Index, Projection
from discovery_controller.runtime.objects.resource import Model

PAYLOAD_FIELDS = ("components", "extracted")


class StoredPayload(Model):
    field: str
    sha256: str
    """Of the compact JSON with sorted keys, as in the pipeline's `Outcome.payload_hash`."""


class CachedDiscoveryStatus(DiscoveryStatus):
    stored_payload: StoredPayload | None = Field(default=None, exclude=True)


class CachedDiscovery(Discovery):
    status: CachedDiscoveryStatus = Field(default_factory=CachedDiscoveryStatus)


def _hash_payload(document: Json) -> Json:
    status = document.get("status") or {}
    for field in PAYLOAD_FIELDS:
        if (items := status.pop(field, None)) is not None:
            encoded = orjson.dumps(items, option=orjson.OPT_SORT_KEYS)
            sha256 = hashlib.sha256(encoded).hexdigest()
            status["storedPayload"] = {"field": field, "sha256": sha256}
    return document


# Pages are small because an object can be 1 MiB, and a page is parsed before it is trimmed.
WITHOUT_PAYLOAD = Projection(transform=_hash_payload, page_size=20)

DISCOVERIES_BY_COMPONENT = Index(
    CachedDiscovery, lambda discovery: [discovery.key.sibling(discovery.spec.component_ref.name)]
)
