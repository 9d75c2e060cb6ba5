"""Runs one controller: takes keys from its queue, reconciles them, and schedules the next run.

A key stays held after its reconcile until the caches show that reconcile's writes, so the next
one never acts on state older than its own.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache, partial
from typing import Any, NamedTuple

import structlog

from discovery_controller.runtime.cache.cluster import Cluster
from discovery_controller.runtime.cache.informer import Delta, Informer
from discovery_controller.runtime.cache.reader import Cache
from discovery_controller.runtime.cache.store import Entry
from discovery_controller.runtime.client.adoption import Adoption
from discovery_controller.runtime.client.endpoint import Caller, Endpoint, Write
from discovery_controller.runtime.client.typed import client_for
from discovery_controller.runtime.controller.background import BackgroundTasks
from discovery_controller.runtime.controller.builder import (
    Controller,
    Watch,
)
from discovery_controller.runtime.controller.claims import Claims, unselected
from discovery_controller.runtime.controller.context import Context
from discovery_controller.runtime.controller.events import Events, Recording, Subject
from discovery_controller.runtime.controller.handlers import (
    handler_for,
    mapper_for,
    observer_for,
    priority_of,
)
from discovery_controller.runtime.controller.queue import WorkQueue
from discovery_controller.runtime.controller.reconciliation import Reconciliation
from discovery_controller.runtime.controller.result import Result
from discovery_controller.runtime.controller.status import StatusWriter
from discovery_controller.runtime.controller.waiting import Slot, Slots
from discovery_controller.runtime.errors import (
    Conflict,
    ControllerError,
    InvalidObject,
    LeadershipLost,
    ReconcileError,
    TerminalError,
    drop_tracebacks,
)
from discovery_controller.runtime.metrics import Metrics
from discovery_controller.runtime.objects.resource import Key, Object, model_of_field

_log = structlog.get_logger()

_CATCH_UP_SECONDS = 5.0
_LOOK_AT_CLAIM_AGAIN = timedelta(minutes=1)
_RESULTS = ("success", "requeue_after", "requeue", "error")


class _OwnChange(NamedTuple):
    versions: tuple[str, ...]  # before and after
    priority: int


@dataclass(slots=True)
class _Run:
    """One reconcile, from taking its key to releasing it."""

    key: Key
    priority: int
    slot: Slot
    entry: Entry | None = None
    ctx: Context[Any] | None = None
    status_writes: list[tuple[str, str]] = field(default_factory=list)
    # The object's changes wait here until it is known which were this run's status writes.
    changes: list[_OwnChange] = field(default_factory=list)


class Workers:
    def __init__(
        self,
        controller: Controller,
        informer_for: Callable[[Watch], Informer],
        metrics: Metrics,
    ) -> None:
        self.controller = controller
        self.queue = WorkQueue(controller.name, controller._backoff, metrics, standby=True)
        self._primary = informer_for(controller._primary)
        self._informers = self._informers_of(None, informer_for)
        self._cache = Cache(self._informers)
        clusters = {watch.cluster for watch in controller._watches if watch.cluster}
        self._remote = {each: Cache(self._informers_of(each, informer_for)) for each in clusters}
        self._status_model = model_of_field(controller._primary.kind, "status")
        self._claims = self._connect_claims(informer_for)
        self._connect(informer_for)
        self._background: BackgroundTasks | None = None
        self._slots = Slots(controller._workers)
        self._dispatcher: asyncio.Task[None] | None = None
        self._stopped = False
        # Keys whose last writes the cache had not shown in time.
        self._behind: dict[Key, Sequence[Write]] = {}
        self._running: dict[Key, _Run] = {}

        name = controller.name
        self._results = {result: metrics.reconciles.labels(name, result) for result in _RESULTS}
        self._outcomes = cache(partial(metrics.outcomes.labels, name))
        for reason in controller._reasons:
            self._outcomes(reason)
        self._errors = metrics.errors.labels(name)
        self._terminal_errors = metrics.terminal_errors.labels(name)
        self._panics = metrics.panics.labels(name)
        self._timeouts = metrics.timeouts.labels(name)
        self._time = metrics.reconcile_time.labels(name)
        metrics.max_workers.labels(name).set(controller._workers)
        metrics.active_workers.labels(name).set_function(lambda: self._slots.turns.in_use)

    def _informers_of(
        self, cluster: Cluster | None, informer_for: Callable[[Watch], Informer]
    ) -> list[Informer]:
        watches = (self.controller._primary, *self.controller._watches)
        informers = list(dict.fromkeys(informer_for(w) for w in watches if w.cluster is cluster))
        for index in self.controller._indexes:
            for informer in informers:
                same_kind = informer.scope.resource_type == index.kind.resource_type
                if same_kind and index not in informer.store.indexes:
                    informer.store.indexes.append(index)
        return informers

    def _connect(self, informer_for: Callable[[Watch], Informer]) -> None:
        controller, primary = self.controller, self._primary
        primary.handlers += (observer_for(controller._primary, h) for h in controller._on_change)
        own = handler_for(controller._primary, lambda entry: (entry.key,), self._own_change)
        primary.handlers += own, self._cancel_if_outdated, self._forget_on_standby
        for trigger in controller._triggers:
            trigger._listeners.append(self.queue.add)
        for watch in controller._watches:
            informer = informer_for(watch)
            if (mapper := mapper_for(watch, primary, self._cache)) is not None:
                informer.handlers.append(handler_for(watch, mapper, self._enqueue))
                if watch.cancel_when is not None:
                    tests = lambda c: bool(self._running) and c.is_update, watch.cancel_when
                    cancelling = replace(watch, predicates=tests)
                    informer.handlers.append(handler_for(cancelling, mapper, self._cancel))

    def _connect_claims(self, informer_for: Callable[[Watch], Informer]) -> Claims | None:
        controller, scope = self.controller, self._primary.scope
        selector = ";".join(filter(None, (scope.label_selector, scope.field_selector)))
        if controller._finalizer is None or not selector:
            return None
        everything = informer_for(unselected(controller._primary))
        claims = Claims(controller._finalizer[0], selector, everything)

        def wake(delta: Delta) -> None:
            if (
                delta.new
                and delta.new.key not in self._primary.store.entries
                and claims.is_due(delta.new.key)
            ):
                self.queue.add(delta.new.key, priority=priority_of(delta))

        everything.handlers.append(wake)
        return claims

    def _own_change(self, key: Key, delta: Delta) -> None:
        if run := self._running.get(key):
            versions = tuple(entry.resource_version for entry in (delta.old, delta.new) if entry)
            run.changes.append(_OwnChange(versions, priority_of(delta)))
        else:
            self._enqueue(key, delta)

    def _cancel_if_outdated(self, delta: Delta) -> None:
        old, new = delta.old, delta.new
        if self._background is not None and old and (new is None or new.terminating):
            self._background.cancel(old.key)
        run = self._running.get(old.key) if old else None
        if run and run.entry and (new is None or new.generation > run.entry.generation):
            self._cancel(run.key, delta)

    def _cancel(self, key: Key, delta: Delta) -> None:
        run = self._running.get(self._in_scope(key))
        if run and run.ctx:
            run.ctx._cancellation.cancel()

    def _in_scope(self, key: Key) -> Key:
        """Drop the namespace that a mapper gave to the key of a cluster-scoped object."""
        primary = self._primary
        if key.namespace and not primary.scope.resource_type.namespaced:
            return key if key in primary.store.entries else Key("", key.name)
        return key

    def _enqueue(self, key: Key, delta: Delta) -> None:
        primary, key = self._primary, self._in_scope(key)
        if self.queue.standby and primary.synced.is_set() and key not in primary.store.entries:
            return
        self.queue.add(key, priority=priority_of(delta))

    def _forget_on_standby(self, delta: Delta) -> None:
        # Nothing drains a standby's queue, so it would hold every key that ever existed.
        if self.queue.standby and delta.old and delta.old.key not in self._primary.store.entries:
            self.queue.discard(delta.old.key)

    async def run(self, caller: Caller, recorder: Recording) -> None:
        """Returns after `stop`, once the reconciles in progress have ended."""

        async def dispatch() -> None:
            while True:
                await self.queue.wait()
                slot = await self._slots.take()
                # Taken only now, so that a change overtakes keys that waited for a slot.
                run = _Run(*self.queue.take(), slot)
                tasks.create_task(self._work(run, caller, recorder))

        def prepare(key: Key) -> tuple[Object, Context[Any]] | None:
            if (entry := self._primary.store.entries.get(key)) is None:
                return None
            obj = entry.read(self.controller._primary.kind)
            return obj, self._context(entry, obj, caller, recorder, None)

        if self.controller._background:
            self._background = BackgroundTasks(self.controller, prepare, self._panics)
        self.queue.take_over()
        try:
            async with asyncio.TaskGroup() as tasks:
                if not self._stopped:
                    self._dispatcher = tasks.create_task(dispatch())
        finally:
            self.queue.close()
            if self._background is not None:
                await self._background.stop()

    async def reconcile(
        self, key: Key, caller: Caller, recorder: Recording
    ) -> Result | ReconcileError:
        """Reconcile one key now, past the queue."""
        return await self._outcome_of(_Run(key, 0, await self._slots.take()), caller, recorder)

    def stop(self) -> None:
        self._stopped = True
        if self._dispatcher is not None:
            self._dispatcher.cancel()

    async def _work(self, run: _Run, caller: Caller, recorder: Recording) -> None:
        loop, key = asyncio.get_running_loop(), run.key
        started = loop.time()
        writes: list[Write] = []
        self._running[key] = run
        try:
            outcome = await self._outcome_of(run, caller.reporting_to(writes.append), recorder)
            if self._background is not None and not self._stopped:
                entry = self._primary.store.entries.get(key)
                if run.ctx is not None and entry is not None and not entry.terminating:
                    self._background.follow(entry)
            self._time.observe(loop.time() - started)
            self._results[self._schedule(run, outcome)].inc()
            if writes and not self._stopped:
                await self._catch_up(key, writes)
            if isinstance(outcome, ReconcileError):
                drop_tracebacks(outcome)
                # If the error text varied, each status write would wake the key with no backoff.
                run.changes = [c for c in run.changes if c.versions not in run.status_writes]
        finally:
            for change in self._running.pop(key).changes:
                self.queue.add(key, priority=change.priority)
            self.queue.done(key)

    async def _outcome_of(
        self, run: _Run, caller: Caller, recorder: Recording
    ) -> Result | ReconcileError:
        try:
            outcome = await self._reconcile(run, caller, recorder)
        except Conflict:
            # Losing a race is routine, so it is neither an error nor an outcome to count.
            return Result.requeue("Conflict")
        except LeadershipLost:
            raise
        except ControllerError as error:
            outcome = ReconcileError("ReconcileFailed", str(error))
        except Exception as error:
            self._panics.inc()
            _log.exception("unexpected exception", controller=self.controller.name)
            outcome = ReconcileError("ReconcileFailed", f"{type(error).__name__}: {error}")
        finally:
            run.slot.end()
            if run.ctx is not None:
                run.ctx._close()
        if outcome is None:
            return Result.done()
        self._outcomes(outcome.reason).inc()
        return outcome

    async def _reconcile(
        self, run: _Run, caller: Caller, recorder: Recording
    ) -> Result | ReconcileError | None:
        controller, scope, key = self.controller, self._primary.scope, run.key
        endpoint = Endpoint(caller, scope.resource_type)
        entry = run.entry = await self._read(key, endpoint)
        if self._background is not None and (entry is None or entry.terminating):
            await self._background.stop(key)
        if entry is None:
            if controller._on_gone is not None:
                controller._on_gone(key)
            return None
        if bool(key.namespace) != scope.resource_type.namespaced:
            remedy = "remove" if key.namespace else "add"
            return TerminalError(
                "WrongScope",
                f"the server scopes {scope.resource_type} otherwise than "
                f"{controller._primary.kind.__name__} does: {remedy} `namespaced=False`",
            )
        try:
            obj = entry.read(controller._primary.kind)
        except InvalidObject as error:
            self._events(entry, recorder).warning("InvalidObject", str(error))
            return TerminalError("InvalidObject", str(error))
        if (claims := self._claims) is not None:
            if not obj.terminating:
                await claims.claim(obj, endpoint)
            elif (
                claims.claimant(obj) != claims.selector
                and claims.finalizer in obj.metadata.finalizers
            ):
                self._events(entry, recorder).normal(
                    "ServedElsewhere",
                    f"the controller with the selector {claims.claimant(obj)} cleans up. If "
                    f"there is none, remove the annotation {claims.annotation}",
                )
                return Result.skipped("ServedElsewhere", requeue_after=_LOOK_AT_CLAIM_AGAIN)
        ctx = run.ctx = self._context(entry, obj, caller, recorder, run)
        return await Reconciliation(
            controller, obj, ctx, ctx._writer, self._panics, self._timeouts
        ).run()

    def _events(self, entry: Entry, recorder: Recording) -> Events:
        return Events(recorder, Subject(self._primary.scope.resource_type, entry.key, entry.uid))

    def _context(
        self, entry: Entry, obj: Any, caller: Caller, recorder: Recording, run: _Run | None
    ) -> Context[Any]:
        """For a reconcile's `run`, or else for a timer or a daemon."""
        scope, events, writer = self._primary.scope, self._events(entry, recorder), None
        if self.controller._writes_status:
            if obj.status is None and self._status_model:
                obj.status = self._status_model()
            endpoint, sent = (
                Endpoint(caller, scope.resource_type),
                run.status_writes if run else deque(maxlen=0),
            )
            writer = StatusWriter(endpoint, scope.projection, entry, obj, sent, beside=run is None)
        return Context(
            controller=self.controller.name,
            key=entry.key,
            client=client_for(caller, Adoption(self._cache._document, events.warning)),
            cache=self._cache,
            events=events,
            slot=run.slot if run else Slot(Slots(1)),
            writer=writer,
            remote=self._remote,
        )

    async def _read(self, key: Key, endpoint: Endpoint) -> Entry | None:
        primary = self._primary
        if self._claims and key not in primary.store.entries and self._claims.is_due(key):
            live = await endpoint.find(key, metadata_only=primary.scope.projection.metadata_only)
            return (
                primary.prepare(live) if live and "deletionTimestamp" in live["metadata"] else None
            )
        if not self._unseen(self._behind.get(key, ())):
            self._behind.pop(key, None)
            return primary.store.entries.get(key)
        live = await endpoint.find(key, metadata_only=primary.scope.projection.metadata_only)
        if live is None or not primary.selects(live["metadata"].get("labels") or {}):
            return None
        return primary.prepare(live)

    def _schedule(self, run: _Run, outcome: Result | ReconcileError) -> str:
        """Queue the next run, and return the metric's `result` label."""
        queue, key, priority = self.queue, run.key, run.priority
        if run.ctx is not None and run.ctx._cancellation.interrupted:
            queue.add(key)  # The change that cancelled it need not have passed `when`.
        if isinstance(outcome, Result):
            delay = None if outcome.requeue_after is None else outcome.requeue_after.total_seconds()
            if outcome.state == "requeue" or (delay is not None and delay <= 0):
                queue.retry(key, priority=priority)
                return "requeue"
            queue.forget(key)
            if delay is None:
                return "success"
            queue.add(key, priority=priority, delay=delay)
            return "requeue_after"
        terminal = isinstance(outcome, TerminalError)
        self._errors.inc()
        cap = run.ctx and run.ctx._retry_within
        at_least = outcome.retry_after.total_seconds() if outcome.retry_after else 0.0
        at_most = cap.total_seconds() if cap else math.inf
        if terminal:
            self._terminal_errors.inc()
            queue.forget(key)
            if cap:
                queue.add(key, priority=priority, delay=max(at_least, at_most))
        else:
            queue.retry(key, priority=priority, at_least=at_least, at_most=at_most)
        _log.error(
            "reconcile failed",
            controller=self.controller.name,
            namespace=key.namespace,
            name=key.name,
            reason=outcome.reason,
            error=outcome.message,
            retry=not terminal or bool(cap),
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
        if self._unseen(writes):
            try:
                async with asyncio.timeout(_CATCH_UP_SECONDS):
                    # Wait in order: until a creation is seen, its removal would seem seen too.
                    for write in writes:
                        for informer, _ in self._unseen([write]):
                            await informer.catch_up(write)
            except TimeoutError:
                earlier = (write for _, write in self._unseen(self._behind.get(key, ())))
                # Seeing the last write of an object implies seeing the earlier ones.
                latest = {(w.resource_type, w.key, w.removed): w for w in (*earlier, *writes)}
                self._behind[key] = list(latest.values())
