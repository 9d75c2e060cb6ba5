"""Finds what differs between two graphs.

Names repeat: a graph may hold several versions of a component, and a component several resources
of one name. The most similar ones are paired first, and what is left was added or removed.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeVar

import orjson

from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.resources import ResourceFacts, resources_of
from discovery_controller.ocm.semver import Version

T = TypeVar("T")
Versioned = TypeVar("Versioned", ComponentId, ResourceFacts)
Kind = Literal["added", "removed", "changed"]

# Resources are compared one by one, and every transfer adds a repository context.
_NOT_COMPARED = ("resources", "repositoryContexts")
_NO_CONTENT = ("version", "access", "creationTime")


@dataclass(frozen=True, slots=True)
class Difference(Generic[T]):
    old: T | None
    new: T | None
    fields: Sequence[str] = ()
    """The fields that differ, if there is both an old and a new."""
    same_content: bool = False
    """Whether only versions and addresses differ, and every digest of content is as before."""

    @property
    def kind(self) -> Kind:
        return "added" if self.old is None else "removed" if self.new is None else "changed"

    @property
    def latest(self) -> T:
        latest = self.old if self.new is None else self.new
        assert latest is not None
        return latest


@dataclass(frozen=True, slots=True)
class ComponentChange:
    component: Difference[ComponentId]
    resources: Sequence[Difference[ResourceFacts]]


def compare(old: Graph, new: Graph) -> list[ComponentChange]:
    pairs = _pair_off(
        _oldest_first(old.nodes),
        _oldest_first(new.nodes),
        lambda id: id,
        lambda id: (id.name, _series(id.version, 2)),
        lambda id: (id.name, _series(id.version, 1)),
        lambda id: id.name,
    )
    changes = []
    for before, after in pairs:
        resources = _compare_resources(
            resources_of(old, before) if before else [], resources_of(new, after) if after else []
        )
        fields = []
        if before is not None and after is not None:
            documents = (
                old.nodes[before].descriptor.component,
                new.nodes[after].descriptor.component,
            )
            fields = [name for name in _differing(*documents) if name not in _NOT_COMPARED]
            fields += ["resources"] * bool(resources)
            if not fields:
                continue
        same = bool(fields) and _same_apart_from_versions(*documents)
        same = same and all(each.same_content for each in resources)
        changes.append(ComponentChange(Difference(before, after, fields, same), resources))
    changes = _with_changes_below(changes, new)
    return sorted(changes, key=lambda change: change.component.latest)


def _same_apart_from_versions(old: dict[str, Any], new: dict[str, Any]) -> bool:
    def rest(component: dict[str, Any]) -> dict[str, Any]:
        kept = {k: v for k, v in component.items() if k not in (*_NOT_COMPARED, *_NO_CONTENT)}
        for name in ("componentReferences", "sources"):
            dropped = (*_NO_CONTENT, "digest")
            kept[name] = [
                {k: v for k, v in e.items() if k not in dropped} for e in kept[name] or ()
            ]
        return kept

    return not _differing(rest(old), rest(new))


def _with_changes_below(changes: list[ComponentChange], new: Graph) -> list[ComponentChange]:
    """A component's content includes that of the components that it refers to."""
    waiting = [c.component.new for c in changes if c.component.new and not c.component.same_content]
    changed = set(waiting)
    while waiting:
        parents = set(new.parents(waiting.pop())) - changed
        changed |= parents
        waiting += parents
    return [
        replace(each, component=replace(each.component, same_content=False))
        if each.component.new in changed
        else each
        for each in changes
    ]


def _compare_resources(
    old: list[ResourceFacts], new: list[ResourceFacts]
) -> list[Difference[ResourceFacts]]:
    pairs = _pair_off(
        _oldest_first(old),
        _oldest_first(new),
        lambda each: orjson.dumps(each.document, option=orjson.OPT_SORT_KEYS),
        lambda each: (each.title, each.type),
        lambda each: (*_unversioned_identity(each), each.type, _series(each.version, 2)),
        lambda each: (*_unversioned_identity(each), each.type),
        _unversioned_identity,
    )
    changes = []
    for before, after in pairs:
        fields = _differing(before.document, after.document) if before and after else []
        if fields or not (before and after):
            pinned = bool(before and after and before.digest and before.digest == after.digest)
            same = pinned and set(fields) <= {*_NO_CONTENT, "digest"}
            changes.append(Difference(before, after, fields, same))
    return sorted(changes, key=lambda change: change.latest.title)


def _unversioned_identity(resource: ResourceFacts) -> tuple[Hashable, ...]:
    """Older tools copy the version into `extraIdentity` to tell resources of one name apart."""
    extra = (item for item in resource.extra_identity.items() if item[0] != "version")
    return (resource.name, *sorted(extra))


def _pair_off(
    old: Sequence[T], new: Sequence[T], *likenesses: Callable[[T], Hashable]
) -> Iterator[tuple[T | None, T | None]]:
    """Pair what is equal under the first key, then of the rest under the second, and so on."""
    for key in likenesses:
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for index, item in enumerate(old):
            waiting[key(item)].append(index)
        paired, unpaired = set(), []
        for item in new:
            if candidates := waiting.get(key(item)):
                paired.add(candidates[0])
                yield old[candidates.popleft()], item
            else:
                unpaired.append(item)
        old, new = [item for index, item in enumerate(old) if index not in paired], unpaired
    yield from ((item, None) for item in old)
    yield from ((None, item) for item in new)


def _oldest_first(items: Iterable[Versioned]) -> list[Versioned]:
    def rank(item: Versioned) -> tuple[tuple[Version, ...], str]:
        version = Version.try_parse(item.version)
        return (() if version is None else (version,)), item.version

    return sorted(items, key=rank)


def _series(text: str, numbers: int) -> Hashable:
    version = Version.try_parse(text)
    return text if version is None else version.numbers[:numbers]


def _differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [name for name in {**old, **new} if _form(old.get(name)) != _form(new.get(name))]


def _form(value: Any) -> bytes:
    """Compares as JSON, since True == 1 in Python. Tools write an empty list as null or []."""
    return orjson.dumps(None if value == [] else value, option=orjson.OPT_SORT_KEYS)
