"""Connects an informer to a queue: filters each change and maps it to keys.

A predicate or mapper that raises is logged, and harms only its own event.
"""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import structlog

from discovery_controller.runtime.cache.informer import Delta, Informer, Informers
from discovery_controller.runtime.cache.reader import Cache
from discovery_controller.runtime.cache.store import Entry, Index
from discovery_controller.runtime.controller.builder import ALL, Watch
from discovery_controller.runtime.controller.predicates import Change
from discovery_controller.runtime.controller.queue import BACKGROUND, CHANGE
from discovery_controller.runtime.errors import InvalidObject
from discovery_controller.runtime.objects.resource import Key, ResourceType

_log = structlog.get_logger()

Mapper = Callable[[Entry], Iterable[Key]]


def informer_for(informers: Informers, watch: Watch) -> Informer:
    shard_selector = informers.shard_selector if watch.sharded else None
    selector = ",".join(filter(None, (watch.label_selector, shard_selector)))
    informers = watch.cluster._informers if watch.cluster else informers
    return informers.shared(watch.kind, watch.projection, selector, watch.field_selector)


def mapper_for(watch: Watch, primary: Informer, cache: Cache) -> Mapper | None:
    enqueue = watch.enqueue
    if enqueue is None:
        return None
    if isinstance(enqueue, Index):
        return lambda entry: primary.store.keys_under(enqueue, entry.key)
    if enqueue == ALL:
        return lambda entry: list(primary.store.entries)
    if isinstance(enqueue, str):
        return lambda entry: _controller_owner(entry, primary.scope.resource_type)
    try:
        inspect.signature(enqueue).bind(None)
    except TypeError:
        return lambda entry: enqueue(entry.read(watch.kind), cache)
    except ValueError:
        pass  # A function of C may have no signature.
    return lambda entry: enqueue(entry.read(watch.kind))


def _controller_owner(entry: Entry, owner: ResourceType) -> Iterable[Key]:
    for reference in entry.json()["metadata"].get("ownerReferences") or ():
        group = reference["apiVersion"].rpartition("/")[0]
        if reference.get("controller") and (group, reference["kind"]) == (owner.group, owner.kind):
            yield Key(entry.key.namespace if owner.namespaced else "", reference["name"])


def priority_of(delta: Delta) -> int:
    return BACKGROUND if delta.background else CHANGE


def handler_for(
    watch: Watch, keys_of: Mapper, enqueue: Callable[[Key, Delta], None]
) -> Callable[[Delta], None]:
    kind = watch.kind

    def passes(delta: Delta) -> bool:
        change = Change(kind, delta)
        try:
            return all(predicate(change) for predicate in watch.predicates)
        except InvalidObject:
            return True
        except Exception:
            # A needless reconcile is cheaper than a lost one.
            _log.exception("predicate failed", kind=kind.__name__)
            return True

    def handle(delta: Delta) -> None:
        if watch.predicates and not passes(delta):
            return
        for entry in (delta.new,) if delta.old is delta.new else (delta.old, delta.new):
            if entry is None:
                continue
            try:
                for key in keys_of(entry):
                    if not isinstance(key, Key):
                        raise TypeError(f"enqueue must give Key values, not {key!r}")
                    enqueue(key, delta)
            except InvalidObject as error:
                _log.warning("event not mapped", error=str(error))
            except Exception:
                _log.exception("mapper failed", kind=kind.__name__, key=str(entry.key))

    return handle


def observer_for(watch: Watch, hook: Callable[[Change[Any]], None]) -> Callable[[Delta], None]:
    def observe(delta: Delta) -> None:
        try:
            hook(Change(watch.kind, delta))
        except InvalidObject:
            pass  # The object's reconcile reports it.
        except Exception:
            _log.exception("an on_change hook failed", kind=watch.kind.__name__)

    return observe
