"""Runs controllers in one process, on shared informers.

Start order: webhooks, probes and metrics, caches, services, election, workers. A standby thus has
warm caches. Stop order: workers finish while the Lease is still renewed, then caches stop, events
are flushed, the Lease is released and the servers close. Any task that fails ends the whole run.
"""

import asyncio
import dataclasses
import os
import re
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from datetime import timedelta
from functools import cached_property, partial
from typing import Any, TypeVar

import structlog
from prometheus_client import CollectorRegistry

from discovery_controller.concurrency.tasks import task_group
from discovery_controller.runtime.address import is_off
from discovery_controller.runtime.cache.cluster import Cluster
from discovery_controller.runtime.cache.informer import Informers
from discovery_controller.runtime.cache.reader import Cache
from discovery_controller.runtime.cache.store import Projection
from discovery_controller.runtime.client.config import ClusterConfig
from discovery_controller.runtime.client.endpoint import Caller, Endpoint, FieldValidation
from discovery_controller.runtime.client.transport import Transport
from discovery_controller.runtime.client.typed import DEFAULT_FIELD_MANAGER, Client, client_for
from discovery_controller.runtime.controller.builder import Controller
from discovery_controller.runtime.controller.events import EVENT, Recorder
from discovery_controller.runtime.controller.handlers import informer_for
from discovery_controller.runtime.controller.workers import Workers
from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.logs import configure_logging
from discovery_controller.runtime.manager.election import LEASE, ApiLeaseStore, Election, Elector
from discovery_controller.runtime.metrics import Metrics
from discovery_controller.runtime.objects.labels import DNS_LABEL
from discovery_controller.runtime.objects.rbac import READ_VERBS, Permission
from discovery_controller.runtime.objects.resource import Key, Object

_log = structlog.get_logger()

_EVENT_FLUSH_SECONDS = 2.0
_WHOLE = Projection()

T = TypeVar("T")
Service = Callable[[], Awaitable[None]]


