"""Stops a run whose object was edited or deleted meanwhile.

An object is never reconciled twice at once. Without this, the edit that mends a wrong address or
a costly expression would wait for the old one to time out.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from discovery_controller.runtime import Change, Context, Key, Object, Result, generation_changed
from reconcilers.reporting import SUPERSEDED


class SlowRuns:
    """The runs of one controller that are in their slow part."""

    def __init__(self) -> None:
        self._running: dict[Key, tuple[Object, asyncio.Timeout]] = {}

    async def run(
        self, obj: Object, ctx: Context[Any], work: Callable[[], Awaitable[Result]]
    ) -> Result:
        """Awaits `work` without holding a worker's slot."""
        async with ctx.waiting():
            try:
                async with asyncio.timeout(None) as stop:
                    self._running[obj.key] = obj, stop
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
            obj, stop = self._running[change.old.key]
            if _is_outdated(obj, change.new) and not stop.expired():
                stop.reschedule(0)
        return True


def _is_outdated(running: Object, newest: Object | None) -> bool:
    return newest is None or newest.metadata.generation > running.metadata.generation
