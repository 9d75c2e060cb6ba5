"""Serves the finalizers of objects that have left a controller's selector.

The controller writes its selector into an annotation of each object that it finalizes, and watches
the metadata of all objects. When one is deleted, only the controller that the annotation names
cleans up, wherever the labels have moved meanwhile. So no object is stranded, or served twice.
"""

import hashlib
from dataclasses import dataclass, replace

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.cache.informer import Informer
from discovery_controller.runtime.cache.store import Projection
from discovery_controller.runtime.client.endpoint import Endpoint
from discovery_controller.runtime.controller.builder import Watch
from discovery_controller.runtime.objects.resource import Key, Object

_PREFIX = "finalizers.discovery-controller.dev/"
_IDENTITY = ("namespace", "name", "uid", "resourceVersion", "deletionTimestamp", "finalizers")


def _only_claims(document: Json) -> Json:
    known = document["metadata"]
    metadata = {name: known[name] for name in _IDENTITY if name in known}
    annotations = (known.get("annotations") or {}).items()
    return {
        "metadata": metadata
        | {"annotations": {k: v for k, v in annotations if k.startswith(_PREFIX)}}
    }


_EVERY_OBJECT = Projection(transform=_only_claims, metadata_only=True)


def unselected(primary: Watch) -> Watch:
    return replace(
        primary,
        predicates=(),
        projection=_EVERY_OBJECT,
        label_selector=None,
        field_selector=None,
        sharded=False,
    )


@dataclass(frozen=True, slots=True)
class Claims:
    finalizer: str
    selector: str
    everything: Informer

    @property
    def annotation(self) -> str:
        return _PREFIX + hashlib.sha256(self.finalizer.encode()).hexdigest()[:12]

    def is_due(self, key: Key) -> bool:
        """Whether the object is being deleted, and waits for this controller."""
        entry = self.everything.store.entries.get(key)
        if entry is None or not entry.terminating:
            return False
        metadata = entry.json()["metadata"]
        claimed = metadata["annotations"].get(self.annotation) == self.selector
        return claimed and self.finalizer in metadata.get("finalizers", ())

    def claimant(self, obj: Object) -> str:
        """The selector of the controller that is to clean up."""
        return obj.metadata.annotations.get(self.annotation, self.selector)

    async def claim(self, obj: Object, endpoint: Endpoint) -> None:
        """Store the annotation, and the finalizer with it. Raises Conflict."""
        metadata = obj.metadata
        if metadata.annotations.get(self.annotation) != self.selector:
            finalizers = list(dict.fromkeys([*metadata.finalizers, self.finalizer]))
            patch = {
                "resourceVersion": metadata.resource_version,
                "finalizers": finalizers,
                "annotations": {self.annotation: self.selector},
            }
            answer = await endpoint.patch(obj.key, {"metadata": patch}, metadata_only=True)
            metadata.resource_version = answer["metadata"]["resourceVersion"]
            metadata.finalizers, metadata.annotations[self.annotation] = finalizers, self.selector
