"""Runs one controller: takes keys from its queue, reconciles them, and schedules the next run.

A key stays held after its reconcile until the caches show that reconcile's writes, so the next
one never acts on state older than its own.
"""

import asyncio
import dataclasses
from collections.abc import Callable, Sequence

import structlog

from discovery_controller.runtime.cache import Cache
from discovery_controller.runtime.client import client_for
from discovery_controller.runtime.context import Context
from discovery_controller.runtime.controller import Controller, Watch
from discovery_controller.runtime.endpoint import Caller, Endpoint, Write
from discovery_controller.runtime.errors import (
    ControllerError,
    InvalidObject,
    LeadershipLost,
    ReconcileError,
    TerminalError,
)
from discovery_controller.runtime.events import Events, Recorder, Subject
from discovery_controller.runtime.informer import Informer
from discovery_controller.runtime.metrics import Metrics
from discovery_controller.runtime.queue import WorkQueue
from discovery_controller.runtime.reconciliation import NOTHING_TO_DO, Outcome, Reconciliation
from discovery_controller.runtime.resource import Key, Status
from discovery_controller.runtime.result import Result
from discovery_controller.runtime.slots import Slot, Slots
from discovery_controller.runtime.sources import handler_for, mapper_for, own_key
from discovery_controller.runtime.status_writer import StatusWriter
from discovery_controller.runtime.store import Entry

_log = structlog.get_logger()

_CATCH_UP_SECONDS = 5.0
_RESULTS = ("success", "requeue_after", "requeue", "error")


