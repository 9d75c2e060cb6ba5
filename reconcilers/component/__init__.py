"""Component: follows the newest fitting version, and stays while anything names it."""

from discovery_controller.api import Component, ComponentStatus, Repository
from discovery_controller.api.cached import WITHOUT_PAYLOAD, CachedDiscovery
from discovery_controller.catalogs import INHERITANCE_PERMISSIONS, Catalogs
from discovery_controller.runtime import (
    Context,
    Controller,
    Index,
    Key,
    Manager,
    Result,
    any_of,
    changed,
    generation_changed,
)
from discovery_controller.services import Services
from reconcilers.component.reconciler import REASONS, ComponentReconciler
from reconcilers.referrers import COMPONENT_REFERRERS, only_terminating, still_in_use, users_of
from reconcilers.reporting import BACKOFF, RELEASED, Reporter
from reconcilers.superseding import SlowRuns

FINALIZER = "finalizers.ocm.software/component"

_BY_REPOSITORY = Index(
    Component, lambda component: [component.key.sibling(component.spec.repository_ref.name)]
)


async def _release(component: Component, ctx: Context[ComponentStatus]) -> Result:
    if users := await users_of(ctx.client, component.key, COMPONENT_REFERRERS):
        raise still_in_use(component, users)
    return RELEASED


def _component_of(discovery: CachedDiscovery) -> list[Key]:
    return [discovery.key.sibling(discovery.spec.component_ref.name)]


def _address(repository: Repository) -> object:
    return repository.spec.repository_spec


def _holds_on_deletion(component: Component) -> list[str] | None:
    """The in-use finalizer going tells us that a referrer of a kind we do not watch has gone."""
    return component.metadata.finalizers if component.terminating else None


def setup(manager: Manager) -> None:
    reconciler = ComponentReconciler(Catalogs.of(manager), SlowRuns())
    reporter = Reporter(manager, "component", *REASONS, "DeletionFailed")
    manager.needs(
        *INHERITANCE_PERMISSIONS, *(referrer.permission for referrer in COMPONENT_REFERRERS)
    )
    when = any_of(reconciler.slow.on_edit, changed(_holds_on_deletion))
    any_event = any_of(reconciler.slow.on_move(_address), lambda change: True)
    manager.add(
        Controller.for_(Component, when=when)
        .watches(Repository, enqueue=_BY_REPOSITORY, when=any_event)
        .watches(
            CachedDiscovery,
            enqueue=only_terminating(manager, Component, _component_of),
            when=generation_changed,
            projection=WITHOUT_PAYLOAD,
        )
        .finalize(FINALIZER, reporter.around(_release))
        .build(
            reporter.around(reconciler.reconcile),
            workers=manager.require(Services).settings.workers,
            backoff=BACKOFF,
            report=None,
        )
    )
