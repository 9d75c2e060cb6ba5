"""The label and annotations that say whose an object is. They are stored: never change them."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cached_property

from discovery_controller.formats.text import shown
from discovery_controller.runtime import Client, Json, Key, ResourceType

OWNER = "lifecycle.discovery-controller.dev/owner-id"
DIGEST = "lifecycle.discovery-controller.dev/digest"
ADOPTED_KEYS = "lifecycle.discovery-controller.dev/adopted-keys"
HELM_RELEASE = "meta.helm.sh/release-name"
UPSTREAM_OWNER = "component-operator.cs.sap.com/owner-id"
ONCE = "__once__"

NAMESPACES = ResourceType("", "v1", "Namespace", "namespaces", namespaced=False)


async def cluster_id(client: Client) -> str:
    """The first part of an owner id: the uid of the namespace kube-system."""
    found = await client.raw(NAMESPACES).get(Key("", "kube-system"), metadata_only=True)
    return str(found["metadata"]["uid"])


def labels_of(document: Json) -> Json:
    return document["metadata"].get("labels") or {}


def annotations_of(document: Json) -> Json:
    return document["metadata"].get("annotations") or {}


def is_terminating(document: Json) -> bool:
    return bool(document["metadata"].get("deletionTimestamp"))


@dataclass(frozen=True)
class Owner:
    id: str

    @cached_property
    def label(self) -> str:
        hashed = hashlib.sha256(self.id.encode()).digest()
        return base64.b32encode(hashed).decode().rstrip("=").lower()

    def owns(self, live: Json) -> bool:
        labels = labels_of(live)
        return labels.get(OWNER) == self.label and not labels.get(UPSTREAM_OWNER)

    def rival(self, live: Json) -> str | None:
        """The other owner, if there is one."""
        labels = labels_of(live)
        for mark, ours in ((UPSTREAM_OWNER, None), (OWNER, self.label)):
            if labels.get(mark) and labels[mark] != ours:
                return shown(annotations_of(live).get(mark) or labels[mark], 400)
        return None

    def marks(self, digest: str) -> Json:
        return {"labels": {OWNER: self.label}, "annotations": {OWNER: self.id, DIGEST: digest}}


NO_MARKS: Json = {
    "labels": {OWNER: None},
    "annotations": dict.fromkeys((OWNER, DIGEST, ADOPTED_KEYS)),
}
NO_UPSTREAM_MARKS: Json = {"labels": {UPSTREAM_OWNER: None}, "annotations": {UPSTREAM_OWNER: None}}
