"""Component: follows the newest fitting version, and stays while anything names it."""

from functools import partial

from discovery_controller.api import Component, Repository
from discovery_controller.api.cached import (
    DISCOVERIES_BY_COMPONENT,
    WITHOUT_PAYLOAD,
    CachedDiscovery,
)
from discovery_controller.catalogs.ocm_config import INHERITANCE_PERMISSIONS
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.runtime import (
    Controller,
    Manager,
    any_of,
    changed,
    generation_changed,
)
from discovery_controller.services import Services
from reconcilers.component.reconciler import REASONS, ComponentReconciler
from reconcilers.conventions import BACKOFF, COMMON_REASONS, record_events, report_ready
from reconcilers.protection import (
    COMPONENT_REFERRERS,
    COMPONENTS_BY_REPOSITORY,
    only_terminating,
    release,
)

FINALIZER = "finalizers.ocm.software/component"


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
        .watches(Repository, enqueue=COMPONENTS_BY_REPOSITORY, cancel_when=changed(_address))
        .watches(
            CachedDiscovery,
            enqueue=only_terminating(manager, Component, DISCOVERIES_BY_COMPONENT),
            when=generation_changed,
            projection=WITHOUT_PAYLOAD,
        )
        .finalize(FINALIZER, partial(release, referrers=COMPONENT_REFERRERS))
        .on_outcome(record_events)
        .reasons(*COMMON_REASONS, *REASONS)
        .build(reconciler.reconcile, workers=workers, backoff=BACKOFF, report=report_ready)
    )
