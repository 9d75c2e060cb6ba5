"""The variables of each kind of expression, and a bounded cache of compiled ones."""

import threading
from enum import Enum, auto
from functools import cache

from discovery_controller.cel import DYN, STRING, CelError, Environment, Program, map_of
from discovery_controller.concurrency.lru import LruCache
from discovery_controller.formats.sizes import MIB
from discovery_controller.pipeline.expressions.functions import FUNCTIONS
from discovery_controller.pipeline.scheduler import Work

# What the closures of a program take at most, for each character of its source.
_BYTES_PER_CHARACTER = 250


class Place(Enum):
    """Where in a query an expression stands."""

    SELECTOR = auto()
    RESOURCE_SELECTOR = auto()
    BY_COMPONENTS = auto()
    BY_RESOURCES = auto()
    EXPRESSION = auto()
    STATUS_FIELD = auto()


_SELECTOR = {"identity": map_of(STRING, STRING), "labels": DYN}
_BY_COMPONENTS = {"component": DYN, "referencePath": DYN, "parents": DYN}
_VARIABLES = {
    Place.SELECTOR: _SELECTOR,
    Place.RESOURCE_SELECTOR: {**_SELECTOR, "resource": DYN},
    Place.BY_COMPONENTS: _BY_COMPONENTS,
    Place.BY_RESOURCES: {**_BY_COMPONENTS, "resource": DYN},
    Place.EXPRESSION: {"components": DYN},
    Place.STATUS_FIELD: {"resource": DYN},
}


@cache
def environment(place: Place) -> Environment:
    return Environment(_VARIABLES[place], FUNCTIONS)


class Programs:
    """Compiles each expression once, from any thread. The least recently used are dropped."""

    def __init__(self, max_bytes: int = 32 * MIB) -> None:
        self._cache: LruCache[Program] = LruCache(max_bytes)
        self._lock = threading.Lock()

    def get(self, place: Place, source: str, work: Work) -> Program:
        with self._lock:
            program = self._cache.get((place, source))
        if program is None:
            program = environment(place).compile(source, budget=work.budget)
            with self._lock:
                self._cache.put((place, source), program, _BYTES_PER_CHARACTER * len(source))
        return program


def reads_resource(source: str) -> bool:
    """Whether a field needs `resource`. One that does not compile is assumed to."""
    try:
        return "resource" in environment(Place.BY_RESOURCES).compile(source).variables
    except CelError:
        return True
