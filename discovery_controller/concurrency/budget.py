"""One memory budget, which a process's jobs and caches share.

A job says what it is about to take, through `charge` and `hold`. If that does not fit, the job is
stopped, gives back what it has, and waits for a reservation that covers what it turned out to need.
Then it starts again. So nobody waits while holding memory, which rules out a deadlock, and a job
that was stopped gets further each time. The work of a job must be safe to repeat.

Namespaces take turns in the queue. While a job waits for room, no new job may grow large.
"""

import asyncio
import sys
import threading
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

from discovery_controller.concurrency.lru import LruCache
from discovery_controller.concurrency.tasks import first_error

T = TypeVar("T")

_MIB = 2**20
# Jobs up to this size may exceed the capacity by the reserve, so that large ones never block them.
_SMALL_JOB = 4 * _MIB
_RESERVE_FOR_SMALL_JOBS = 32 * _MIB
# A result is far quicker to compute than to store. Without a share for each namespace, a new root
# would put the results of all its Discoveries in memory at once.
_NAMESPACE_SHARE = 16 * _MIB
_OUTSIDE_THE_SHARE = _MIB // 4
_MOST_KEPT = 256
# A cache keeps this part of its size whatever the jobs need, so that small jobs stay quick.
_LEAST_CACHE_PART = 16

# What a job holds: by the id of each object, something that keeps it alive.
_Holds = dict[int, object]

_current: ContextVar["Account | None"] = ContextVar("memory_account", default=None)


class Cache(Protocol):
    @property
    def used(self) -> int: ...

    def resize(self, limit: int) -> None: ...


class _NoRoom(BaseException):
    """Stops a job. It is not an Exception, so that no handler on the way swallows it."""

    def __init__(self, needed: int, wanted: int) -> None:
        self.needed, self.wanted = needed, wanted


@dataclass(slots=True)
class _Waiter:
    account: "Account"
    size: int
    granted: asyncio.Future[None]


def charge(size: int) -> None:
    """Count bytes that the running job has to itself. Outside a job this does nothing."""
    if (account := _current.get()) is not None:
        account.charge(size)


@contextmanager
def charged(size: int) -> Iterator[None]:
    """As `charge`, for the length of the block."""
    with temporarily():
        charge(size)
        yield


@contextmanager
def temporarily() -> Iterator[None]:
    """Give back what is charged in the block, when it ends."""
    account = _current.get()
    before = account.charged if account else 0
    try:
        yield
    finally:
        if account is not None:
            account.charge(min(0, before - account.charged))


def hold(shared: object, size: int, *, through: object = None) -> None:
    """Count an object once, however many jobs use it. `through` is kept alive in its place."""
    if (account := _current.get()) is not None:
        account.hold(shared, size, through)


def let_go(shared: object) -> None:
    if (account := _current.get()) is not None:
        account.let_go(shared)


