"""Our kinds as pydantic models. The CRDs in manifests/crds are generated from them."""

from discovery_controller.api.common import ConfigRef
from discovery_controller.api.component import (
    Component,
    ComponentDigest,
    ComponentInfo,
    ComponentSpec,
    ComponentStatus,
    SecretRef,
    Verification,
)
from discovery_controller.api.discovery import (
    Counts,
    Discovery,
    DiscoverySpec,
    DiscoveryStatus,
    Extract,
    Query,
    Root,
    Selector,
    Summary,
)
from discovery_controller.api.installation import (
    ConfigMapSource,
    DefinedType,
    IgnoredFields,
    Installation,
    InstallationSpec,
    InstallationStatus,
    InventoryEntry,
    ManagedType,
    OcmSource,
    Release,
    Source,
)
from discovery_controller.api.refresh_request import (
    RefreshRequest,
    RefreshRequestSpec,
    RefreshRequestStatus,
)
from discovery_controller.api.repository import Repository, RepositorySpec, RepositoryStatus

__all__ = [
    "Component",
    "ComponentDigest",
    "ComponentInfo",
    "ComponentSpec",
    "ComponentStatus",
    "ConfigMapSource",
    "ConfigRef",
    "Counts",
    "DefinedType",
    "Discovery",
    "DiscoverySpec",
    "DiscoveryStatus",
    "Extract",
    "IgnoredFields",
    "Installation",
    "InstallationSpec",
    "InstallationStatus",
    "InventoryEntry",
    "ManagedType",
    "OcmSource",
    "Query",
    "RefreshRequest",
    "RefreshRequestSpec",
    "RefreshRequestStatus",
    "Release",
    "Repository",
    "RepositorySpec",
    "RepositoryStatus",
    "Root",
    "SecretRef",
    "Selector",
    "Source",
    "Summary",
    "Verification",
]
