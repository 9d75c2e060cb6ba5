"""Finds the fields of a dependent that belong to others, so that a write leaves them alone. Pure.

They are those that the options name, those that Kubernetes or an injector fills in, the data that
an adopted object came with, and annotations that ask to keep the live object.
"""

import base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from discovery_controller.lifecycle.cluster.managed_fields import Path, counterpart, is_managed_by
from discovery_controller.lifecycle.identity import (
    API_SERVICE,
    CLAIM,
    CONFIG_MAP,
    CRD,
    RBAC,
    SECRET,
    SERVICE_ACCOUNT,
    WEBHOOKS,
)
from discovery_controller.lifecycle.manifests.annotations import (
    DELETE_POLICY,
    FLUX_PRUNE,
    KEEP_REQUESTS,
)
from discovery_controller.lifecycle.manifests.dependents import Dependent
from discovery_controller.lifecycle.ownership import ADOPTED_KEYS, DIGEST, Owner, annotations_of
from discovery_controller.runtime import Json

# Others fill these in where a manifest has nothing, or only a placeholder.
_FILLED_IN = {
    **dict.fromkeys(WEBHOOKS, ("/webhooks/*/clientConfig/caBundle",)),
    API_SERVICE: ("/spec/caBundle",),
    CRD: ("/spec/conversion/webhook/clientConfig/caBundle",),
    SERVICE_ACCOUNT: ("/secrets", "/imagePullSecrets"),
    CLAIM: ("/spec/volumeName", "/spec/storageClassName"),
    ("", "PersistentVolume"): ("/spec/claimRef",),
    ("", "Service"): ("/spec/clusterIP",),
}
_KEEP_MARKS = (
    *(("metadata", "annotations", name) for name in (DELETE_POLICY, *KEEP_REQUESTS)),
    ("metadata", "labels", FLUX_PRUNE),
)
_DATA = ("data", "binaryData")


def adopted_keys(dependent: Dependent, live: Json, owner: Owner) -> list[str]:
    """The data keys that the object had when it was adopted, and that no manifest has set."""
    if dependent.identity.type not in (SECRET, CONFIG_MAP):
        return []
    found = {key for section in _DATA for key in live.get(section) or ()}
    if owner.owns(live):
        found &= set(annotations_of(live).get(ADOPTED_KEYS, "").split(","))
    if not found:
        return []
    manifest = dependent.manifest.document()
    return sorted(found - {key for section in _DATA for key in manifest.get(section) or ()})


def document_for(
    dependent: Dependent, live: Json, owner: Owner, manager: str
) -> tuple[Json, list[Path]]:
    """What to send to update `live`, and the paths in it whose managers are to stay."""
    document = dependent.document(owner)
    replacing = dependent.update_policy == "Replace"
    spared: list[Path] = []

    def leave(steps: Sequence[str], *, copy: bool) -> None:
        for path in _paths(live, steps):
            spared.append(path)
            parent, step = _place_in(document, live, path, create=copy)
            if parent is not None and (copy or _has(parent, step)):
                parent[step] = _at(live, path)

    for steps in _vacate(dependent, document):
        leave(steps, copy=replacing)
    if keys := adopted_keys(dependent, live, owner):
        document["metadata"]["annotations"][ADOPTED_KEYS] = ",".join(keys)
        for section in _DATA:
            for key in keys:
                leave((section, key), copy=replacing)
    for mark in _KEEP_MARKS:
        if any(_paths(live, mark)) and not is_managed_by(manager, live, mark):
            # A manifest may ask to keep what the live object does not. Then the manifest counts.
            if dependent.manifest.directives.delete_policy != "Orphan":
                document["metadata"].get(mark[1], {}).pop(mark[2], None)
                leave(mark, copy=replacing)
            else:
                spared.append(mark)
    unchanged = annotations_of(live).get(DIGEST) == dependent.digest
    for steps in map(_steps, dependent.ignored):
        # Some lists have one manager as a whole, and a field left out of an item would be lost.
        leave(steps, copy=replacing or any(step == "*" or step.isdecimal() for step in steps))
        for path in list(_paths(document, steps)) if unchanged else ():
            parent, step = _place_in(live, document, path, create=False)
            if isinstance(path[-1], str) and (parent is None or not _has(parent, step)):
                del _at(document, path[:-1])[path[-1]]
    return document, spared


def _vacate(dependent: Dependent, document: Json) -> Iterator[Sequence[str]]:
    """Remove the placeholders from `document`, and give the fields that others may fill."""
    type_ = dependent.identity.type
    if type_ == (RBAC, "ClusterRole") and document.get("aggregationRule"):
        document.pop("rules", None)
        yield ("rules",)
    if type_ == SECRET and document.get("type") == "kubernetes.io/service-account-token":
        yield from (("data", key) for key in ("token", "ca.crt", "namespace"))
        yield ("metadata", "annotations", "kubernetes.io/service-account.uid")
    for steps in map(_steps, _FILLED_IN.get(type_, ())):
        paths = list(_paths(document, steps))
        if all(_is_placeholder(steps[-1], _at(document, path)) for path in paths):
            for path in paths:
                del _at(document, path[:-1])[path[-1]]
            yield steps


def _is_placeholder(name: str, value: Any) -> bool:
    if name == "caBundle" and isinstance(value, str):
        with suppress(ValueError):
            return b"-----BEGIN" not in base64.b64decode(value)
    # An empty class name means that the claim has no class.
    return value is None or (not value and name != "storageClassName")


def _steps(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def _paths(value: Any, steps: Sequence[str], path: Path = ()) -> Iterator[Path]:
    """The places in `value` that the steps of a pointer lead to."""
    if not steps:
        yield path
        return
    members: Any = enumerate(value) if isinstance(value, list) else ()
    if isinstance(value, dict):
        members = value.items() if steps[0] == "*" else [(steps[0], value.get(steps[0]))]
    for step, member in members:
        if steps[0] in ("*", str(step)) and _has(value, step):
            yield from _paths(member, steps[1:], (*path, step))


def _has(parent: Any, step: str | int) -> bool:
    return isinstance(step, int) or step in parent


def _at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def _place_in(target: Any, source: Any, path: Path, *, create: bool) -> tuple[Any, str | int]:
    """The container in `target`, and the step in it, that correspond to `path` in `source`."""
    for depth, step in enumerate(path, 1):
        own: str | int | None = step
        if not isinstance(target, type(source)):
            break
        if isinstance(step, int) and (own := counterpart(source, step, target)) is None:
            break
        assert own is not None
        if depth == len(path):
            return target, own
        source = source[step]
        if isinstance(target, dict) and target.get(own) is None:
            if not (create and isinstance(source, dict)):
                break
            target[own] = {}
        target = target[own]
    return None, ""
