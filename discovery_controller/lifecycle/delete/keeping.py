"""Decides which of the objects that leave a set stay in the cluster. Pure.

If the recorded policy, the current one or the live object says to keep it, it stays.
"""

from discovery_controller.api.installation import InventoryEntry
from discovery_controller.lifecycle.inventory import deletes, policy_deletes
from discovery_controller.lifecycle.manifests.annotations import (
    DELETE_POLICY,
    keep_request,
    own_delete_policy,
)
from discovery_controller.lifecycle.options import Options
from discovery_controller.lifecycle.ownership import annotations_of, labels_of
from discovery_controller.runtime import Json


def why_kept(
    entry: InventoryEntry, live: Json | None, options: Options, *, pruning: bool
) -> str | None:
    """None if every policy says to delete the object."""
    if live is not None:
        annotations = annotations_of(live)
        if name := keep_request(annotations, labels_of(live)):
            return f"{name} says so"
        policy = own_delete_policy(annotations)
        if policy is not None and not policy_deletes(policy, pruning=pruning):
            return f"{DELETE_POLICY} says so"
    return None if deletes(entry, options, pruning=pruning) else "the delete policy says so"