class Manager:
    """Hosts controllers. It runs once.

    `lease` turns on leader election. `namespace` or `namespaces` limit every watch;
    `label_selector` limits only the objects that are reconciled, so a shard still sees what they
    refer to. The two addresses are off by default. `name` is the field manager and the reporter of
    Events: give each operator its own, or two that apply one object remove each other's fields.
    """

    def __init__(
        self,
        *controllers: Controller,
        config: ClusterConfig | None = None,
        name: str = DEFAULT_FIELD_MANAGER,
        lease: str | Election | None = None,
        namespace: str | None = None,
        label_selector: str | None = None,
        metrics_address: str | None = None,
        probe_address: str | None = None,
        registry: CollectorRegistry | None = None,
        sync_timeout: timedelta = timedelta(minutes=2),
        shutdown_grace: timedelta = timedelta(seconds=25),
        namespaces: Sequence[str] = (),
        field_validation: FieldValidation | None = None,
    ) -> None:
        self.namespaces = _names_in(namespace or "", namespaces)
        self.namespace = self.namespaces[0] if len(self.namespaces) == 1 else None
        self._field_validation = field_validation
        self._clusters: list[Cluster] = []
        self._early_services: list[Service] = []
        self._servers: list[Callable[[], AbstractAsyncContextManager[None]]] = []
        self.label_selector = label_selector or None
        self._config = config
        self.name = name
        self._election = Election(lease) if isinstance(lease, str) else lease
        self._metrics_address = metrics_address
        self._probe_address = probe_address
        self._sync_timeout = sync_timeout
        self._shutdown_grace = shutdown_grace
        self._metrics = Metrics(registry)
        self._informers = Informers(self.namespaces, self.label_selector, self._metrics)
        self._workers: dict[str, Workers] = {}
        self._services: list[tuple[Service, bool]] = []
        self._permissions = [Permission.on(EVENT, "create", "patch")]
        self._provided: dict[type, object] = {}
        self._readiness: dict[str, Callable[[], bool]] = {
            "informers": lambda: all(informers.synced() for informers, _ in self._watched())
        }
        self._started = False
        self._synced = asyncio.Event()
        self._stopping = asyncio.Event()
        for controller in controllers:
            self.add(controller)

    @property
    def registry(self) -> CollectorRegistry:
        """Where to register your own metrics."""
        return self._metrics.registry

    @cached_property
    def client(self) -> Client:
        """For services. Unlike a reconcile's client, it also writes while this is a standby."""
        return client_for(self._caller)

    def add(self, controller: Controller) -> None:
        self._refuse_if_started()
        if not isinstance(controller, Controller):
            raise ConfigurationError("not a Controller: end the declaration with .build(reconcile)")
        if controller.name in self._workers:
            raise ConfigurationError(f"two controllers are named {controller.name}: pass name=")
        informer_of = partial(informer_for, self._informers)
        self._workers[controller.name] = Workers(controller, informer_of, self._metrics)
        self._permissions += controller.permissions()

    def cache(self, *kinds: type[Object], projection: Projection = _WHOLE) -> Cache:
        """Watch `kinds` for a service, on every replica. Call it before the manager runs."""
        self._refuse_if_started()
        self.needs(*(Permission.on(kind, *READ_VERBS) for kind in kinds))
        return Cache(self._informers.shared(kind, projection) for kind in kinds)

    def optional(self, kind: type[Object]) -> None:
        """Start although `kind` is not installed or may not be listed, and watch it once it is."""
        self._refuse_if_started()
        self._informers.optional.add(kind.resource_type)

    def add_cluster(self, config: ClusterConfig, *, namespaces: Sequence[str] = ()) -> Cluster:
        """Another cluster to watch and call. Its rights are no part of `permissions`."""
        self._refuse_if_started()
        informers = Informers(_names_in("", namespaces), None, self._metrics)
        self._clusters.append(Cluster(self._caller_for(config), informers))
        return self._clusters[-1]

    def add_service(
        self, service: Service, *, leader_only: bool = False, before_sync: bool = False
    ) -> None:
        """Run `service` once the caches have synced, and cancel it at shutdown.

        `before_sync` starts it at once, for a server that the caches' own lists depend on.
        """
        self._refuse_if_started()
        if before_sync and leader_only:
            raise ConfigurationError("a replica leads only once its caches have synced")
        if before_sync:
            self._early_services.append(service)
        else:
            self._services.append((service, leader_only))

    def add_readiness_check(self, name: str, check: Callable[[], bool]) -> None:
        self._readiness[name] = check

    def needs(self, *permissions: Permission) -> None:
        """Declare rights that a service needs."""
        self._permissions += permissions

    def permissions(self) -> list[Permission]:
        """The rights needed wherever the manager watches. Needs no cluster."""
        return list(self._permissions)

    @staticmethod
    def election_permissions() -> list[Permission]:
        """The rights needed in the Lease's namespace."""
        return [Permission.on(LEASE, "get", "create", "update")]

    def provide(self, value: object) -> None:
        """Share `value` with the functions that set up controllers; see `require`."""
        self._provided[type(value)] = value

    def require(self, kind: type[T]) -> T:
        """The provided value of this type."""
        for value in self._provided.values():
            if isinstance(value, kind):
                return value
        raise ConfigurationError(f"nothing has provided a {kind.__name__} to this manager")

    def stop(self) -> None:
        """Begin an orderly shutdown, as SIGTERM does."""
        self._stopping.set()

    async def run(self) -> None:
        """Run until SIGTERM, SIGINT or `stop`. A second signal exits at once, with status 1.

        Raises LeadershipLost or SyncFailed; the process should then exit.
        """
        with _stopped_by_signals(self):
            await self._serve()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Manager"]:
        """Run for the length of an `async with` block, which starts once the caches have synced.

        For tests, and programs that handle signals themselves.
        """
        async with task_group() as tasks:
            serving = tasks.create_task(self._serve())
            await self._until_stopped(self._synced.wait())
            try:
                yield self
            finally:
                self.stop()
            await asyncio.wait([serving])

    @cached_property
    def _caller(self) -> Caller:
        return self._caller_for(self._config or ClusterConfig.load())

    def _caller_for(self, config: ClusterConfig) -> Caller:
        transport = Transport(config, self._metrics)
        return Caller(transport, self.name, field_validation=self._field_validation)

    def _watched(self) -> list[tuple[Informers, Caller]]:
        return [
            (self._informers, self._caller),
            *((c._informers, c._caller) for c in self._clusters),
        ]

    def _refuse_if_started(self) -> None:
        if self._started:
            raise ConfigurationError("the manager has already started")

    async def _serve(self) -> None:
        self._refuse_if_started()
        self._started = True
        if not structlog.is_configured():
            configure_logging()
        elector = self._elector()
        async with AsyncExitStack() as servers:
            for _, caller in self._watched():
                servers.push_async_callback(caller.transport.close)
            await self._open_servers(servers)
            async with task_group() as tasks:
                await self._live(tasks, elector)
            # Not reached after a failure: then the Lease is left to expire.
            if elector is not None:
                await elector.release()
        _log.info("stopped")

    async def _live(self, tasks: asyncio.TaskGroup, elector: Elector | None) -> None:
        fenced = dataclasses.replace(self._caller, fence=elector.fence if elector else None)
        recorder = Recorder(Endpoint(fenced, EVENT), self.name, self._metrics)
        to_the_end = [tasks.create_task(recorder.run())]
        supporting = [tasks.create_task(_call(service)) for service in self._early_services]
        for informers, caller in self._watched():
            supporting += map(tasks.create_task, informers.runs(caller))
        if not is_off(self._metrics_address):
            supporting.append(tasks.create_task(self._metrics.sample_loop_lag()))
        working: list[asyncio.Task[None]] = []

        def start_services(leader_only: bool) -> None:
            chosen = (service for service, only in self._services if only == leader_only)
            supporting.extend(tasks.create_task(_call(service)) for service in chosen)

        async def start() -> None:
            for informers, _ in self._watched():
                await informers.wait_for_sync(self._sync_timeout)
            _log.info("caches synced")
            start_services(leader_only=False)
            self._synced.set()
            if elector is not None:
                await elector.acquire()
                to_the_end.append(tasks.create_task(elector.hold()))
            start_services(leader_only=True)
            for workers in self._workers.values():
                working.append(tasks.create_task(workers.run(fenced, recorder)))
            _log.info("started", controllers=list(self._workers))

        await self._until_stopped(start())
        await self._stopping.wait()

        _log.info("shutting down")
        for workers in self._workers.values():
            workers.stop()
        if working:
            await asyncio.wait(working, timeout=self._shutdown_grace.total_seconds())
        await _cancel(working)
        await _cancel(supporting)
        with suppress(TimeoutError):
            async with asyncio.timeout(_EVENT_FLUSH_SECONDS):
                await recorder.flush()
        await _cancel(to_the_end)

    async def _until_stopped(self, work: Coroutine[Any, Any, object]) -> None:
        async with task_group() as tasks:
            racing = [tasks.create_task(work), tasks.create_task(self._stopping.wait())]
            await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
            await _cancel(racing)

    def _elector(self) -> Elector | None:
        if (election := self._election) is None:
            return None
        transport = self._caller.transport
        key = Key(election.namespace or transport.config.namespace, election.name)
        return Elector(election, ApiLeaseStore(transport, key), self._metrics)

    async def _open_servers(self, servers: AsyncExitStack) -> None:
        for server in self._servers:
            await servers.enter_async_context(server())
        if is_off(self._metrics_address) and is_off(self._probe_address):
            return
        from discovery_controller.runtime.manager import probes

        for address, routes in (
            (self._probe_address, probes.probe_routes(healthz=_ALIVE, readyz=self._readiness)),
            (self._metrics_address, probes.metrics_routes(self._metrics)),
        ):
            if address is not None and not is_off(address):
                await servers.enter_async_context(probes.serve(address, routes))


