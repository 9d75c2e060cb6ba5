"""Repository: checks that the repository answers, and stays while a Component names it."""

from dataclasses import dataclass

from discovery_controller.api import Component, Repository, RepositoryStatus
from discovery_controller.catalogs import INHERITANCE_PERMISSIONS, Catalogs
from discovery_controller.ocm.errors import OcmError
from discovery_controller.runtime import (
    Context,
    Controller,
    Key,
    Manager,
    Result,
    generation_changed,
)
from discovery_controller.services import Services
from reconcilers.failures import registry_failure
from reconcilers.referrers import REPOSITORY_REFERRERS, only_terminating, still_in_use, users_of
from reconcilers.reporting import BACKOFF, RELEASED, SUSPENDED, Reporter, next_poll
from reconcilers.superseding import SlowRuns

FINALIZER = "finalizers.ocm.software/repository"


@dataclass(frozen=True, slots=True)
class _Reconciler:
    catalogs: Catalogs
    slow: SlowRuns

    async def reconcile(self, repository: Repository, ctx: Context[RepositoryStatus]) -> Result:
        if repository.spec.suspend:
            return SUSPENDED
        return await self.slow.run(repository, ctx, lambda: self._check(repository, ctx))

    async def _check(self, repository: Repository, ctx: Context[RepositoryStatus]) -> Result:
        spec, namespace = repository.spec, repository.key.namespace
        entries = await self.catalogs.effective_config(ctx.client, repository, None)
        ctx.status.effective_ocm_config = entries or None
        catalog = await self.catalogs.open(ctx.client, spec.repository_spec, entries, namespace)
        try:
            await catalog.check_health()
        except OcmError as error:
            raise registry_failure("GetRepositoryFailed", "health check", error) from error
        return Result.done(
            message="Successfully reconciled OCM repository", requeue_after=next_poll(spec.interval)
        )


async def _release(repository: Repository, ctx: Context[RepositoryStatus]) -> Result:
    if users := await users_of(ctx.client, repository.key, REPOSITORY_REFERRERS):
        raise still_in_use(repository, users)
    return RELEASED


def _repository_of(component: Component) -> list[Key]:
    return [component.key.sibling(component.spec.repository_ref.name)]


def setup(manager: Manager) -> None:
    reconciler = _Reconciler(Catalogs.of(manager), SlowRuns())
    reporter = Reporter(
        manager, "repository", "GetConfigurationFailed", "GetRepositoryFailed", "DeletionFailed"
    )
    manager.needs(*INHERITANCE_PERMISSIONS)
    manager.add(
        Controller.for_(Repository, when=reconciler.slow.on_edit)
        .watches(
            Component,
            enqueue=only_terminating(manager, Repository, _repository_of),
            when=generation_changed,
        )
        .finalize(FINALIZER, reporter.around(_release))
        .build(
            reporter.around(reconciler.reconcile),
            workers=manager.require(Services).settings.workers,
            backoff=BACKOFF,
            report=None,
        )
    )
