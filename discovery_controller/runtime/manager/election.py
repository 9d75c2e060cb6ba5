"""Leader election on a Lease.

No clock of another machine is trusted: a Lease has expired when we have seen it unchanged for its
duration. The leader stops writing `renew_deadline` after it sent its last good renewal, which is
before any other replica can take over.
"""

import asyncio
import math
import random
import socket
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

import orjson
import structlog

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.client.endpoint import collection_path, decode_answer, object_path
from discovery_controller.runtime.client.transport import ApiRequest, Transport
from discovery_controller.runtime.controller.events import micro_time
from discovery_controller.runtime.errors import (
    ConfigurationError,
    Conflict,
    ControllerError,
    LeadershipLost,
    NotFound,
)
from discovery_controller.runtime.metrics import Metrics
from discovery_controller.runtime.objects.resource import Key, ResourceType

_log = structlog.get_logger()

LEASE = ResourceType("coordination.k8s.io", "v1", "Lease", "leases")

_JITTER = 1.2
_REQUEST_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Election:
    """The Lease that replicas compete for, and its timing."""

    name: str
    namespace: str | None = None
    """Default: the Pod's namespace, or that of the kubeconfig's context."""
    duration: timedelta = timedelta(seconds=15)
    renew_deadline: timedelta = timedelta(seconds=10)
    retry_period: timedelta = timedelta(seconds=2)
    release: bool = True
    """Give the Lease up at shutdown, so that a standby need not wait for it to expire."""

    def __post_init__(self) -> None:
        if not self.duration > self.renew_deadline > self.retry_period * _JITTER > timedelta(0):
            raise ConfigurationError(
                f"an Election needs duration > renew_deadline > {_JITTER} x retry_period > 0"
            )


class LeaseStore(Protocol):
    async def get(self) -> Json: ...
    async def create(self, lease: Json) -> Json: ...
    async def replace(self, lease: Json) -> Json: ...


class ApiLeaseStore:
    """The Lease on the API server, over a connection of its own."""

    def __init__(self, transport: Transport, key: Key) -> None:
        self._transport = transport
        self._key = key

    async def get(self) -> Json:
        return await self._call("GET", object_path(LEASE, self._key), None)

    async def create(self, lease: Json) -> Json:
        return await self._call("POST", collection_path(LEASE, self._key.namespace), lease)

    async def replace(self, lease: Json) -> Json:
        return await self._call("PUT", object_path(LEASE, self._key), lease)

    async def _call(self, method: str, path: str, lease: Json | None) -> Json:
        body = None if lease is None else orjson.dumps(lease)
        request = ApiRequest(
            method, path, body=body, timeout=_REQUEST_SECONDS, retries=0, pool="lease"
        )
        return decode_answer(await self._transport.send(request))


class Elector:
    def __init__(self, election: Election, store: LeaseStore, metrics: Metrics) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._election = election
        self._store = store
        self._retry_seconds = election.retry_period.total_seconds()
        self._lease: Json = {}
        self._unchanged_since = 0.0
        self._may_write_until = -math.inf
        self._leading = metrics.leading.labels(election.name)
        self._slow_renewals = metrics.slow_renewals.labels(election.name)

    def fence(self) -> None:
        """Raises unless we lead. It reads the clock, because a frozen process misses timers."""
        if _now() >= self._may_write_until:
            raise self._lost("it was not renewed in time")

    async def acquire(self) -> None:
        _log.info("waiting for the lease", lease=self._election.name, identity=self.identity)
        while True:
            pause = self._retry_seconds * (1 + _JITTER * random.random())
            try:
                if await self._try_acquire():
                    break
                pause = min(pause, self._expires_at() - _now())
            except Conflict:
                pass
            except ControllerError as error:
                _log.error("cannot acquire the lease", lease=self._election.name, error=str(error))
            await asyncio.sleep(pause)
        self._leading.set(1)
        _log.info("leading", lease=self._election.name, identity=self.identity)

    async def hold(self) -> None:
        """Renews until cancelled. Raises LeadershipLost."""
        try:
            while True:
                async with asyncio.timeout_at(self._may_write_until):
                    await asyncio.sleep(self._retry_seconds)
                    self.fence()
                    await self._try_renew()
        except TimeoutError:
            raise self._lost("it was not renewed in time") from None
        finally:
            self._may_write_until = -math.inf
            self._leading.set(0)

    async def release(self) -> None:
        """Call only once all work has stopped."""
        if not self._election.release or self._holder() != self.identity:
            return
        try:
            # A renewal that was cancelled on its way may still have been stored.
            self._observe(await self._store.get())
            if self._holder() == self.identity:
                freed = {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": micro_time()}
                await self._store.replace({**self._lease, "spec": self._spec() | freed})
                _log.info("released the lease", lease=self._election.name)
        except ControllerError as error:
            _log.warning("the lease was not released and will expire", error=str(error))

    async def _try_acquire(self) -> bool:
        try:
            self._observe(await self._store.get())
        except NotFound:
            # A holder that we have seen may go on working although its Lease was deleted.
            if self._held_by_another():
                return False
            self._lease = {}
        if self._held_by_another():
            return False
        await self._claim()
        return _now() < self._may_write_until

    async def _try_renew(self) -> None:
        try:
            try:
                await self._claim()
            except (Conflict, NotFound):
                self._slow_renewals.inc()
                try:
                    self._observe(await self._store.get())
                except NotFound:
                    self._lease = {}
                if self._holder() not in ("", self.identity):
                    raise self._lost(f"{self._holder()} holds it") from None
                await self._claim()
        except LeadershipLost:
            raise
        except ControllerError as error:
            _log.error("cannot renew the lease", lease=self._election.name, error=str(error))

    async def _claim(self) -> None:
        election, sent_at, time = self._election, _now(), micro_time()
        spec: Json = self._spec() | {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(election.duration.total_seconds()),
            "renewTime": time,
        }
        if self._holder() != self.identity:
            spec["acquireTime"] = time
            spec["leaseTransitions"] = spec.get("leaseTransitions", 0) + 1 if self._lease else 0
        if self._lease:
            stored = await self._store.replace({**self._lease, "spec": spec})
        else:
            head = {"apiVersion": LEASE.api_version, "kind": LEASE.kind}
            stored = await self._store.create(
                {**head, "metadata": {"name": election.name}, "spec": spec}
            )
        self._observe(stored)
        self._may_write_until = sent_at + election.renew_deadline.total_seconds()

    def _observe(self, lease: Json) -> None:
        if lease.get("spec") != self._lease.get("spec"):
            self._unchanged_since = _now()
        self._lease = lease

    def _spec(self) -> Json:
        return self._lease.get("spec") or {}

    def _holder(self) -> str:
        return self._spec().get("holderIdentity") or ""

    def _expires_at(self) -> float:
        return self._unchanged_since + float(self._spec().get("leaseDurationSeconds") or 0)

    def _held_by_another(self) -> bool:
        return self._holder() not in ("", self.identity) and _now() < self._expires_at()

    def _lost(self, why: str) -> LeadershipLost:
        return LeadershipLost(f"lost the lease {self._election.name}: {why}")


def _now() -> float:
    return asyncio.get_running_loop().time()
