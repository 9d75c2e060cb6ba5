"""Fetches the whole graph below a root.

A walk holds a slot only of the registries that it is reading from just now, and slots are
counted for each tenant and registry. Walks that wait for a hung registry therefore keep out
only other walks that need that registry.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Protocol
from weakref import WeakValueDictionary

from discovery_controller.concurrency import limits
from discovery_controller.concurrency.budget import hold, let_go
from discovery_controller.concurrency.tasks import task_group
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.descriptor.packed import resident
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.repository import Fetched, RepositoryError
from discovery_controller.ocm.repository_spec import OciSpec, RepositorySpec

MAX_VERSIONS = 20_000
MAX_BYTES = 512 * MIB

_FETCHES_PER_WALK = 64
# A cached graph needs no I/O, so a walk would never yield by itself. In one turn of the event
# loop only a few walks advance, by so many versions each.
_VERSIONS_PER_TURN = 128
# Starting a fetch takes as long as finding this many versions in the cache.
_VERSIONS_PER_FETCH = 16
# A walk this small costs no more than its reconcile, so it does not queue behind large ones.
_SMALL_WALK = 32
_REFERENCES_PER_TURN = 4096
_SHOWN_AT_EACH_END = 5


class WalkError(OcmError):
    """A version cannot be fetched, or the graph has a cycle or is past a limit."""

    def __init__(self, message: str, *, retry_after: timedelta | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Catalog(Protocol):
    """Where descriptors come from: a base repository with its resolvers and credentials."""

    @property
    def fingerprint(self) -> str:
        """Changes with the repository and the resolver rules, never with credentials."""

    def repositories_for(
        self, id: ComponentId, /, *, from_base: bool = False
    ) -> Sequence[RepositorySpec]:
        """The repositories that `fetch` would try."""

    def cached(
        self, id: ComponentId, /, *, not_before: float, from_base: bool = False
    ) -> Fetched | None:
        """What `fetch` would give, if that takes no request."""

    async def fetch(
        self,
        id: ComponentId,
        /,
        *,
        not_before: float,
        from_base: bool = False,
        admit: Callable[[int], None] | None = None,
    ) -> Fetched:
        """One component version. With `from_base` it is a root, which the base may have too.

        Before a download, `admit` is told its size in bytes, and may raise to prevent it.
        """


@dataclass(frozen=True, slots=True)
class WalkRequest:
    """The part of the pipeline's `Request` that a walk needs. The fields mean the same."""

    catalog: Catalog
    root: ComponentId
    not_before: float
    tenant: str = ""
    on_progress: Callable[[int, int], None] | None = None


class Walker:
    """Follows references concurrently. The first failure cancels the rest.

    It also ends the walks of the same graph that wait for a slot, which would only repeat it.
    """

    def __init__(self, *, max_versions: int = MAX_VERSIONS, max_bytes: int = MAX_BYTES) -> None:
        self.max_versions, self.max_bytes = max_versions, max_bytes
        self.walks = limits.WALKS.semaphore()
        self.turns = limits.WALK_TURNS.semaphore()
        self._running: dict[Hashable, set[_Walk]] = {}
        self._in_use: WeakValueDictionary[tuple[ComponentId, str], Graph] = WeakValueDictionary()

    async def walk(self, request: WalkRequest) -> Graph:
        walk = _Walk(request, self)
        # Other catalogs say nothing of their credentials, so each stands alone.
        access = getattr(request.catalog, "identity", id(request.catalog))
        same = request.tenant, request.root, access
        alike = self._running.setdefault(same, set())
        alike.add(walk)
        try:
            await walk.run()
        except BaseException as error:
            # The walk's tasks and their errors form cycles, which must not keep the descriptors.
            walk.nodes.clear()
            if isinstance(error, WalkError):
                for other in alike:
                    other.fail_if_waiting(error)
            raise
        finally:
            alike.remove(walk)
            if not alike:
                del self._running[same]
        key = (request.root, request.catalog.fingerprint)
        known = self._in_use.get(key)
        # Share the graph only if it holds the very descriptors that this walk was allowed to read.
        if known is not None and known.nodes == walk.nodes:
            return known
        graph = Graph(request.root, walk.nodes)
        await _refuse_cycles(graph)
        self._in_use[key] = graph
        return graph


