"""Kubernetes Events. Recording one never blocks or fails: what cannot be sent is dropped."""

import asyncio
import re
import socket
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

import structlog

from discovery_controller.concurrency.lru import LruCache
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.client.endpoint import Endpoint
from discovery_controller.runtime.controller.backoff import TokenBuckets
from discovery_controller.runtime.controller.conditions import truncated
from discovery_controller.runtime.errors import ControllerError, NotFound
from discovery_controller.runtime.metrics import Metrics
from discovery_controller.runtime.objects.resource import Key, ResourceType

_log = structlog.get_logger()

EVENT = ResourceType("events.k8s.io", "v1", "Event", "events")

_QUEUE_SIZE = 1000
_SERIES_SECONDS = 360.0
_REMEMBERED_SERIES = 4096
_BURST, _REFILL_SECONDS = 25, 300.0
_LONGEST_NOTE_BYTES = 1024
_LONGEST_WORD_BYTES = 128


class Subject(NamedTuple):
    resource_type: ResourceType
    key: Key
    uid: str


class _Occurrence(NamedTuple):
    subject: Subject
    type: str
    reason: str
    note: str


@dataclass(slots=True)
class _Series:
    key: Key
    count: int = 0
    last_seen: float = 0.0
    stored: bool = False


def micro_time() -> str:
    """Now, with exactly the six decimals that the server demands of a MicroTime."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Recording(Protocol):
    def record(self, subject: Subject, type: str, reason: str, note: str) -> None: ...


class Recorder:
    def __init__(self, endpoint: Endpoint, reporter: str, metrics: Metrics) -> None:
        self._endpoint = endpoint
        self._reporter = reporter
        self._instance = truncated(socket.gethostname(), _LONGEST_WORD_BYTES)
        self._dropped = metrics.dropped_events
        self._queue: asyncio.Queue[tuple[_Occurrence, _Series]] = asyncio.Queue(_QUEUE_SIZE)
        self._series: LruCache[_Series] = LruCache(max_entries=_REMEMBERED_SERIES)
        self._allowance = TokenBuckets(1 / _REFILL_SECONDS, _BURST)

    def record(self, subject: Subject, type: str, reason: str, note: str) -> None:
        now = asyncio.get_running_loop().time()
        occurrence = _Occurrence(
            subject,
            type,
            truncated(reason, _LONGEST_WORD_BYTES),
            truncated(note, _LONGEST_NOTE_BYTES),
        )
        series = self._series.get(occurrence)
        if series is None or now - series.last_seen > _SERIES_SECONDS:
            # An Event needs a DNS name, which some kinds, such as ClusterRole, do not.
            words = re.findall("[a-z0-9]+", subject.key.name[:230].lower())
            name = f"{'-'.join(words) or 'event'}.{time.time_ns():x}"
            series = _Series(Key(subject.key.namespace or "default", name))
        series.count += 1
        series.last_seen = now
        self._series.put(occurrence, series)
        # Each type has its own allowance, so that many warnings do not hide the recovery.
        if self._queue.full() or not self._allowance.try_take((subject.uid, type), now):
            self._dropped.inc()
        else:
            self._queue.put_nowait((occurrence, series))

    async def run(self) -> None:
        while True:
            occurrence, series = await self._queue.get()
            try:
                await self._send(occurrence, series)
            except ControllerError as error:
                self._dropped.inc()
                _log.warning("event not recorded", reason=occurrence.reason, error=str(error))
            finally:
                self._queue.task_done()

    async def flush(self) -> None:
        await self._queue.join()

    async def _send(self, occurrence: _Occurrence, series: _Series) -> None:
        repeats: Json = {}
        if series.count > 1:
            repeats["series"] = {"count": series.count, "lastObservedTime": micro_time()}
        if series.stored:
            try:
                await self._endpoint.patch(series.key, repeats)
            except NotFound:
                pass  # Events expire, so a long series starts a new one.
            else:
                return
        subject = occurrence.subject
        await self._endpoint.create(
            {
                "apiVersion": EVENT.api_version,
                "kind": EVENT.kind,
                "metadata": {"namespace": series.key.namespace, "name": series.key.name},
                "eventTime": micro_time(),
                "reportingController": self._reporter,
                "reportingInstance": self._instance,
                "action": "Reconcile",
                "type": occurrence.type,
                "reason": occurrence.reason,
                "note": occurrence.note,
                "regarding": {
                    "apiVersion": subject.resource_type.api_version,
                    "kind": subject.resource_type.kind,
                    "namespace": subject.key.namespace,
                    "name": subject.key.name,
                    "uid": subject.uid,
                },
                **repeats,
            }
        )
        series.stored = True


class Events:
    """Records Events about the object being reconciled."""

    def __init__(self, recorder: Recording, subject: Subject) -> None:
        self._recorder = recorder
        self._subject = subject

    def normal(self, reason: str, message: str) -> None:
        self._recorder.record(self._subject, "Normal", reason, message)

    def warning(self, reason: str, message: str) -> None:
        self._recorder.record(self._subject, "Warning", reason, message)
