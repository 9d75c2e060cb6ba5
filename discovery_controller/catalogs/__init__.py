"""From objects in the cluster to an open Catalog: configuration, credentials and tenancy.

The reconcilers and the aggregated API all come through here, so the tenant rules hold for each.
Failures are `ReconcileError`s that carry the condition's reason.
"""

from discovery_controller.catalogs.ocm_config import INHERITANCE_PERMISSIONS, propagated
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.catalogs.roots import (
    ResolvedComponent,
    pinned_root,
    resolved_component,
    what_readers_see,
)

__all__ = [
    "INHERITANCE_PERMISSIONS",
    "Catalogs",
    "ResolvedComponent",
    "pinned_root",
    "propagated",
    "resolved_component",
    "what_readers_see",
]
