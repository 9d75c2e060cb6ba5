"""Installation: runs the lifecycle engine whenever the spec or the source changes."""

from datetime import timedelta
from functools import partial
from operator import countOf

import structlog
from prometheus_client import Gauge

from discovery_controller.api import Component, Helm, Resource, ValuesSource
from discovery_controller.api.installation import Installation
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.catalogs.roots import what_readers_see
from discovery_controller.rendering.sandbox import Sandbox
from discovery_controller.runtime import (
    Backoff,
    ConfigMap,
    Controller,
    Index,
    Json,
    Key,
    Manager,
    Projection,
    ResourceType,
    any_of,
    changed,
    generation_changed,
)
from discovery_controller.services import Services
from discovery_controller.sources.loader import Sources
from reconcilers.installation.dependencies import DEPENDENTS, is_ready
from reconcilers.installation.reconciler import FINALIZER, InstallationReconciler, requests_of
from reconcilers.installation.states import REASONS, STATES, enter_failed, record_events
from reconcilers.protection import only_terminating, protect_components

_SERVICE_ACCOUNTS = ResourceType("", "v1", "ServiceAccount", "serviceaccounts")
_BACKOFF = Backoff(base=timedelta(milliseconds=250), cap=timedelta(minutes=10), per_namespace=True)


def _bare(document: Json) -> Json:
    """Keep only the identity. Even an annotation may hold the content, after `kubectl apply`."""
    known = document["metadata"]
    kept = ("namespace", "name", "uid", "resourceVersion")
    return {"metadata": {name: known[name] for name in kept if name in known}}


_NAMES_ONLY = Projection(transform=_bare, metadata_only=True)
_SMALL_PAGES = Projection(page_size=20)


def _values_from(installation: Installation) -> list[ValuesSource]:
    return (installation.spec.helm or Helm()).values_from or []


def _config_maps_of(installation: Installation) -> list[Key]:
    refs = (
        installation.spec.source.config_map_ref,
        *(v.config_map_ref for v in _values_from(installation)),
    )
    return [installation.key.sibling(ref.name) for ref in refs if ref]


def _resources_of(installation: Installation) -> list[Key]:
    refs = (each.resource_ref for each in _values_from(installation))
    return [installation.key.sibling(ref.name) for ref in refs if ref]


def _as_dependency(installation: Installation) -> object:
    return is_ready(installation), installation.spec.depends_on


def _component_of(installation: Installation) -> list[Key]:
    ocm = installation.spec.source.ocm
    return [installation.key.sibling(ocm.component_ref.name)] if ocm else []


def _finalizers_in_the_way(installation: Installation) -> object:
    return installation.terminating and installation.metadata.finalizers


def setup(manager: Manager) -> None:
    settings, catalogs = manager.require(Services).settings, Catalogs.of(manager)
    sandbox = Sandbox(settings.render_timeout, settings.allow_unsandboxed_rendering)
    reconciler = InstallationReconciler(
        Sources(catalogs, sandbox), catalogs.memory, settings.default_service_account
    )

    async def probe_sandbox() -> None:
        if problem := await sandbox.probe():
            what = "run unconfined" if sandbox.optional else "are refused"
            structlog.get_logger().warning(f"charts and kustomizations {what}", cause=problem)

    manager.add_service(probe_sandbox)
    by_state = Gauge(
        "discovery_controller_installations",
        "Installations by state, as the leader last left them.",
        ("state",),
        registry=manager.registry,
    )
    for state in STATES:
        by_state.labels(state).set_function(partial(countOf, reconciler.states.values(), state))

    by_component = Index(Installation, _component_of)
    when = any_of(generation_changed, changed(_finalizers_in_the_way), changed(requests_of))
    builder = (
        Controller.for_(Installation, when=when, projection=_SMALL_PAGES)
        .watches(ConfigMap, enqueue=Index(Installation, _config_maps_of), projection=_NAMES_ONLY)
        .watches(
            Resource,
            enqueue=Index(Installation, _resources_of),
            when=changed(lambda resource: resource.status),
        )
        .watches(
            Installation, enqueue=DEPENDENTS, when=changed(_as_dependency), projection=_SMALL_PAGES
        )
        .watches(
            Installation,
            enqueue=only_terminating(manager, Installation, DEPENDENTS, _SMALL_PAGES),
            when=generation_changed,
            projection=_SMALL_PAGES,
        )
        .watches(Component, enqueue=by_component, when=changed(what_readers_see))
        .needs(_SERVICE_ACCOUNTS, "impersonate")
        .finalize(FINALIZER, reconciler.cleanup)
        .on_error(enter_failed)
        .on_outcome(record_events)
        .on_outcome(reconciler.note_state)
        .on_gone(reconciler.forget)
        .reasons(*REASONS)
    )
    reconciler.lifecycles.connect(manager, builder)
    manager.add(
        builder.build(reconciler.reconcile, workers=settings.workers, backoff=_BACKOFF, report=None)
    )
    protect_components(manager, by_component, projection=_SMALL_PAGES)