@dataclass(slots=True)
class _Lane:
    """What one walk still needs from one registry."""

    waiting: deque[ComponentId] = field(default_factory=deque)
    fetching: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class _Walk:
    def __init__(self, request: WalkRequest, walker: Walker) -> None:
        self.nodes: dict[ComponentId, Fetched] = {}
        self._request = request
        self._walker = walker
        self._found_in: dict[ComponentId, ComponentId | None] = {}
        self._bytes = 0
        self._lanes: dict[tuple[str, ...], _Lane] = {}
        self._waiting_lanes = 0
        self._failing = False

    async def run(self) -> None:
        async with task_group() as self._tasks:
            self._want(self._request.root, None)

    def fail_if_waiting(self, error: WalkError) -> None:
        async def fail() -> None:
            raise WalkError(str(error), retry_after=error.retry_after) from error.__cause__

        if self._waiting_lanes and not self._failing:
            self._failing = True
            with suppress(RuntimeError):  # It is being cancelled.
                self._tasks.create_task(failing := fail())
                return
            failing.close()

    def _want(self, id: ComponentId, parent: ComponentId | None) -> None:
        self._found_in[id] = parent
        if len(self._found_in) > self._walker.max_versions:
            raise self._too_large(f"{self._walker.max_versions:,} component versions")
        try:
            repositories = self._request.catalog.repositories_for(id, from_base=parent is None)
        except OcmError as error:
            raise self._failure(id, error) from error
        hosts = tuple(_host_of(spec) for spec in repositories)
        lane = self._lanes.get(hosts)
        if lane is None:
            lane = self._lanes[hosts] = _Lane()
            self._tasks.create_task(self._drain(hosts, lane))
        lane.waiting.append(id)
        lane.changed.set()

    async def _drain(self, hosts: tuple[str, ...], lane: _Lane) -> None:
        tenant = self._request.tenant
        self._waiting_lanes += 1
        async with self._walker.walks.hold(" ".join((tenant, *hosts))):
            self._waiting_lanes -= 1
            while lane.waiting or lane.fetching:
                if not lane.waiting or lane.fetching >= _FETCHES_PER_WALK:
                    lane.changed.clear()
                    await lane.changed.wait()
                elif len(self._found_in) <= _SMALL_WALK:
                    self._advance(lane, 1)
                else:
                    async with self._walker.turns.hold(tenant):
                        self._advance(lane, _VERSIONS_PER_TURN)
                        await asyncio.sleep(0)
            del self._lanes[hosts]

    def _advance(self, lane: _Lane, versions: int) -> None:
        request = self._request
        while versions > 0 and lane.waiting and lane.fetching < _FETCHES_PER_WALK:
            id = lane.waiting.popleft()
            fetched = request.catalog.cached(
                id, not_before=request.not_before, from_base=id == request.root
            )
            if fetched is None:
                versions -= _VERSIONS_PER_FETCH
                lane.fetching += 1
                self._tasks.create_task(self._fetch(id, lane))
            else:
                versions -= 1
                self._add(id, fetched)

    async def _fetch(self, id: ComponentId, lane: _Lane) -> None:
        request = self._request
        downloads: list[list[int]] = []

        def admit(size: int) -> None:
            self._charge(size)
            downloads.append([size])
            hold(downloads[-1], size)

        try:
            fetched = await request.catalog.fetch(
                id, not_before=request.not_before, from_base=id == request.root, admit=admit
            )
        except OcmError as error:
            raise self._failure(id, error) from error
        finally:
            for download in downloads:
                self._bytes -= download[0]
                let_go(download)
        self._add(id, fetched)
        lane.fetching -= 1
        lane.changed.set()

    def _add(self, id: ComponentId, fetched: Fetched) -> None:
        self.nodes[id] = fetched
        # Parsed, a descriptor takes several times its text.
        self._charge(size := max(fetched.descriptor.size, fetched.memory))
        hold(fetched.descriptor, resident(fetched.descriptor, size), through=fetched)
        for reference in fetched.descriptor.references:
            if reference.target not in self._found_in:
                self._want(reference.target, id)
        if self._request.on_progress is not None:
            self._request.on_progress(len(self.nodes), len(self._found_in))

    def _charge(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._walker.max_bytes:
            raise self._too_large(f"{format_size(self._walker.max_bytes)} of descriptors in memory")

    def _too_large(self, limit: str) -> WalkError:
        root = self._request.root
        return WalkError(
            f"the graph below {root} is over the limit of {limit}; start from a root further down"
        )

    def _failure(self, id: ComponentId, error: OcmError) -> WalkError:
        path = [id]
        while (parent := self._found_in[path[-1]]) is not None:
            path.append(parent)
        way = f" (path: {describe_path(path[::-1])})" if len(path) > 1 else ""
        wait = error.retry_after if isinstance(error, RepositoryError) else None
        return WalkError(f"cannot resolve {id}: {error}{way}", retry_after=wait)


async def _refuse_cycles(graph: Graph) -> None:
    finished: set[ComponentId] = set()
    # The components from the root to the current one, each with the references left to follow.
    trail = {graph.root: iter(graph.references(graph.root))}
    current = [graph.root]
    steps = 0
    while current:
        steps += 1
        if steps % _REFERENCES_PER_TURN == 0:
            await asyncio.sleep(0)
        reference = next(trail[current[-1]], None)
        if reference is None:
            del trail[current[-1]]
            finished.add(current.pop())
        elif reference.target in trail:
            raise WalkError(
                f"reference cycle: {reference.target} refers back to itself "
                f"(path: {describe_path([*current, reference.target])})"
            )
        elif reference.target not in finished:
            trail[reference.target] = iter(graph.references(reference.target))
            current.append(reference.target)


def describe_path(path: Sequence[ComponentId]) -> str:
    steps = [str(id) for id in path]
    hidden = len(steps) - 2 * _SHOWN_AT_EACH_END
    if hidden > 1:
        steps[_SHOWN_AT_EACH_END:-_SHOWN_AT_EACH_END] = [f"({hidden:,} more)"]
    return " > ".join(steps)


def _host_of(repository: RepositorySpec) -> str:
    return repository.authority if isinstance(repository, OciSpec) else ""
