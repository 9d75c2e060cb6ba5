"""Polls the objects that a pass waits for, and wakes the controller when one changes.

They may be of any type and are read with a tenant's rights, so no informer has them. The next step
needs all of them, so polling one is enough: waiting costs a request or two a second, whatever the
size of the set.
"""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from itertools import count

import structlog

from discovery_controller.lifecycle.progress import Probe, Progress
from discovery_controller.runtime import ControllerError, Key, Trigger

_log = structlog.get_logger()

_FIRST_PAUSE = 0.1
_EAGER_PAUSE = 0.5
_EAGER_POLLS = 120
_PATIENT_PAUSE = 1.0
_BLOCKED_PAUSE = 2.0
# Every so many polls, another obstacle is polled too, to notice a failure and update the status.
_POLLS_PER_TURN = 4


class Lookout:
    """Give `trigger` to `Builder.triggered_by`, and `run` to `Manager.add_service`."""

    trigger: Trigger

    def __init__(self) -> None:
        self.trigger = Trigger()
        self._group: asyncio.TaskGroup | None = None
        self._tasks: dict[Key, asyncio.Task[None]] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._group:
            try:
                await asyncio.Event().wait()
            finally:
                self._group = None

    def watch(self, key: Key, progress: Progress) -> None:
        """Queue `key` once, when the pass that ended with `progress` could get further."""
        self.forget(key)
        if progress._probes and self._group is not None:
            polling = self._poll(key, progress._probes, blocked=progress.state == "blocked")
            self._tasks[key] = self._group.create_task(polling)

    def wake_after(self, key: Key, delay: timedelta) -> None:
        """Queue `key` after `delay`, even if its backoff has grown longer."""

        async def wake() -> None:
            await asyncio.sleep(delay.total_seconds())
            self._fire(key)

        self.forget(key)
        if self._group is not None:
            self._tasks[key] = self._group.create_task(wake())

    def forget(self, key: Key) -> None:
        if task := self._tasks.pop(key, None):
            task.cancel()

    def _fire(self, key: Key) -> None:
        del self._tasks[key]
        self.trigger.fire(key)

    async def _poll(self, key: Key, probes: Sequence[Probe], *, blocked: bool) -> None:
        first, *others = probes
        pause = _FIRST_PAUSE
        for poll in count(1):
            await asyncio.sleep(pause)
            turn, rest = divmod(poll, _POLLS_PER_TURN)
            due = [first, others[(turn - 1) % len(others)]] if others and not rest else [first]
            for probe in due:
                if await _has_changed(key, probe):
                    self._fire(key)
                    return
            longest = _EAGER_PAUSE if poll < _EAGER_POLLS else _PATIENT_PAUSE
            pause = min(2 * pause, _BLOCKED_PAUSE if blocked else longest)


async def _has_changed(key: Key, probe: Probe) -> bool:
    try:
        return await probe()
    except ControllerError:
        return False
    except Exception:
        # One tenant's odd object must not end the service, and with it the manager.
        _log.exception("probe failed", namespace=key.namespace, name=key.name)
        return False
