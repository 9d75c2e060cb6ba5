"""Writes what a reconcile changed in a status, as one JSON Patch guarded by resourceVersion.

A patch leaves alone the fields that the model or the cache does not hold. It is not a merge
patch, because the server strips nulls from those.
"""

from collections.abc import MutableSequence
from typing import Any

import orjson

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.cache.store import Entry, Projection
from discovery_controller.runtime.client.endpoint import Endpoint
from discovery_controller.runtime.errors import Conflict
from discovery_controller.runtime.objects.resource import Object, Status, localize_times

_ATTEMPTS = 4
REMOVE: Any = object()
# These defaults of `Status` are not written: the kind may belong to another controller.
_UNSET = {"observedGeneration": -1, "conditions": []}


class StatusWriter:
    def __init__(
        self,
        endpoint: Endpoint,
        projection: Projection,
        entry: Entry,
        obj: Object,
        sent: MutableSequence[tuple[str, str]],
        *,
        beside: bool = False,
    ) -> None:
        """`sent` is given the resourceVersions before and after each write.

        A writer `beside` the reconciles sends only what it changed, whatever they have written.
        """
        self._beside = beside
        self._sent = sent
        self._obj: Any = obj
        self.direct_fields: Json = {}
        self._endpoint = endpoint
        self._projection = projection
        self._entry = entry
        self._metadata = obj.metadata
        self._written = self.status.to_json()
        self._own_changes: Json = {}

    @property
    def status(self) -> Status:
        """Read from the object each time, as a reconciler may replace it whole."""
        status: Status = self._obj.status
        return status

    def original(self) -> Status:
        """The status as it was when the reconcile began."""
        status: Status = self._entry.read(type(self._obj)).status
        return status

    async def flush(self) -> None:
        """Raises Conflict if someone else wrote the status, or the object was re-created."""
        localize_times(self.status)
        current = self.status.to_json()
        if current == self._written and not self.direct_fields:
            return
        stored = self._stored()
        changes = self._changes(current, stored or {})
        if changes:
            await self._send(changes, stored)
        self._own_changes |= changes
        self._written = current
        # A field may have been set while the write was under way.
        direct = self.direct_fields.items()
        self.direct_fields = {n: v for n, v in direct if n not in changes or changes[n] is not v}

    def _stored(self) -> Json | None:
        entry = self._entry
        status: Json | None = entry.json().get("status") if b'"status"' in entry.data else None
        if not self._own_changes:
            return status
        merged = (status or {}) | self._own_changes
        return {name: value for name, value in merged.items() if value is not REMOVE}

    def _changes(self, current: Json, stored: Json) -> Json:
        changes = {
            name: _merged(stored.get(name), self._written.get(name), value)
            for name, value in current.items()
            if value != self._written.get(name)
            or (name not in stored and value != _UNSET.get(name) and not self._beside)
        }
        changes |= {n: REMOVE for n in self._written if n not in current and n in stored}
        return changes | self.direct_fields

    async def _send(self, changes: Json, stored: Json | None) -> None:
        key, metadata = self._entry.key, self._metadata
        for attempts_left in reversed(range(_ATTEMPTS)):
            # A custom resource's /status ignores the uid, so only this can guard the write.
            guard = {
                "op": "replace",
                "path": "/metadata/resourceVersion",
                "value": metadata.resource_version,
            }
            operations = _operations(changes, exists=stored is not None)
            try:
                answer = await self._endpoint.patch(
                    key, [guard, *operations], type="json", subresource="status", metadata_only=True
                )
            except Conflict:
                # An edit to the spec or the metadata is no reason to lose this status.
                live = self._projection.apply(await self._endpoint.get(key))
                unchanged = self._beside or live.get("status") == self._as_cached(stored)
                same = live["metadata"].get("uid") == metadata.uid and unchanged
                stored = live.get("status") if self._beside else stored
                if not (same and attempts_left):
                    raise
                self._adopt(live["metadata"])
            else:
                self._sent.append(
                    (metadata.resource_version, answer["metadata"]["resourceVersion"])
                )
                self._adopt(answer["metadata"])
                return

    def _as_cached(self, status: Json | None) -> object:
        if not self._own_changes:
            return status
        document = orjson.loads(orjson.dumps(self._entry.json() | {"status": status}))
        return self._projection.apply(document).get("status")

    def _adopt(self, live: Json) -> None:
        # A later finalizer patch is guarded by this version, so it needs this version's list.
        self._metadata.resource_version = live["resourceVersion"]
        self._metadata.finalizers = live.get("finalizers") or []


def _merged(stored: Any, before: Any, after: Any) -> Any:
    """Add to `after` the fields of `stored` that the model dropped when it read `before`."""
    values = (stored, before, after)
    if all(isinstance(value, dict) for value in values):
        unknown = {name: value for name, value in stored.items() if name not in before}
        return unknown | {n: _merged(stored.get(n), before.get(n), v) for n, v in after.items()}
    if all(isinstance(value, list) for value in values) and len(stored) == len(before):
        # Items have no identity, so only those left unchanged can be recognised.
        originals: dict[bytes, list[Any]] = {}
        for read, original in zip(reversed(before), reversed(stored), strict=True):
            originals.setdefault(orjson.dumps(read), []).append(original)
        return [(originals.get(orjson.dumps(item)) or [item]).pop() for item in after]
    return after


def _operations(changes: Json, *, exists: bool) -> list[Json]:
    operations: list[Json] = [] if exists else [{"op": "add", "path": "/status", "value": {}}]
    for name, value in changes.items():
        path = "/status/" + name.replace("~", "~0").replace("/", "~1")
        if value is REMOVE:
            # Removing an absent member would fail the whole patch.
            operations += [{"op": "add", "path": path, "value": 0}, {"op": "remove", "path": path}]
        else:
            operations.append({"op": "add", "path": path, "value": value})
    return operations
