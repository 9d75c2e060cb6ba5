"""Repository: checks that the repository answers, and stays while a Component names it."""

from functools import partial

from discovery_controller.api import Component, Repository, RepositoryStatus
from discovery_controller.catalogs.ocm_config import INHERITANCE_PERMISSIONS
from discovery_controller.catalogs.opener import Catalogs, registry_failure
from discovery_controller.ocm.errors import OcmError
from discovery_controller.runtime import (
    Context,
    Controller,
    Manager,
    Result,
    generation_changed,
)
from discovery_controller.services import Services
from reconcilers.conventions import (
    BACKOFF,
    COMMON_REASONS,
    next_poll,
    record_events,
    report_ready,
)
from reconcilers.protection import (
    COMPONENTS_BY_REPOSITORY,
    REPOSITORY_REFERRERS,
    only_terminating,
    release,
)

FINALIZER = "finalizers.ocm.software/repository"


async def reconcile(
    catalogs: Catalogs, repository: Repository, ctx: Context[RepositoryStatus]
) -> Result:
    spec, namespace = repository.spec, repository.key.namespace
    if spec.suspend:
        return Result.skipped("Suspended")
    async with ctx.waiting(cancel_on_change=True):
        entries = await catalogs.effective_config(ctx.client, repository, None)
        ctx.status.effective_ocm_config = entries or None
        catalog = await catalogs.open(ctx.client, spec.repository_spec, entries, namespace)
        try:
            await catalog.check_health()
        except OcmError as error:
            raise registry_failure("GetRepositoryFailed", "health check", error) from error
    return Result.done(
        message="Successfully reconciled OCM repository", requeue_after=next_poll(spec.interval)
    )


def setup(manager: Manager) -> None:
    check = partial(reconcile, Catalogs.of(manager))
    workers = manager.require(Services).settings.workers
    manager.needs(*INHERITANCE_PERMISSIONS)
    manager.add(
        Controller.for_(Repository, when=generation_changed)
        .watches(
            Component,
            enqueue=only_terminating(manager, Repository, COMPONENTS_BY_REPOSITORY),
            when=generation_changed,
        )
        .finalize(FINALIZER, partial(release, referrers=REPOSITORY_REFERRERS))
        .on_outcome(record_events)
        .reasons(*COMMON_REASONS, "DeletionFailed")
        .build(check, workers=workers, backoff=BACKOFF, report=report_ready)
    )
