"""Stops a run whose object was edited or deleted meanwhile, or whose repository has moved.

An object is never reconciled twice at once. Without this, the edit that mends a wrong address or
a costly expression would wait for the old one to time out.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from discovery_controller.runtime import Change, Context, Key, Object, Result, generation_changed
from discovery_controller.runtime.objects.resource import ObjectT
from reconcilers.reporting import SUPERSEDED


class _Run(NamedTuple):
    obj: Object
    parent: Key | None
    lease: asyncio.Timeout

    def stop(self) -> None:
        if not self.lease.expired():
            self.lease.reschedule(0)


class SlowRuns:
    """The runs of one controller that are in their slow part."""

    def __init__(self) -> None:
        self._running: dict[Key, _Run] = {}

    async def run(
        self,
        obj: Object,
        ctx: Context[Any],
        work: Callable[[], Awaitable[Result]],
        *,
        parent: Key | None = None,
    ) -> Result:
        """Awaits `work` without holding a worker's slot. `parent` says where it reads from."""
        async with ctx.waiting():
            try:
                async with asyncio.timeout(None) as stop:
                    self._running[obj.key] = _Run(obj, parent, stop)
                    return await work()
            except TimeoutError:
                if not stop.expired():
                    raise
                return SUPERSEDED
            finally:
                del self._running[obj.key]

    def on_edit(self, change: Change[Any]) -> bool:
        """The controller's predicate: `generation_changed`, which also stops the outdated run."""
        if not generation_changed(change):
            return False
        if self._running and change.old is not None and change.old.key in self._running:
            run = self._running[change.old.key]
            if _is_outdated(run.obj, change.new):
                run.stop()
        return True

    def on_move(self, address: Callable[[ObjectT], object]) -> Callable[[Change[ObjectT]], bool]:
        """A predicate on parents: a new address, which also stops the runs that read the old."""

        def moved(change: Change[ObjectT]) -> bool:
            old, new = change.old, change.new
            if old is None or new is None or address(old) == address(new):
                return False
            for run in self._running.values():
                if run.parent == new.key:
                    run.stop()
            return True

        return moved


def _is_outdated(running: Object, newest: Object | None) -> bool:
    return newest is None or newest.metadata.generation > running.metadata.generation
