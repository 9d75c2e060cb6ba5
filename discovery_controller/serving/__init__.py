"""The aggregated subresources of Discovery and Component. Every replica serves them."""

from discovery_controller.api import Component, Discovery, Repository
from discovery_controller.catalogs.ocm_config import INHERITANCE_PERMISSIONS
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.runtime import Manager, Permission
from discovery_controller.runtime.aggregated import AggregatedApi
from discovery_controller.services import Services
from discovery_controller.serving.bodies import API_VERSION
from discovery_controller.serving.handlers import Handlers

# Each running call may hold a graph and a result in memory.
_CALLS_PER_NAMESPACE = 4
_MAX_QUERY_BYTES = 256 * 1024


def setup(manager: Manager, address: str) -> None:
    """Serves them on `address`, and provides the `AggregatedApi` to the manager."""
    handlers = Handlers(manager.require(Services), Catalogs.of(manager), manager.registry)
    api = AggregatedApi(API_VERSION)
    api.add(Discovery, "result", handlers.result)
    api.add(Component, "query", handlers.query, verb="create", dry_run=True)
    api.add(Component, "graph", handlers.graph)
    api.add(Component, "versions", handlers.versions)
    api.serve(manager, address, concurrency=_CALLS_PER_NAMESPACE, max_body_bytes=_MAX_QUERY_BYTES)
    manager.provide(api)
    manager.needs(*(Permission.on(kind, "get") for kind in (Discovery, Component, Repository)))
    manager.needs(*INHERITANCE_PERMISSIONS)
