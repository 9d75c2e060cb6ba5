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
APPLY_SET = "applyset.kubernetes.io/part-of"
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


def owner_uids(document: Json) -> tuple[str, ...]:
    return tuple(each["uid"] for each in document["metadata"].get("ownerReferences") or ())


def is_terminating(document: Json) -> bool:
    return bool(document["metadata"].get("deletionTimestamp"))


@dataclass(frozen=True)
class Owner:
    id: str
    apply_set: str = ""
    """The id of the ApplySet that the objects are also part of, if there is one."""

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
        if self.apply_set and labels.get(APPLY_SET, self.apply_set) != self.apply_set:
            return f"the ApplySet {shown(labels[APPLY_SET])}"
        return None

    def marks(self, digest: str) -> Json:
        labels = {OWNER: self.label} | ({APPLY_SET: self.apply_set} if self.apply_set else {})
        return {"labels": labels, "annotations": {OWNER: self.id, DIGEST: digest}}

    def no_marks(self) -> Json:
        """The merge patch that takes the marks off."""
        return {
            "labels": dict.fromkeys(self.marks("")["labels"]),
            "annotations": dict.fromkeys((OWNER, DIGEST, ADOPTED_KEYS)),
        }


NO_UPSTREAM_MARKS: Json = {"labels": {UPSTREAM_OWNER: None}, "annotations": {UPSTREAM_OWNER: None}}
