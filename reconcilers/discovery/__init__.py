"""Discovery: runs the pipeline whenever the query or the Component below it changes."""

from discovery_controller.api import Component
from discovery_controller.api.cached import (
    DISCOVERIES_BY_COMPONENT,
    WITHOUT_PAYLOAD,
    CachedDiscovery,
)
from discovery_controller.catalogs.freshness import Freshness
from discovery_controller.catalogs.ocm_config import INHERITANCE_PERMISSIONS
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.catalogs.roots import what_readers_see
from discovery_controller.cel.parser import load_grammar
from discovery_controller.runtime import Controller, Manager, changed, generation_changed
from discovery_controller.services import Services
from reconcilers.conventions import BACKOFF, COMMON_REASONS, record_events, report_ready_or_stalled
from reconcilers.discovery.reconciler import REASONS, DiscoveryReconciler
from reconcilers.discovery.refreshes import Refreshes
from reconcilers.protection import protect_components


def _address(component: Component) -> object:
    return component.status.component and component.status.component.repository_spec


def setup(manager: Manager) -> None:
    # Loading the grammar at the first query would stall the event loop of a busy new leader.
    load_grammar()
    services = manager.require(Services)
    refreshes = Refreshes.of(manager)
    refreshes.served = True
    freshness = Freshness(services.settings.resolver_cache_ttl)
    reconciler = DiscoveryReconciler(Catalogs.of(manager), services.pipeline, freshness, refreshes)
    manager.needs(*INHERITANCE_PERMISSIONS)
    manager.add(
        Controller.for_(CachedDiscovery, when=generation_changed, projection=WITHOUT_PAYLOAD)
        .watches(
            Component,
            enqueue=DISCOVERIES_BY_COMPONENT,
            when=changed(what_readers_see),
            cancel_when=changed(_address),
        )
        .triggered_by(refreshes.wake_discovery)
        .on_outcome(record_events)
        .on_outcome(refreshes.answer)
        .on_gone(reconciler.forget)
        .reasons(*COMMON_REASONS, *REASONS)
        .build(
            reconciler.reconcile,
            workers=services.settings.workers,
            backoff=BACKOFF,
            report=report_ready_or_stalled,
        )
    )
    protect_components(manager, DISCOVERIES_BY_COMPONENT, projection=WITHOUT_PAYLOAD)
