"""One reconcile, with no server."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from discovery_controller.runtime import Controller, Key, Object, ReconcileError, Result


class Write(NamedTuple):
    """A write that the reconcile sent."""

    verb: str
    """One of apply, create, replace, patch and delete."""
    kind: str
    key: "Key"
    body: Any
    """The object or the patch, as it was sent."""
    subresource: str


class Event(NamedTuple):
    type: str
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Reconciled:
    """What `reconcile_once` saw."""

    result: "Result | ReconcileError"
    """What the reconciler returned or raised."""
    status: Any
    """The status as it was stored, in its model. None if the kind has none."""
    writes: list[Write]
    """In order, less those to the object's own status."""
    events: list[Event]


async def reconcile_once(
    controller: "Controller", obj: "Object", *, objects: Iterable["Object"] = ()
) -> Reconciled:
    """Reconcile `obj` once, in a cluster that is only `obj` and `objects` in memory.

    The finalizer, the report and the hooks run as they do in a manager. An object that names no
    namespace is in `default`. Nothing validates or defaults a write: for that, use `ControlPlane`.
    """
    from discovery_controller.runtime.cache.informer import Informers
    from discovery_controller.runtime.client.endpoint import Caller
    from discovery_controller.runtime.client.typed import client_for
    from discovery_controller.runtime.controller.handlers import informer_for
    from discovery_controller.runtime.controller.workers import Workers
    from discovery_controller.runtime.metrics import Metrics
    from discovery_controller.runtime.objects.resource import Key
    from discovery_controller.testing.memory_api import MemoryApi

    events: list[Event] = []

    class Recorder:
        def record(self, subject: object, type: str, reason: str, note: str) -> None:
            events.append(Event(type, reason, note))

    if any(watch.cluster for watch in controller._watches):
        raise NotImplementedError("a watch of another cluster needs the control plane")
    api, metrics = MemoryApi([obj, *objects]), Metrics()
    informers = Informers((), None, metrics)
    workers = Workers(controller, partial(informer_for, informers), metrics)
    for informer in informers:
        documents = api.all_of(informer.scope.resource_type)
        selected = (d for d in documents if informer.selects(d["metadata"].get("labels") or {}))
        await informer.replace(map(informer.prepare, selected), "")
    served, caller = obj.resource_type, Caller(api, "test")
    key = Key(obj.key.namespace or "default" * served.namespaced, obj.key.name)
    result = await workers.reconcile(key, caller, Recorder())
    stored = await client_for(caller).find(type(obj), key)
    own_status = (served.kind, key, "status")
    writes = [
        w for w in map(Write._make, api.writes) if (w.kind, w.key, w.subresource) != own_status
    ]
    return Reconciled(result, getattr(stored, "status", None), writes, events)
