"""`dependsOn`: an Installation comes after those that it names, and goes before them."""

from collections import deque
from contextlib import suppress

from discovery_controller.api import Installation
from discovery_controller.lifecycle import ManifestError
from discovery_controller.lifecycle.progress import NAMED
from discovery_controller.runtime import Cache, Index, InvalidObject, Key


def dependencies_of(installation: Installation) -> list[Key]:
    return [installation.key.sibling(ref.name) for ref in installation.spec.depends_on or ()]


DEPENDENTS = Index(Installation, dependencies_of)


def is_ready(installation: Installation) -> bool:
    status = installation.status
    current = status.observed_generation == installation.metadata.generation
    return current and status.state == "Ready" and not installation.terminating


def awaited_by(installation: Installation, cache: Cache) -> list[str]:
    """The dependencies that are absent or not Ready. Raises ManifestError for a cycle."""
    reached = _reached_from(installation, cache)
    if (key := installation.key) in reached:
        cycle = [key, reached[key]]
        while cycle[-1] != key:
            cycle.append(reached[cycle[-1]])
        raise ManifestError(f"dependsOn has a cycle: {' > '.join(k.name for k in cycle[::-1])}")
    found = ((key, _find(cache, key)) for key in dependencies_of(installation))
    return [f"Installation {key.name}" for key, each in found if not (each and is_ready(each))][
        :NAMED
    ]


def outlived_by(installation: Installation, cache: Cache) -> list[str]:
    """The dependents that must go first. One in a cycle with it never could."""
    dependents = set(cache.keys(DEPENDENTS, installation.key))
    first = sorted(dependents - _reached_from(installation, cache).keys())
    return [f"Installation {key.name}" for key in first[:NAMED]]


def _reached_from(installation: Installation, cache: Cache) -> dict[Key, Key]:
    """Each direct or indirect dependency, and one that names it."""
    reached: dict[Key, Key] = {}
    waiting = deque([installation])
    while waiting:
        current = waiting.popleft()
        for key in dependencies_of(current):
            if key not in reached:
                reached[key] = current.key
                waiting.extend(filter(None, [_find(cache, key)]))
    return reached


def _find(cache: Cache, key: Key) -> Installation | None:
    with suppress(InvalidObject):
        return cache.get(Installation, key)
    return None
