"""What a reconcile is handed besides its object."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Generic, cast

import structlog
from structlog.typing import FilteringBoundLogger

from discovery_controller.runtime.cache.cluster import Cluster
from discovery_controller.runtime.cache.reader import Cache
from discovery_controller.runtime.client.typed import Client, caller_of, client_for
from discovery_controller.runtime.controller.events import Events
from discovery_controller.runtime.controller.status import REMOVE, StatusWriter
from discovery_controller.runtime.controller.waiting import Cancellation, Slot
from discovery_controller.runtime.errors import (
    ConfigurationError,
    ControllerError,
    require_timedelta,
)
from discovery_controller.runtime.objects.resource import AnyStatusT, Key


class Context(Generic[AnyStatusT]):
    """Made by the runtime, and valid for one reconcile."""

    client: Client
    """Live calls. The object's next reconcile sees their writes in the cache."""
    cache: Cache
    events: Events

    def __init__(
        self,
        *,
        controller: str,
        key: Key,
        client: Client,
        cache: Cache,
        events: Events,
        slot: Slot,
        writer: StatusWriter | None,
        remote: Mapping[Cluster, Cache] = {},
    ) -> None:
        self._remote = remote
        self.client = client
        self.cache = cache
        self.events = events
        self._controller = controller
        self._key = key
        self._slot = slot
        self._writer = writer
        self._cancellation = Cancellation()
        self._deferred: list[Callable[[], object]] = []
        self._retry_within: timedelta | None = None

    @property
    def status(self) -> AnyStatusT:
        """The object's status. Change it freely: what changed is written once, at the end."""
        return cast(AnyStatusT, self._status_writer().status)

    @cached_property
    def original_status(self) -> AnyStatusT:
        """A copy of the status as it was when this reconcile began."""
        return cast(AnyStatusT, self._status_writer().original())

    @cached_property
    def log(self) -> FilteringBoundLogger:
        """A logger that names the controller and the object."""
        key = self._key
        log: FilteringBoundLogger = structlog.get_logger().bind(
            controller=self._controller, namespace=key.namespace, name=key.name
        )
        return log

    @asynccontextmanager
    async def waiting(self, *, cancel_on_change: bool = False) -> AsyncIterator[None]:
        """`async with` this around slow outside calls: the worker slot is free meanwhile.

        The object is still not reconciled twice at once. Bounding the calls is up to you.
        With `cancel_on_change`, a new generation or a deletion of the object cancels the block,
        as does a watch's `cancel_when`. The reconcile then ends as `Result.skipped("Superseded")`
        and runs again.
        """
        cancellable = self._cancellation.scope() if cancel_on_change else nullcontext()
        async with self._slot.given_up(self._key.namespace), cancellable:
            yield

    @asynccontextmanager
    async def if_slow(self, after: timedelta, say: Callable[[], None]) -> AsyncIterator[None]:
        """If the block takes longer than `after`, call `say` to change the status, and store it.

        Use it to tell why an object is not ready yet, at no cost to reconciles that are quick.
        """
        writing = False

        async def tell() -> None:
            nonlocal writing
            await asyncio.sleep(after.total_seconds())
            async with self._slot.reporting:
                writing = True
                say()
                with suppress(ControllerError):  # The final write meets it again.
                    await self.flush_status()

        task = asyncio.create_task(tell())
        try:
            yield
        finally:
            if not writing:
                task.cancel()
            elif not task.done():
                await task

    def in_cluster(self, cluster: Cluster) -> tuple[Client, Cache]:
        """This reconcile's client and cache for another cluster."""
        caller = replace(cluster._caller, fence=caller_of(self.client).fence)
        return client_for(caller), self._remote.get(cluster) or Cache(())

    def retry_within(self, delay: timedelta) -> None:
        """If this reconcile fails, run it again after `delay` at the latest.

        That holds however long the backoff has grown, and for a TerminalError too. An error's
        longer `retry_after` is still respected.
        """
        require_timedelta("delay", delay)
        if delay <= timedelta(0):
            raise ConfigurationError(f"retry_within needs a positive delay, not {delay}")
        self._retry_within = delay

    def defer(self, callback: Callable[[], object]) -> None:
        """Call `callback` after the status write, however the reconcile ends; the last first."""
        self._deferred.append(callback)

    async def flush_status(self) -> None:
        """Write the status now, for what must be stored before a side effect."""
        await self._status_writer().flush()

    def set_status_field(self, name: str, value: object) -> None:
        """Add a field, by its JSON name, to the status write, whether it changed or not.

        For fields that a Projection keeps out of the cache. `value` may be an `orjson.Fragment`.
        """
        self._status_writer().direct_fields[name] = value

    def remove_status_field(self, name: str) -> None:
        """The counterpart of `set_status_field`. The field need not exist."""
        self.set_status_field(name, REMOVE)

    def _close(self) -> None:
        while self._deferred:
            try:
                self._deferred.pop()()
            except Exception:
                self.log.exception("deferred call failed")

    def _status_writer(self) -> StatusWriter:
        if self._writer is None:
            raise ConfigurationError(
                f"controller {self._controller} has no status to write: its kind needs a "
                "`status` field of a Status subclass, not optional and not projected away. A "
                "generated kind needs writes_status()"
            )
        return self._writer
