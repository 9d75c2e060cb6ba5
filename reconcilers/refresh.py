"""RefreshRequest: makes a Discovery walk again, now and once.

Every shard sees every request, whatever its labels. The one that has the Discovery serves it.
"""

from dataclasses import dataclass

from discovery_controller.api import RefreshRequest, RefreshRequestStatus
from discovery_controller.api.cached import WITHOUT_PAYLOAD, CachedDiscovery
from discovery_controller.runtime import (
    ConfigurationError,
    Context,
    Controller,
    Index,
    InvalidObject,
    Key,
    Manager,
    Result,
    TerminalError,
    changed,
    generation_changed,
    run_once,
)
from discovery_controller.runtime.objects.labels import LabelSelector
from discovery_controller.services import Services
from reconcilers.conventions import BACKOFF
from reconcilers.discovery.refreshes import Refreshes

_NOT_FOUND = "DiscoveryNotFound"


def _target_of(request: RefreshRequest) -> Key:
    return request.key.sibling(request.spec.discovery_ref.name)


_PENDING_BY_DISCOVERY = Index(
    RefreshRequest, lambda request: [] if request.status.completion_time else [_target_of(request)]
)


@dataclass(frozen=True, slots=True)
class _Refresher:
    refreshes: Refreshes
    shard: LabelSelector

    async def refresh(
        self, request: RefreshRequest, ctx: Context[RefreshRequestStatus]
    ) -> Result | None:
        answer = self.refreshes.answer_to(request.key, request.metadata.uid)
        if isinstance(answer, TerminalError):
            raise answer
        try:
            return answer or await self._ask(request, ctx)
        except TerminalError:
            self.refreshes.withdraw(request.key)
            raise

    async def _ask(
        self, request: RefreshRequest, ctx: Context[RefreshRequestStatus]
    ) -> Result | None:
        key = _target_of(request)
        try:
            discovery = ctx.cache.get(CachedDiscovery, key)
        except InvalidObject as error:
            raise TerminalError("InvalidObject", str(error)) from error
        if discovery is None:
            if await ctx.client.raw(CachedDiscovery).find(key, metadata_only=True):
                return None  # Just created: the watch wakes us when it arrives.
            raise TerminalError(_NOT_FOUND, f"Discovery {key} is not found")
        if not self.shard.matches(discovery.metadata.labels):
            self.refreshes.withdraw(request.key)
            return None
        if discovery.terminating:
            raise TerminalError(_NOT_FOUND, f"Discovery {key} is being deleted")
        self.refreshes.ask(request.key, request.metadata.uid, discovery)
        return Result.waiting("Progressing", f"Discovery {key} is walking its graph again")


def _placement(discovery: CachedDiscovery) -> object:
    return discovery.metadata.labels, discovery.terminating


def setup(manager: Manager) -> None:
    refreshes = Refreshes.of(manager)
    refresher = _Refresher(refreshes, LabelSelector(manager.label_selector))

    async def require_discovery_controller() -> None:
        # Checked at start, as the other may be set up after this one.
        if not refreshes.served:
            raise ConfigurationError("the refresh controller needs discovery in --controllers too")

    manager.add_service(require_discovery_controller)
    builder = (
        Controller.for_(RefreshRequest, when=generation_changed, name="refresh", sharded=False)
        .watches(
            CachedDiscovery,
            enqueue=_PENDING_BY_DISCOVERY,
            when=changed(_placement),
            projection=WITHOUT_PAYLOAD,
        )
        .triggered_by(refreshes.wake_request)
        .on_gone(refreshes.withdraw)
        .reasons("Refreshed", "Unchanged", _NOT_FOUND)
    )
    workers = manager.require(Services).settings.workers
    manager.add(run_once(builder, refresher.refresh, workers=workers, backoff=BACKOFF))
