"""Helm's hooks: which are due, in which order, and how delete hooks are stored. Pure.

A hook is a dependent whose digest changes with each run, so it is written once for each run.
"""

import base64
import gzip
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import orjson

from discovery_controller.api.installation import InventoryEntry, Release
from discovery_controller.formats.archive import gunzip
from discovery_controller.lifecycle.identity import CONTAINERS, Identity
from discovery_controller.lifecycle.manifests.annotations import Hook
from discovery_controller.lifecycle.manifests.dependents import Dependent
from discovery_controller.lifecycle.manifests.manifest import Manifest
from discovery_controller.lifecycle.manifests.read import MAX_SOURCE_BYTES
from discovery_controller.lifecycle.options import Options
from discovery_controller.lifecycle.ownership import Owner
from discovery_controller.runtime import Json

DELETE_EVENTS = ("pre-delete", "post-delete")
# The `hook` of the Secret's entry, followed by the next event to run.
STORED = "stores/"

_KEY = "hooks.json.gz"


def hook_of(dependent: Dependent) -> Hook:
    hook = dependent.manifest.directives.hook
    assert hook is not None
    return hook


def without_tests(manifests: Iterable[Manifest]) -> list[Manifest]:
    """Leave out the hooks that never run here, such as tests and rollbacks."""
    return [each for each in manifests if not (hook := each.directives.hook) or hook.events]


def advance(release: Release, revision: str) -> None:
    if release.revision != revision or not (release.pending or release.installed):
        release.revision, release.pending = revision, True
        release.number += 1


def due_hooks(
    hooks: Iterable[Dependent], event: str, number: int, entries: Mapping[Identity, InventoryEntry]
) -> list[Dependent]:
    """The hooks of one event, in Helm's order. Of two with one identity, the later counts."""
    run = f"{event}/{number}"
    following = run.replace("pre-", "post-")
    due: dict[Identity, Dependent] = {}
    for hook in sorted(hooks, key=lambda each: (hook_of(each).weight, each.identity.name)):
        if event not in hook_of(hook).events:
            continue
        entry = entries.get(hook.identity)
        if entry is not None and run != following == entry.hook:
            return []
        if entry is not None and entry.hook is None and number == 0:
            # Release 0.1.0 applied it as an ordinary object, which counts as this run.
            due[hook.identity] = hook
        else:
            digest = hashlib.sha256(f"{hook.manifest.digest} {run}".encode()).hexdigest()
            due[hook.identity] = replace(hook, digest=digest, hook=run)
    return list(due.values())


def is_deleted_when(dependent: Dependent, policy: str) -> bool:
    """Whether Helm's `before-hook-creation`, `hook-succeeded` or `hook-failed` applies."""
    kept = dependent.manifest.directives.delete_policy not in (None, "Delete")
    if dependent.identity.type in CONTAINERS or (kept and not dependent.is_task):
        return False
    if policies := hook_of(dependent).delete_policies:
        return policy in policies
    return policy == "before-hook-creation" and not dependent.holds_data


def secret_for(hooks: Sequence[Dependent], owner: Owner, options: Options) -> Manifest | None:
    """The Secret that lets the delete hooks among `hooks` run when the source has gone."""
    documents = [
        _in_its_namespace(each)
        for each in hooks
        if hook_of(each).events.intersection(DELETE_EVENTS)
    ]
    if not documents:
        return None
    packed = gzip.compress(orjson.dumps(documents), mtime=0)
    namespace = options.own_namespace or options.namespace
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": namespace, "name": f"delete-hooks-{owner.label[:16]}"},
        "data": {_KEY: base64.b64encode(packed).decode()},
    }
    return Manifest.of(secret, "the delete hooks")


def _in_its_namespace(dependent: Dependent) -> Json:
    """The spec's namespace may change before the hook runs."""
    document = dependent.manifest.document()
    document["metadata"]["namespace"] = dependent.identity.namespace
    return document


def hooks_in(secret: Json, entry: InventoryEntry) -> list[Manifest] | None:
    """None if the Secret is not as we wrote it. Its hooks run with the account's rights."""
    packed = (secret.get("data") or {}).get(_KEY, "")
    metadata = {"namespace": entry.namespace, "name": entry.name}
    written = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {_KEY: packed}}
    if Manifest.of(written).digest != entry.digest:
        return None
    documents = orjson.loads(gunzip(base64.b64decode(packed), limit=MAX_SOURCE_BYTES))
    return [Manifest.of(document, "a delete hook") for document in documents]
