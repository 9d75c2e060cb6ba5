"""Reads component versions from registries and archives, through one shared cache.

Repositories (one per process) -> Catalog (a base repository and a configuration)
    -> Source (one repository, with one set of credentials) -> Store (a registry or a path)
"""

from discovery_controller.ocm.repository.catalog import OcmCatalog
from discovery_controller.ocm.repository.errors import NotFoundError, RepositoryError
from discovery_controller.ocm.repository.options import AccessOptions
from discovery_controller.ocm.repository.repositories import Repositories
from discovery_controller.ocm.repository.source import Fetched

__all__ = [
    "AccessOptions",
    "Fetched",
    "NotFoundError",
    "OcmCatalog",
    "Repositories",
    "RepositoryError",
]