class Workers:
    def __init__(
        self,
        controller: Controller,
        informer_for: Callable[[Watch], Informer],
        metrics: Metrics,
    ) -> None:
        self.controller = controller
        self.queue = WorkQueue(controller.name, controller._backoff, metrics)
        self._primary = informer_for(controller._primary)
        self._informers = self._connect(informer_for)
        self._cache = Cache(self._informers)
        self._slots = Slots(controller._workers)
        self._dispatcher: asyncio.Task[None] | None = None
        self._stopped = False
        # Keys whose last writes the cache had not shown in time.
        self._behind: dict[Key, Sequence[Write]] = {}

        name = controller.name
        self._results = {result: metrics.reconciles.labels(name, result) for result in _RESULTS}
        self._errors = metrics.errors.labels(name)
        self._terminal_errors = metrics.terminal_errors.labels(name)
        self._panics = metrics.panics.labels(name)
        self._timeouts = metrics.timeouts.labels(name)
        self._time = metrics.reconcile_time.labels(name)
        metrics.max_workers.labels(name).set(controller._workers)
        metrics.active_workers.labels(name).set_function(lambda: self._slots.in_use)

    def _connect(self, informer_for: Callable[[Watch], Informer]) -> list[Informer]:
        controller, primary = self.controller, self._primary
        primary.handlers.append(handler_for(controller._primary, own_key, self.queue))
        for trigger in controller._triggers:
            trigger._listeners.append(self.queue.add)
        informers = [primary]
        for watch in controller._watches:
            informer = informer_for(watch)
            if (mapper := mapper_for(watch, primary)) is not None:
                informer.handlers.append(handler_for(watch, mapper, self.queue))
            if informer not in informers:
                informers.append(informer)
        for index in controller._indexes:
            for informer in informers:
                same_kind = informer.scope.resource_type == index.kind.resource_type
                if same_kind and index not in informer.store.indexes:
                    informer.store.indexes.append(index)
        return informers

    async def run(self, caller: Caller, recorder: Recorder) -> None:
        """Returns after `stop`, once the reconciles in progress have ended."""

        async def dispatch() -> None:
            while True:
                await self.queue.wait()
                slot = await self._slots.take()
                # Taken only now, so that a change overtakes keys that waited for a slot.
                key, priority = self.queue.take()
                tasks.create_task(self._work(key, priority, slot, caller, recorder))

        try:
            async with asyncio.TaskGroup() as tasks:
                if not self._stopped:
                    self._dispatcher = tasks.create_task(dispatch())
        finally:
            self.queue.close()

    def stop(self) -> None:
        self._stopped = True
        if self._dispatcher is not None:
            self._dispatcher.cancel()

    async def _work(
        self, key: Key, priority: int, slot: Slot, caller: Caller, recorder: Recorder
    ) -> None:
        loop = asyncio.get_running_loop()
        started = loop.time()
        writes: list[Write] = []
        try:
            try:
                caller = dataclasses.replace(caller, on_write=writes.append)
                outcome = await self._reconcile(key, slot, caller, recorder)
            except LeadershipLost:
                raise
            except ControllerError as error:
                outcome = ReconcileError("ReconcileFailed", str(error))
            except Exception as error:
                self._panics.inc()
                _log.exception("unexpected exception", controller=self.controller.name)
                outcome = ReconcileError("ReconcileFailed", f"{type(error).__name__}: {error}")
            finally:
                slot.release()
            self._time.observe(loop.time() - started)
            self._results[self._schedule(key, priority, outcome)].inc()
            if writes and not self._stopped:
                await self._catch_up(key, writes)
        finally:
            self.queue.done(key)

    async def _reconcile(self, key: Key, slot: Slot, caller: Caller, recorder: Recorder) -> Outcome:
        controller, scope = self.controller, self._primary.scope
        endpoint = Endpoint(caller, scope.resource_type)
        entry = await self._read(key, endpoint)
        if entry is None:
            if controller._on_gone is not None:
                controller._on_gone(key)
            return NOTHING_TO_DO
        events = Events(recorder, Subject(scope.resource_type, key, entry.uid))
        try:
            obj = entry.read(controller._primary.kind)
        except InvalidObject as error:
            events.warning("InvalidObject", str(error))
            return TerminalError("InvalidObject", str(error))
        writer = None
        if isinstance(getattr(obj, "status", None), Status):
            writer = StatusWriter(endpoint, scope.projection, entry, obj)
        ctx: Context[Status] = Context(
            controller=controller.name,
            key=key,
            client=client_for(caller),
            cache=self._cache,
            events=events,
            slot=slot,
            writer=writer,
        )
        return await Reconciliation(
            controller, obj, ctx, writer, self._panics, self._timeouts
        ).run()

    async def _read(self, key: Key, endpoint: Endpoint) -> Entry | None:
        primary = self._primary
        if not self._unseen(self._behind.get(key, ())):
            self._behind.pop(key, None)
            return primary.store.entries.get(key)
        live = await endpoint.find(key, metadata_only=primary.scope.projection.metadata_only)
        if live is None or not primary.selects(live["metadata"].get("labels") or {}):
            del self._behind[key]
            return None
        return primary.prepare(live)

    def _schedule(self, key: Key, priority: int, outcome: Outcome) -> str:
        """Queue the next run, and return the metric's `result` label."""
        queue = self.queue
        if isinstance(outcome, Result):
            if outcome.state == "requeue":
                queue.retry(key, priority=priority)
                return "requeue"
            queue.forget(key)
            if outcome.requeue_after is None:
                return "success"
            queue.add(key, priority=priority, delay=outcome.requeue_after.total_seconds())
            return "requeue_after"
        terminal = isinstance(outcome, TerminalError)
        self._errors.inc()
        if terminal:
            self._terminal_errors.inc()
            queue.forget(key)
        else:
            at_least = outcome.retry_after.total_seconds() if outcome.retry_after else 0.0
            queue.retry(key, priority=priority, at_least=at_least)
        _log.error(
            "reconcile failed",
            controller=self.controller.name,
            namespace=key.namespace,
            name=key.name,
            reason=outcome.reason,
            error=outcome.message,
            retry=not terminal,
        )
        return "error"

    def _unseen(self, writes: Sequence[Write]) -> list[tuple[Informer, Write]]:
        return [
            (informer, write)
            for write in writes
            for informer in self._informers
            if informer.watches(write.resource_type) and not informer.has_seen(write)
        ]

    async def _catch_up(self, key: Key, writes: Sequence[Write]) -> None:
        if unseen := self._unseen(writes):
            try:
                async with asyncio.timeout(_CATCH_UP_SECONDS):
                    for informer, write in unseen:
                        await informer.catch_up(write)
            except TimeoutError:
                self._behind[key] = writes
