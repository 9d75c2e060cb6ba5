"""Component: follows the newest fitting version, and stays while anything names it."""

from functools import partial

from discovery_controller.api import Component, Repository
from discovery_controller.api.cached import WITHOUT_PAYLOAD, CachedDiscovery
from discovery_controller.catalogs import INHERITANCE_PERMISSIONS, Catalogs
from discovery_controller.runtime import (
    Controller,
    Index,
    Key,
    Manager,
    any_of,
    changed,
    generation_changed,
)
from discovery_controller.services import Services
from reconcilers.component.reconciler import REASONS, ComponentReconciler
from reconcilers.conventions import BACKOFF, COMMON_REASONS, record_events, report_ready
from reconcilers.protection import COMPONENT_REFERRERS, only_terminating, release

FINALIZER = "finalizers.ocm.software/component"

_BY_REPOSITORY = Index(
    Component, lambda component: [component.key.sibling(component.spec.repository_ref.name)]
)


def _component_of(discovery: CachedDiscovery) -> list[Key]:
    return [discovery.key.sibling(discovery.spec.component_ref.name)]


def _address(repository: Repository) -> object:
    return repository.spec.repository_spec


def _finalizers_on_deletion(component: Component) -> list[str] | None:
    """When the in-use finalizer goes, a referrer of a kind that we do not watch has gone."""
    return component.metadata.finalizers if component.terminating else None


def setup(manager: Manager) -> None:
    reconciler = ComponentReconciler(Catalogs.of(manager))
    workers = manager.require(Services).settings.workers
    manager.needs(
        *INHERITANCE_PERMISSIONS, *(referrer.permission for referrer in COMPONENT_REFERRERS)
    )
    when = any_of(generation_changed, changed(_finalizers_on_deletion))
    manager.add(
        Controller.for_(Component, when=when)
        .watches(Repository, enqueue=_BY_REPOSITORY, cancel_when=changed(_address))
        .watches(
            CachedDiscovery,
            enqueue=only_terminating(manager, Component, _component_of),
            when=generation_changed,
            projection=WITHOUT_PAYLOAD,
        )
        .finalize(FINALIZER, partial(release, referrers=COMPONENT_REFERRERS))
        .on_outcome(record_events)
        .reasons(*COMMON_REASONS, *REASONS)
        .build(reconciler.reconcile, workers=workers, backoff=BACKOFF, report=report_ready)
    )
