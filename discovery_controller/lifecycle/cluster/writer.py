"""Writes dependents. Each write is conditional on the very object whose ownership was checked.

A Conflict thus means: read it again, and decide again.
"""

import copy
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import getitem

from discovery_controller.formats.text import shown
from discovery_controller.lifecycle.cluster.foreign_fields import adopted_keys, document_for
from discovery_controller.lifecycle.cluster.managed_fields import (
    is_part_of,
    keep_scaled_fields,
    removed_fields,
    same_content,
    taken_over,
)
from discovery_controller.lifecycle.cluster.reader import Cluster
from discovery_controller.lifecycle.errors import (
    faults_of,
    immutable_fields,
    names_missing_namespace,
    repeats_a_key,
)
from discovery_controller.lifecycle.identity import SECRET, Identity
from discovery_controller.lifecycle.manifests.dependents import JOB_TTL, Dependent
from discovery_controller.lifecycle.ownership import (
    ADOPTED_KEYS,
    NAMESPACES,
    NO_UPSTREAM_MARKS,
    UPSTREAM_OWNER,
    Owner,
    labels_of,
)
from discovery_controller.runtime import (
    ApiError,
    Conflict,
    Endpoint,
    Invalid,
    Json,
    NotFound,
    ResourceType,
)
from discovery_controller.runtime.client.typed import caller_of
from discovery_controller.runtime.objects.resource import key_of

# An apply ignores the resourceVersion when it creates, and no existing object has this one. So the
# apply can only create, like a POST, yet its fields are tracked as applied.
_ONLY_IF_ABSENT = "1"


class ClusterWriter:
    def __init__(self, cluster: Cluster, owner: Owner, *, create_namespaces: bool) -> None:
        self.warnings: set[str] = set()
        """What the server has said of the objects that were written, such as Pod Security."""
        self.overridden: list[str] = []
        """The fields of others that the writes have removed."""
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
        document, managers = self._prepare(dependent, live)
        before, replacing = live, dependent.update_policy == "Replace"
        async with self._gate():
            if replacing:
                live = await endpoint.replace(_guarded(document, live))
            else:
                if UPSTREAM_OWNER in labels_of(live):
                    unmark = _guarded({"metadata": NO_UPSTREAM_MARKS}, live)
                    before = live = await endpoint.patch(key, unmark)
                    document, managers = self._prepare(dependent, live)
                if managers:
                    # A manifest that the server refuses must leave the object wholly as it was.
                    await _apply(endpoint, document, live, dry_run=True)
                    patch = {"metadata": {"managedFields": managers}}
                    live = await endpoint.patch(key, _guarded(patch, live))
                live = await _apply(endpoint, document, live)
        if managers or replacing:
            self.overridden += (f"{dependent.identity} {n}" for n in removed_fields(before, live))
        return live

    async def has_drifted(self, dependent: Dependent, live: Json) -> bool:
        document, managers = self._prepare(dependent, live)
        if self._has_hand_edits(live, managers):
            return True
        endpoint = self._endpoint(dependent, quiet=True)
        async with self._gate():
            try:
                return not same_content(await _apply(endpoint, document, live, dry_run=True), live)
            except ApiError as error:
                if dependent.update_policy != "Replace" or not repeats_a_key(error):
                    raise
            # A PUT also drops what controllers have added, and that is no drift.
            replaced = await endpoint.replace(_guarded(document, live), dry_run=True)
        return not is_part_of(replaced, live)

    async def dry_update(self, dependent: Dependent, live: Json) -> tuple[Json, bool]:
        """What `update` would store, and whether it would override hand edits besides."""
        endpoint, (document, managers) = self._endpoint(dependent), self._prepare(dependent, live)
        async with self._gate():
            if dependent.update_policy == "Replace":
                return await endpoint.replace(_guarded(document, live), dry_run=True), False
            after = await _apply(endpoint, document, live, dry_run=True)
        return after, self._has_hand_edits(live, managers)

    def _has_hand_edits(self, live: Json, managers: list[Json] | None) -> bool:
        # Fields that only our own patches manage are no sign of a hand edit.
        return bool(managers) and managers != taken_over(live, self._manager, hand_edits=False)

    async def set_time_to_live(self, job: Dependent, live: Json, seconds: int | None) -> None:
        patch = {"metadata": {"uid": live["metadata"]["uid"]}, "spec": {JOB_TTL: seconds}}
        with suppress(NotFound):
            async with self._gate():
                await self._endpoint(job, quiet=True).patch(job.identity.key, patch)

    async def mark(self, dependent: Dependent, live: Json) -> Json:
        marks = self._owner.marks(dependent.digest)
        if keys := adopted_keys(dependent, live, self._owner):
            marks["annotations"][ADOPTED_KEYS] = ",".join(keys)
        metadata = {section: NO_UPSTREAM_MARKS[section] | marks[section] for section in marks}
        async with self._gate():
            patch = _guarded({"metadata": metadata}, live)
            return await self._endpoint(dependent).patch(dependent.identity.key, patch)

    async def inherit(self, dependent: Dependent, live: Json, parent_uid: str) -> None:
        """Mark a member of an ApplySet, and keep the garbage collector from deleting it."""
        others = [o for o in live["metadata"].get("ownerReferences", ()) if o["uid"] != parent_uid]
        metadata = self._owner.marks(dependent.digest) | {"ownerReferences": others or None}
        async with self._gate():
            patch = _guarded({"metadata": metadata}, live)
            await self._endpoint(dependent).patch(dependent.identity.key, patch)

    async def check_creatable(self, dependent: Dependent) -> None:
        # The server checks the name last, so "already exists" means that the object is valid.
        with suppress(Conflict):
            async with self._gate():
                document = dependent.document(self._owner)
                await self._endpoint(dependent, quiet=True).create(document, dry_run=True)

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
                patch = _guarded({"metadata": self._owner.no_marks()}, live)
                await self._client.raw(type_).patch(
                    identity.key, patch, dry_run=dry_run, metadata_only=True
                )

    def _prepare(self, dependent: Dependent, live: Json) -> tuple[Json, list[Json] | None]:
        """The document to send, and the managedFields to set first if there are any."""
        document, spared = document_for(dependent, live, self._owner, self._manager)
        if dependent.update_policy != "Replace":
            hand_edits = dependent.update_policy != "SsaMerge"
            return document, taken_over(live, self._manager, hand_edits=hand_edits, spared=spared)
        keep_scaled_fields(document, live)
        wanted = document["metadata"].get("finalizers") or []
        held = live["metadata"].get("finalizers") or []
        document["metadata"]["finalizers"] = [*held, *(f for f in wanted if f not in held)]
        return document, None

    def _endpoint(self, dependent: Dependent, *, quiet: bool = False) -> Endpoint:
        def on_warning(text: str) -> None:
            if not quiet:
                # A webhook's warning may quote what it was sent.
                secret = dependent.identity.type == SECRET
                self.warnings.add(
                    f"{dependent.identity}: {'withheld' if secret else shown(text, 900)}"
                )

        assert dependent.served is not None
        caller = replace(caller_of(self._client), field_validation="Strict", on_warning=on_warning)
        return Endpoint(caller, dependent.served)


