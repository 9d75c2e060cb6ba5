"""The informers of one manager: one for each kind, namespace, selector and projection."""

import asyncio
from collections.abc import Iterator
from datetime import timedelta

from discovery_controller.runtime.cache.informer import Informer
from discovery_controller.runtime.cache.reflector import Scope
from discovery_controller.runtime.cache.store import Projection
from discovery_controller.runtime.errors import SyncFailed
from discovery_controller.runtime.metrics import Metrics
from discovery_controller.runtime.objects.resource import Object, resource_type_of


class Informers:
    def __init__(self, namespace: str | None, shard_selector: str | None, metrics: Metrics) -> None:
        self.shard_selector = shard_selector
        self._namespace = namespace
        self._metrics = metrics
        self._by_scope: dict[Scope, Informer] = {}

    def __iter__(self) -> Iterator[Informer]:
        return iter(self._by_scope.values())

    def shared(
        self, kind: type[Object], projection: Projection, label_selector: str | None = None
    ) -> Informer:
        served = resource_type_of(kind)
        namespace = self._namespace if served.namespaced else None
        scope = Scope(served, namespace, label_selector or None, projection)
        if scope not in self._by_scope:
            self._by_scope[scope] = Informer(scope, self._metrics)
        return self._by_scope[scope]

    def synced(self) -> bool:
        return all(informer.synced.is_set() for informer in self)

    async def wait_for_sync(self, timeout: timedelta) -> None:
        try:
            async with asyncio.timeout(timeout.total_seconds()):
                for informer in self:
                    await informer.synced.wait()
        except TimeoutError:
            causes = "; ".join(
                f"{informer.scope.resource_type}: {informer.failure or 'no answer yet'}"
                for informer in self
                if not informer.synced.is_set()
            )
            raise SyncFailed(
                f"caches did not sync within {timeout.total_seconds():g} s; "
                f"check that the CRDs are installed and RBAC allows list and watch. {causes}"
            ) from None
