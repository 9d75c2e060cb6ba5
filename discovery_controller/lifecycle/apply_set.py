"""Shares a set with tools that record it as an ApplySet (KEP-3659), as OCM's Go controller does.

Such a tool keeps no inventory. Its parent object lists kinds and namespaces, and each member has a
label. Keeping both up to date lets that tool take the set back.
"""

import base64
import hashlib
from collections.abc import Collection, Iterable, Sequence

from discovery_controller.api.installation import InventoryEntry
from discovery_controller.lifecycle.apply.rollout import Rollout
from discovery_controller.lifecycle.identity import Identity
from discovery_controller.lifecycle.manifests.manifest import Manifest
from discovery_controller.lifecycle.ownership import APPLY_SET, OWNER, owner_uids
from discovery_controller.lifecycle.workspace import Workspace
from discovery_controller.runtime import Json, Object

_ID = "applyset.kubernetes.io/id"
_TOOLING = "applyset.kubernetes.io/tooling"
_KINDS = "applyset.kubernetes.io/contains-group-kinds"
_NAMESPACES = "applyset.kubernetes.io/additional-namespaces"
_OUR_TOOLING = "discovery-controller/v1"


def apply_set_id(parent: Object) -> str:
    served = parent.resource_type
    text = ".".join((parent.key.name, parent.key.namespace, served.kind, served.group))
    hashed = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest())
    return f"applyset-{hashed.decode().rstrip('=')}-v1"


def was_applied_by_another(parent: Object) -> bool:
    return parent.metadata.annotations.get(_TOOLING, _OUR_TOOLING) != _OUR_TOOLING


def parent_marks(
    parent: Object,
    members: Iterable[Manifest | InventoryEntry],
    default_namespace: str,
    *,
    taken_over: bool,
) -> Json:
    """The other tool's name stays until every member has been `taken_over`."""
    kinds, namespaces = set(), {default_namespace}
    for member in members:
        kinds.add(f"{member.kind}.{member.group}".rstrip("."))
        namespaces.add(member.namespace or default_namespace)
    annotations = {
        _KINDS: ",".join(sorted(kinds)),
        _NAMESPACES: ",".join(sorted(namespaces)),
    }
    if taken_over or not was_applied_by_another(parent):
        annotations[_TOOLING] = _OUR_TOOLING
    return {"labels": {_ID: apply_set_id(parent)}, "annotations": annotations}


async def inherit(workspace: Workspace, parent: Object, manifests: Sequence[Manifest]) -> None:
    """Enter the members that `manifests` lacks into the inventory. An apply adopts the others."""
    default = workspace.options.namespace
    wanted = {
        Identity(each.group, each.kind, namespace, each.name)
        for each in manifests
        for namespace in ("", each.namespace or default)
    }
    for live in await _members(workspace, parent, wanted):
        origin = "a member of the ApplySet"
        (dependent,) = await Rollout(workspace, {}).place([Manifest.of(live, origin)], alone=True)
        if workspace.owner.owns(live) and dependent.identity in workspace.inventory.entries:
            continue
        workspace.inventory.record(dependent.record(), purgeable=False)
        workspace.inventory.entries[dependent.identity].uid = live["metadata"]["uid"]
        await workspace.writer.inherit(dependent, live, parent.metadata.uid)
    await workspace.inventory.secure()


async def _members(workspace: Workspace, parent: Object, but: Collection[Identity]) -> list[Json]:
    cluster, annotations = workspace.cluster, parent.metadata.annotations
    namespaces = {*annotations.get(_NAMESPACES, "").split(","), workspace.options.namespace} - {""}
    selector, found = f"{APPLY_SET}={apply_set_id(parent)}", []
    for name in filter(None, annotations.get(_KINDS, "").split(",")):
        kind, _, group = name.partition(".")
        if (type_ := await cluster.type_of(group, kind)) is None:
            continue
        for namespace in sorted(namespaces) if type_.namespaced else [""]:
            async for page in cluster.pages(
                type_, namespace or None, selector=selector, metadata_only=False
            ):
                found += [
                    {"apiVersion": type_.api_version, "kind": kind} | live
                    for live in page
                    if Identity(group, kind, namespace, live["metadata"]["name"]) not in but
                    and _was_applied(live, parent, workspace)
                ]
    return found


def _was_applied(live: Json, parent: Object, workspace: Workspace) -> bool:
    """The label alone does not tell, since controllers copy labels to objects of their own."""
    owners = owner_uids(live)
    marked = live["metadata"].get("annotations", {}).get(OWNER) == workspace.owner.id
    return parent.metadata.uid in owners or (marked and not owners)
