"""Hands the changes of a batch to the handler: one at a time, in order, and each once.

The API server sends a batch again when it is refused, so what was handled is remembered.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

import structlog
from prometheus_client import Counter
from pydantic import ValidationError

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.audit.changes import AuditedChange, changes_in, operation_of
from discovery_controller.runtime.audit.event import Event, ObjectRef
from discovery_controller.runtime.client.typed import Client
from discovery_controller.runtime.objects.resource import Key, ResourceType

CRD = ResourceType(
    "apiextensions.k8s.io",
    "v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
)
OUTCOMES = ("delivered", "ignored", "repeated", "malformed", "failed")

Handler = Callable[[AuditedChange], Awaitable[None]]

_log = structlog.get_logger()

_T = TypeVar("_T")
_REMEMBERED = 20_000
_BUILT_IN_SCALABLE_GROUPS = ("", "apps")


class Delivery:
    def __init__(self, handler: Handler, outcomes: Counter) -> None:
        self._handler = handler
        self._outcomes = outcomes
        self._one_at_a_time = asyncio.Lock()
        self._handled: OrderedDict[Hashable, None] = OrderedDict()
        self._versions: OrderedDict[Hashable, str] = OrderedDict()

    async def deliver(self, items: Sequence[object], client: Client) -> bool:
        """False if the batch should come again. One failure holds back no other change."""
        crds: dict[str, Json | None] = {}
        complete = True
        async with self._one_at_a_time:
            for item in items:
                try:
                    event = Event.model_validate(item)
                except ValidationError as error:
                    fault = error.errors()[0]
                    _log.warning("audit event skipped", field=fault["loc"], error=fault["msg"])
                    self._outcomes.labels("malformed").inc()
                    continue
                try:
                    await self._deliver(event, client, crds)
                except Exception:
                    _log.exception("an audit event was not handled", audit_id=event.audit_id)
                    self._outcomes.labels("failed").inc()
                    complete = False
                await asyncio.sleep(0)
        return complete

    async def _deliver(self, event: Event, client: Client, crds: dict[str, Json | None]) -> None:
        path = None
        if event.object_ref.subresource == "scale" and operation_of(event) is not None:
            path = await _replicas_path(event.object_ref, client, crds)
        outcome = "ignored"
        for change in changes_in(event, path):
            # A client may choose its audit ID, so that alone could hide a later write.
            identity = (change.audit_id, change.time, change.resource, change.key)
            if identity in self._handled:
                outcome = "repeated" if outcome == "ignored" else outcome
                continue
            version = change.resource_version
            same = bool(version) and self._versions.get(change.uid) == version
            await self._handler(replace(change, unchanged=same and change.operation == "update"))
            _remember(self._handled, identity, None)
            if change.uid:
                _remember(self._versions, change.uid, version)
            outcome = "delivered"
        self._outcomes.labels(outcome).inc()


async def _replicas_path(
    target: ObjectRef, client: Client, crds: dict[str, Json | None]
) -> str | None:
    """The event does not carry it. A CRD is read once a batch, as it may change at any time."""
    if target.api_group in _BUILT_IN_SCALABLE_GROUPS:
        return ".spec.replicas"
    name = f"{target.resource}.{target.api_group}"
    if name not in crds:
        crds[name] = await client.raw(CRD).find(Key("", name))
    for version in crd["spec"]["versions"] if (crd := crds[name]) else ():
        scale = (version.get("subresources") or {}).get("scale")
        if version["name"] == target.api_version and scale:
            return str(scale["specReplicasPath"])
    return None


def _remember(memory: OrderedDict[Hashable, _T], key: Hashable, value: _T) -> None:
    memory[key] = value
    memory.move_to_end(key)
    if len(memory) > _REMEMBERED:
        memory.popitem(last=False)