class MemoryBudget:
    """`refusal` makes the error for a job that needs that many bytes, and could never fit.

    `headroom` gives the bytes by which the process may still grow. Allocators keep some freed
    memory, which no account shows. When that leaves no room, large jobs run one at a time.
    """

    def __init__(
        self,
        capacity: int,
        refusal: Callable[[int], Exception],
        headroom: Callable[[], int] = lambda: sys.maxsize,
    ) -> None:
        self._headroom = headroom
        self.capacity = capacity
        self.used = 0
        """By jobs, and by what is kept for their next attempt. Caches get what is left."""
        self.restarts = 0
        self._refusal = refusal
        # Jobs charge from worker threads too.
        self._lock = threading.RLock()
        self._shared: dict[int, list[int]] = {}  # id: [holders, size]
        self._kept: OrderedDict[Hashable, _Holds] = OrderedDict()
        self._lost: LruCache[None] = LruCache(max_entries=_MOST_KEPT)
        self._sharing: dict[str, set[Account]] = {}
        self._queues: dict[str, deque[_Waiter]] = {}
        self._starved = False
        self._caches: list[tuple[Cache, int]] = []
        self._loop: asyncio.AbstractEventLoop | None = None
        self._settling = False

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues.values()))

    @property
    def cached(self) -> int:
        return sum(cache.used for cache, _ in self._caches)

    def add_cache(self, cache: Cache, most: int) -> None:
        """Let a cache have up to `most` bytes of what no job is using."""
        self._caches.append((cache, most))
        self._settle()

    def account(self, tenant: str) -> "Account":
        """For one job. Close it once the job's data is gone."""
        self._loop = asyncio.get_running_loop()
        return Account(self, tenant)

    def _make_room(self, size: int, total: int) -> bool:
        """Whether `size` more fits for a job of `total`. What is only kept gives way."""
        small = total <= _SMALL_JOB
        ceiling = self.capacity + (_RESERVE_FOR_SMALL_JOBS if small else 0)
        if not small and size > self._headroom():
            ceiling = min(ceiling, total + _RESERVE_FOR_SMALL_JOBS)
        while self.used + size > ceiling and self._kept:
            self._evict()
        return self.used + size <= ceiling

    def _evict(self) -> None:
        key, holds = self._kept.popitem(last=False)
        self._release(holds)
        if not isinstance(key, Account):
            self._lost.put(key, None)

    def _exceeds_share(self, account: "Account", own: int) -> bool:
        others = sum(each.own for each in self._sharing.get(account.tenant, ()) if each != account)
        return own > _OUTSIDE_THE_SHARE and others > 0 and own + others > _NAMESPACE_SHARE

    def _keep(self, key: Hashable, holds: _Holds) -> None:
        self._release(self._kept.pop(key, {}))
        if holds:
            self._kept[key] = holds

    def _release(self, holds: _Holds) -> None:
        for key in holds:
            entry = self._shared[key]
            entry[0] -= 1
            if not entry[0]:
                self.used -= self._shared.pop(key)[1]

    def _changed(self) -> None:
        if not self._settling and self._loop is not None:
            self._settling = True
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._settle)

    def _settle(self) -> None:
        """Admit who can be admitted, and fit the caches into the rest. Runs on the event loop."""
        with self._lock:
            while self._admit_one():
                pass
            self._settling = False
            free = max(0, min(self.capacity - self.used, self.cached + self._headroom()))
        wanted = sum(most for _, most in self._caches)
        for cache, most in self._caches:
            share = most if free >= wanted else most * free // wanted
            cache.resize(max(share, most // _LEAST_CACHE_PART))

    def _admit_one(self) -> bool:
        self._starved = False
        for tenant, queue in self._queues.items():
            account, size = queue[0].account, queue[0].size
            held = self._kept.get(account, {})
            own = max(0, size - (account.held if held else 0))
            if self._exceeds_share(account, own) or (self._starved and size > _SMALL_JOB):
                continue
            self._kept.pop(account, None)
            if not self._make_room(own, size):
                # The jobs in its way will end, as none of them waits for memory.
                self._keep(account, held)
                self._starved = True
                continue
            account.admit(held, own)
            if not (granted := queue.popleft().granted).done():
                granted.set_result(None)
            if self._queues.pop(tenant):
                self._queues[tenant] = queue
            return True
        return False


class Account:
    """What one job has taken from the budget."""

    def __init__(self, budget: MemoryBudget, tenant: str) -> None:
        self.tenant = tenant
        self.own = 0
        """What it has to itself, with the part of its reservation that it has not used yet."""
        self.held = 0
        self.is_waiting = False
        self._budget = budget
        self._holds: _Holds = {}
        self._unused = 0
        self._was_admitted = self._closed = False

    @property
    def charged(self) -> int:
        return self.own - self._unused

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run `work` on this account, and again whenever it was stopped for lack of room."""
        budget, token = self._budget, _current.set(self)
        try:
            while True:
                try:
                    return await work()
                except (_NoRoom, BaseExceptionGroup) as error:
                    if not isinstance(stop := first_error(error), _NoRoom):
                        raise
                    needed, wanted = stop.needed, stop.wanted
                    del stop
                if needed > budget.capacity:
                    raise budget._refusal(needed)
                await self._wait_for(min(wanted, budget.capacity))
        finally:
            _current.reset(token)
            with budget._lock:
                self._set_own(self.own - self._unused)
                self._unused = 0

    def charge(self, size: int) -> None:
        with self._budget._lock:
            if self._closed or self.is_waiting:
                return
            if size < 0:
                self._set_own(max(self._unused, self.own + size))
                return
            budget, more = self._budget, max(0, size - self._unused)
            own, total = self.own + more, self.own + more + self.held
            # Whoever has waited for the namespace's share gets it first.
            is_next = self._was_admitted or self.tenant not in budget._queues
            has_turn = is_next or own <= _OUTSIDE_THE_SHARE or self.own > _OUTSIDE_THE_SHARE
            if more and not (
                has_turn and not budget._exceeds_share(self, own) and self._fits(more)
            ):
                raise _NoRoom(total, 2 * total if self._was_admitted else total)
            self._unused -= size - more
            self._set_own(own)

    def hold(self, shared: object, size: int, through: object = None) -> None:
        budget, key = self._budget, id(shared)
        with budget._lock:
            if self._closed or self.is_waiting or key in self._holds:
                return
            reserved = min(size, self._unused)
            if (entry := budget._shared.get(key)) is not None:
                entry[0] += 1
            elif size == reserved or self._fits(size - reserved):
                budget._shared[key] = [1, size]
                budget.used += size
                budget._changed()
            else:
                # How much more is to come is unknown, and doubling bounds the restarts.
                total = self.own + self.held + size - reserved
                raise _NoRoom(total, 2 * total)
            if reserved:
                self._unused -= reserved
                self._set_own(self.own - reserved)
            self._holds[key] = shared if through is None else through
            self.held += budget._shared[key][1]

    def let_go(self, shared: object) -> None:
        with self._budget._lock:
            if self._holds.pop(key := id(shared), None) is not None:
                size = self._budget._shared[key][1]
                self.held -= size
                self._budget._release({key: None})
                if self._was_admitted:  # It goes back into the reservation.
                    self._unused += size
                    self._set_own(self.own + size)

    def keep_for(self, key: Hashable) -> bool:
        """Leave what it holds for a later attempt, and say if that is more than was there."""
        budget = self._budget
        with budget._lock:
            # Another job may have got further with the same work.
            if (gain := len(self._holds) - len(budget._kept.get(key, ()))) < 0:
                return False
            budget._keep(key, self._holds)
            self._holds, self.held = {}, 0
            while len(budget._kept) > _MOST_KEPT + budget.waiting:
                budget._evict()
            return gain > 0

    def drop_kept(self, key: Hashable) -> None:
        with self._budget._lock:
            self._budget._keep(key, {})
            self._budget._lost.discard(key)

    def lost_what_was_kept(self, key: Hashable) -> bool:
        """Whether what was last kept for `key` had to give way."""
        with self._budget._lock:
            lost = key in self._budget._lost
            self._budget._lost.discard(key)
            return lost

    def close(self) -> None:
        with self._budget._lock:
            self._closed = True
            self._budget._release(self._holds)
            self._holds, self.held, self._unused = {}, 0, 0
            self._set_own(0)

    def admit(self, holds: _Holds, reservation: int) -> None:
        self._holds, self.held = holds, self.held if holds else 0
        self._unused, self._was_admitted, self.is_waiting = reservation, True, False
        self._set_own(reservation)

    def _fits(self, more: int) -> bool:
        budget, before = self._budget, self.own + self.held
        total = before + more
        grows_large = before <= _SMALL_JOB < total and not self._was_admitted
        if total > budget.capacity or (grows_large and budget._starved):
            return False
        return budget._make_room(more, total)

    def _set_own(self, own: int) -> None:
        budget = self._budget
        budget.used += own - self.own
        self.own = own
        if own > _OUTSIDE_THE_SHARE:
            budget._sharing.setdefault(self.tenant, set()).add(self)
        elif sharing := budget._sharing.get(self.tenant):
            sharing.discard(self)
            if not sharing:
                del budget._sharing[self.tenant]
        budget._changed()

    async def _wait_for(self, size: int) -> None:
        budget = self._budget
        waiter = _Waiter(self, size, asyncio.get_running_loop().create_future())
        with budget._lock:
            budget.restarts += 1
            budget._keep(self, self._holds)
            self._holds, self._unused, self.is_waiting = {}, 0, True
            self._set_own(0)
            queue = budget._queues.setdefault(self.tenant, deque())
            queue.append(waiter)
        try:
            await waiter.granted
        finally:
            with budget._lock:
                if self.is_waiting:
                    queue.remove(waiter)
                    if not queue:
                        del budget._queues[self.tenant]
                    budget._keep(self, {})
                    budget._changed()
