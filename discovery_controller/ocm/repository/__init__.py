"""Reads component versions from registries and archives, through one shared cache.

Repositories (one per process) -> OcmCatalog (a base repository and a configuration)
    -> RepositoryReader (one repository and one set of credentials) -> ArtifactStore
"""

from discovery_controller.ocm.repository.catalog import OcmCatalog
from discovery_controller.ocm.repository.errors import NotFoundError, RepositoryError
from discovery_controller.ocm.repository.repositories import AccessOptions, Repositories
from discovery_controller.ocm.repository.source import Fetched

__all__ = [
    "AccessOptions",
    "Fetched",
    "NotFoundError",
    "OcmCatalog",
    "Repositories",
    "RepositoryError",
]