async def _apply(endpoint: Endpoint, document: Json, live: Json, *, dry_run: bool = False) -> Json:
    """Clears defaults that the manifest has made invalid, as `rollingUpdate` under `Recreate`.

    No manager owns a field that the server filled in, so an apply alone would leave it.
    """
    try:
        return await endpoint.apply(_guarded(document, live), dry_run=dry_run)
    except Invalid as error:
        fields = [field.split(".") for field in faults_of(error)]
        patch = copy.deepcopy(document)
        if (
            not fields
            or immutable_fields(error)
            or not all(_clear(patch, live, *f) for f in fields)
        ):
            raise
    # A merge patch replaces lists, so only what stands beside each cleared field goes into it.
    for field in fields:
        part = reduce(getitem, field[:-1], patch)
        part = {name: value for name, value in part.items() if not isinstance(value, dict | list)}
        for name in reversed(field[:-1]):
            part = {name: part}
        guarded = _guarded({"metadata": {}} | part, live)
        live = await endpoint.patch(key_of(live), guarded, dry_run=dry_run)
    return live if dry_run else await endpoint.apply(_guarded(document, live))


def _clear(document: Json, live: Json, name: str, *below: str) -> bool:
    if not below:
        return name in live and document.setdefault(name, None) is None
    ours, theirs = document.get(name), live.get(name)
    return isinstance(ours, dict) and isinstance(theirs, dict) and _clear(ours, theirs, *below)


def _guarded(document: Json, live: Json) -> Json:
    known = live["metadata"]
    guards = {name: known[name] for name in ("uid", "resourceVersion") if known.get(name)}
    return {**document, "metadata": {**document["metadata"], **guards}}
