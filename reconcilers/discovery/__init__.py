"""Discovery: runs the pipeline whenever the query or the Component below it changes."""

from discovery_controller.api import Component
from discovery_controller.api.cached import (
    DISCOVERIES_BY_COMPONENT,
    WITHOUT_PAYLOAD,
    CachedDiscovery,
    CachedDiscoveryStatus,
)
from discovery_controller.catalogs import INHERITANCE_PERMISSIONS, Catalogs, what_readers_see
from discovery_controller.catalogs.freshness import Freshness
from discovery_controller.cel.parser import load_grammar
from discovery_controller.pipeline.backlog import Backlog
from discovery_controller.runtime import Context, Controller, Manager, Result, any_of, changed
from discovery_controller.services import Services
from reconcilers.discovery.reconciler import REASONS, DiscoveryReconciler
from reconcilers.discovery.refreshes import Refreshes
from reconcilers.in_use import protect_components
from reconcilers.reporting import BACKOFF, Reporter
from reconcilers.superseding import SlowRuns


def _address(component: Component) -> object:
    return component.status.component and component.status.component.repository_spec


def setup(manager: Manager) -> None:
    # Left to the first query, this would starve the event loop just as a new leader is busiest.
    load_grammar()
    services = manager.require(Services)
    refreshes = Refreshes.of(manager)
    refreshes.served = True
    freshness = Freshness(services.settings.resolver_cache_ttl)
    reconciler = DiscoveryReconciler(
        Catalogs.of(manager), services.pipeline, freshness, refreshes, SlowRuns(), Backlog()
    )
    reporter = Reporter(manager, "discovery", *REASONS, stalls=True)
    reconcile_and_store = refreshes.answering(reporter.around(reconciler.reconcile))

    async def reconcile(discovery: CachedDiscovery, ctx: Context[CachedDiscoveryStatus]) -> Result:
        try:
            return await reconcile_and_store(discovery, ctx)
        finally:
            reconciler.backlog.release(*discovery.key)

    component_changed = any_of(reconciler.slow.on_move(_address), changed(what_readers_see))

    manager.needs(*INHERITANCE_PERMISSIONS)
    manager.add(
        Controller.for_(CachedDiscovery, when=reconciler.slow.on_edit, projection=WITHOUT_PAYLOAD)
        .watches(Component, enqueue=DISCOVERIES_BY_COMPONENT, when=component_changed)
        .triggered_by(refreshes.wake_discovery)
        .on_gone(freshness.forget)
        .build(reconcile, workers=services.settings.workers, backoff=BACKOFF, report=None)
    )
    protect_components(manager, DISCOVERIES_BY_COMPONENT, projection=WITHOUT_PAYLOAD)
