"""Writes dependents. Each write is conditional on the very object whose ownership was checked.

A Conflict thus means: read it again, and decide again.
"""

from contextlib import suppress

from discovery_controller.lifecycle.cluster.managed_fields import (
    keep_scaled_fields,
    same_content,
    taken_over,
)
from discovery_controller.lifecycle.cluster.reader import Cluster
from discovery_controller.lifecycle.errors import names_missing_namespace
from discovery_controller.lifecycle.identity import Identity
from discovery_controller.lifecycle.manifests.dependents import Dependent
from discovery_controller.lifecycle.ownership import (
    NAMESPACES,
    NO_MARKS,
    NO_UPSTREAM_MARKS,
    UPSTREAM_OWNER,
    Owner,
    labels_of,
)
from discovery_controller.runtime import Conflict, Endpoint, Json, NotFound, ResourceType
from discovery_controller.runtime.client.typed import caller_of

# An apply ignores the resourceVersion when it creates, and no existing object has this one. So the
# apply can only create, like a POST, yet its fields are tracked as applied.
_ONLY_IF_ABSENT = "1"


class ClusterWriter:
    def __init__(self, cluster: Cluster, owner: Owner, *, create_namespaces: bool) -> None:
        self._client = cluster.client
        self._gate = cluster.gate
        self._owner = owner
        self._create_namespaces = create_namespaces
        self._manager = caller_of(cluster.client).field_manager

    async def create(self, dependent: Dependent) -> Json:
        async with self._gate():
            try:
                return await self._create(dependent)
            except NotFound as error:
                if not (self._create_namespaces and names_missing_namespace(error)):
                    raise
            with suppress(Conflict):
                metadata = {"name": dependent.identity.namespace}
                await self._client.raw(NAMESPACES).create({"metadata": metadata})
            return await self._create(dependent)

    async def _create(self, dependent: Dependent) -> Json:
        document = dependent.document(self._owner)
        if dependent.update_policy == "Replace":
            return await self._endpoint(dependent).create(document)
        document["metadata"]["resourceVersion"] = _ONLY_IF_ABSENT
        return await self._endpoint(dependent).apply(document)

    async def update(self, dependent: Dependent, live: Json) -> Json:
        endpoint, key = self._endpoint(dependent), dependent.identity.key
        document = dependent.document(self._owner)
        async with self._gate():
            if dependent.update_policy == "Replace":
                keep_scaled_fields(document, live)
                wanted = document["metadata"].get("finalizers") or []
                held = live["metadata"].get("finalizers") or []
                document["metadata"]["finalizers"] = [*held, *(f for f in wanted if f not in held)]
                return await endpoint.replace(_guarded(document, live))
            if UPSTREAM_OWNER in labels_of(live):
                live = await endpoint.patch(key, _guarded({"metadata": NO_UPSTREAM_MARKS}, live))
            if managers := self._taken_over(dependent, live):
                # A manifest that the server refuses must leave the object wholly as it was.
                await endpoint.apply(_guarded(document, live), dry_run=True)
                patch = {"metadata": {"managedFields": managers}}
                live = await endpoint.patch(key, _guarded(patch, live))
            return await endpoint.apply(_guarded(document, live))

    async def has_drifted(self, dependent: Dependent, live: Json) -> bool:
        if dependent.update_policy != "Replace" and self._taken_over(dependent, live):
            return True
        document = _guarded(dependent.document(self._owner), live)
        async with self._gate():
            applied = await self._endpoint(dependent).apply(document, dry_run=True)
        return not same_content(applied, live)

    async def mark(self, dependent: Dependent, live: Json) -> Json:
        marks = self._owner.marks(dependent.digest)
        metadata = {section: NO_UPSTREAM_MARKS[section] | marks[section] for section in marks}
        async with self._gate():
            patch = _guarded({"metadata": metadata}, live)
            return await self._endpoint(dependent).patch(dependent.identity.key, patch)

    async def check_creatable(self, dependent: Dependent) -> None:
        # The server checks the name last, so "already exists" means that the object is valid.
        with suppress(Conflict):
            async with self._gate():
                document = dependent.document(self._owner)
                await self._endpoint(dependent).create(document, dry_run=True)

    async def delete(
        self, type_: ResourceType, identity: Identity, live: Json, *, dry_run: bool = False
    ) -> None:
        """Finalizers may keep the object after this returns."""
        metadata = live["metadata"]
        with suppress(NotFound):
            async with self._gate():
                await self._client.raw(type_).delete(
                    identity.key,
                    uid=metadata.get("uid"),
                    resource_version=metadata.get("resourceVersion"),
                    dry_run=dry_run,
                )

    async def orphan(
        self, type_: ResourceType, identity: Identity, live: Json, *, dry_run: bool = False
    ) -> None:
        with suppress(NotFound):
            async with self._gate():
                patch = _guarded({"metadata": NO_MARKS}, live)
                await self._client.raw(type_).patch(
                    identity.key, patch, dry_run=dry_run, metadata_only=True
                )

    def _taken_over(self, dependent: Dependent, live: Json) -> list[Json] | None:
        return taken_over(live, self._manager, hand_edits=dependent.update_policy != "SsaMerge")

    def _endpoint(self, dependent: Dependent) -> Endpoint:
        assert dependent.served is not None
        return self._client.raw(dependent.served)


def _guarded(document: Json, live: Json) -> Json:
    known = live["metadata"]
    guards = {name: known[name] for name in ("uid", "resourceVersion") if known.get(name)}
    return {**document, "metadata": {**document["metadata"], **guards}}
