"""Decide which changes of a watched object are worth a reconcile."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic

from discovery_controller.runtime.cache.informer import Delta
from discovery_controller.runtime.objects.resource import ObjectT


class Change(Generic[ObjectT]):
    """One watch event. `old` and `new` are parsed only if a predicate reads them."""

    def __init__(self, kind: type[ObjectT], delta: Delta) -> None:
        self._kind = kind
        self._delta = delta

    @cached_property
    def old(self) -> ObjectT | None:
        """None if the object was just added."""
        return None if self._delta.old is None else self._delta.old.read(self._kind)

    @cached_property
    def new(self) -> ObjectT | None:
        """None if the object was deleted."""
        return None if self._delta.new is None else self._delta.new.read(self._kind)

    @property
    def is_update(self) -> bool:
        """False for an add, a delete and the periodic resync."""
        old, new = self._delta.old, self._delta.new
        return old is not None and new is not None and old is not new


Predicate = Callable[[Change[ObjectT]], bool]


def generation_changed(change: Change[Any]) -> bool:
    """Drops updates that touch only metadata or status. The start of a deletion passes."""
    old, new = change._delta.old, change._delta.new
    if old is None or new is None or old is new:
        return True
    return old.generation != new.generation or old.terminating != new.terminating


def changed(value_of: Callable[[ObjectT], object]) -> Predicate[ObjectT]:
    """Drops updates that leave `value_of(object)` equal."""

    def predicate(change: Change[ObjectT]) -> bool:
        if not change.is_update or change.old is None or change.new is None:
            return True
        return value_of(change.old) != value_of(change.new)

    return predicate


def any_of(*predicates: Predicate[ObjectT]) -> Predicate[ObjectT]:
    """Passes what any of them passes. A list given to `when=` must pass all."""
    return lambda change: any(predicate(change) for predicate in predicates)
