"""Deployer: applies a Resource's manifests with the lifecycle engine."""

from discovery_controller.api import Component, Deployer, Resource
from discovery_controller.catalogs.ocm_config import INHERITANCE_PERMISSIONS
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.catalogs.resources import RESOURCE_FAILED
from discovery_controller.rendering.sandbox import Sandbox
from discovery_controller.runtime import (
    ConfigurationError,
    Controller,
    Manager,
    changed,
    generation_changed,
)
from discovery_controller.services import Services
from discovery_controller.sources.loader import Sources
from reconcilers.conventions import BACKOFF, COMMON_REASONS, record_events, report_ready
from reconcilers.deployer.reconciler import FINALIZER, LAGGING, UNAVAILABLE, DeployerReconciler
from reconcilers.protection import DEPLOYERS_BY_RESOURCE

_REASONS = (UNAVAILABLE, LAGGING, RESOURCE_FAILED, "Progressing", "ApplyFailed", "DeletionFailed")


def _published(resource: Resource) -> object:
    return resource.status, resource.terminating


def setup(manager: Manager) -> None:
    settings, catalogs = manager.require(Services).settings, Catalogs.of(manager)
    if settings.deployer_service_account is None:
        raise ConfigurationError("the deployer controller needs --deployer-service-account")
    if manager.namespaces:
        raise ConfigurationError("Deployers are cluster-scoped, so they cannot have --namespace")
    account = "system:serviceaccount:" + settings.deployer_service_account.replace("/", ":")
    reconciler = DeployerReconciler(catalogs, Sources(catalogs, Sandbox()), account)
    manager.needs(*INHERITANCE_PERMISSIONS)
    builder = (
        Controller.for_(Deployer, when=generation_changed)
        .watches(Resource, enqueue=DEPLOYERS_BY_RESOURCE, when=changed(_published))
        .reads(Component)
        .finalize(FINALIZER, reconciler.cleanup)
        .on_outcome(record_events)
        .on_gone(reconciler.lifecycles.forget)
        .reasons(*COMMON_REASONS, *_REASONS)
    )
    reconciler.lifecycles.connect(manager, builder)
    manager.add(
        builder.build(
            reconciler.reconcile,
            workers=settings.workers,
            backoff=BACKOFF,
            report=report_ready,
            include_terminating=True,
        )
    )
