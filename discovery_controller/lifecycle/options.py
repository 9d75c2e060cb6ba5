"""What holds for a whole set, unless an object's annotations say otherwise."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from discovery_controller.api.installation import (
    AdoptionPolicy,
    IgnoredFields,
    ManagedType,
    UpdatePolicy,
)
from discovery_controller.formats.sizes import MIB

MAX_INVENTORY_BYTES = MIB


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """The policies have the meanings and defaults that they have in an Installation's spec."""

    namespace: str
    """For the objects that name none."""
    adoption_policy: AdoptionPolicy = "IfUnowned"
    update_policy: UpdatePolicy = "SsaOverride"
    delete_policy: Literal["Delete", "Orphan"] = "Delete"
    create_namespaces: bool = True
    allow_empty: bool = False
    reapply_interval: timedelta = timedelta(minutes=60)
    additional_managed_types: Sequence[ManagedType] = ()
    ignore_fields: Sequence[IgnoredFields] = ()
    own_namespace: str | None = None
    """Where the Secret that holds the delete hooks is kept. Defaults to `namespace`."""
    protected_namespaces: Collection[str] = ()
    """Never deleted. Name at least the owner's and the controller's."""
    account: str | None = None
    """The user that the client acts as. The roles and bindings that it has are never deleted."""
    revision: str = ""
    """A change of it rewrites the objects marked `on-object-or-component-change`."""
    max_inventory_bytes: int = MAX_INVENTORY_BYTES
    """The room that the owner's status has. etcd takes 1.5 MiB for a whole object."""