# A signal has one handler, so it must know of every manager.
_signalled: list[Manager] = []


@contextmanager
def _stopped_by_signals(manager: Manager) -> Iterator[None]:
    def on_signal() -> None:
        if all(each._stopping.is_set() for each in _signalled):
            os._exit(1)
        for each in _signalled:
            each.stop()

    loop, signals = asyncio.get_running_loop(), (signal.SIGTERM, signal.SIGINT)
    for number in signals:
        loop.add_signal_handler(number, on_signal)
    _signalled.append(manager)
    try:
        yield
    finally:
        _signalled.remove(manager)
        for number in () if _signalled else signals:
            loop.remove_signal_handler(number)


def _names_in(namespace: str, namespaces: Sequence[str]) -> tuple[str, ...]:
    given = [namespace, *([namespaces] if isinstance(namespaces, str) else namespaces)]
    names = tuple(dict.fromkeys(" ".join(given).replace(",", " ").split()))
    if wrong := [name for name in names if not re.fullmatch(DNS_LABEL, name)]:
        raise ConfigurationError(f"{wrong[0]!r} is not the name of a namespace")
    if namespaces and not names:
        raise ConfigurationError("namespaces names none: leave it out to watch all")
    return names


def one_for(manager: Manager, kind: type[T], make: Callable[[], T]) -> T:
    """Return the manager's one value of this type, and make it on first use."""
    with suppress(ConfigurationError):
        return manager.require(kind)
    manager.provide(value := make())
    return value


# Any answer shows that the event loop runs. An API server outage is no reason for a restart.
_ALIVE = {"ping": lambda: True}


async def _call(service: Service) -> None:
    await service()


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)
