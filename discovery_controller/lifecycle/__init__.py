"""Applies a set of objects in waves and deletes it safely, for any controller on the runtime.

`ordering`, `readiness` and the two `plan` modules decide and make no calls. `apply.rollout` and
`delete.removal` carry their steps out. The names in `__all__` are the public API.
"""

from discovery_controller.api.installation import (
    IgnoredFields,
    InventoryEntry,
    ManagedType,
    Release,
)
from discovery_controller.lifecycle.engine import Lifecycle
from discovery_controller.lifecycle.errors import DependentError, ManifestError
from discovery_controller.lifecycle.manifests.manifest import Manifest
from discovery_controller.lifecycle.manifests.read import read_manifests
from discovery_controller.lifecycle.options import Options
from discovery_controller.lifecycle.ownership import cluster_id
from discovery_controller.lifecycle.poller import Lookout
from discovery_controller.lifecycle.progress import Progress

__all__ = [
    "DependentError",
    "IgnoredFields",
    "InventoryEntry",
    "Lifecycle",
    "Lookout",
    "ManagedType",
    "Manifest",
    "ManifestError",
    "Options",
    "Progress",
    "Release",
    "cluster_id",
    "read_manifests",
]
