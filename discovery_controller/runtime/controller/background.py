"""The timers and daemons of one controller: tasks for each object, beside its reconciles."""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from prometheus_client import Counter

from discovery_controller.concurrency.backoff import exponential_backoff
from discovery_controller.runtime.cache.store import Entry
from discovery_controller.runtime.controller.builder import Background, Controller
from discovery_controller.runtime.controller.context import Context
from discovery_controller.runtime.errors import ControllerError, InvalidObject, TerminalError
from discovery_controller.runtime.objects.resource import Key, Object

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 60.0

Prepare = Callable[[Key], tuple[Object, Context[Any]] | None]


class _Running(NamedTuple):
    uid: str
    generation: int
    timers: list[asyncio.Task[None]]
    daemons: list[asyncio.Task[None]]


class BackgroundTasks:
    """`prepare` gives the cached object and a context, or None if the object has gone."""

    def __init__(self, controller: Controller, prepare: Prepare, panics: Counter) -> None:
        self._controller = controller
        self._prepare = prepare
        self._panics = panics
        self._running: dict[Key, _Running] = {}
        self._tasks: dict[Key, set[asyncio.Task[None]]] = {}

    def follow(self, entry: Entry) -> None:
        """Start what an object lacks. A new generation restarts its daemons, not its timers."""
        key, known = entry.key, self._running.get(entry.key)
        if known is not None and known.uid != entry.uid:
            self.cancel(key)
            known = None
        if known is not None and known.generation == entry.generation:
            return
        outdated = known.daemons if known else []
        for task in outdated:
            task.cancel()
        work = self._controller._background
        timers = (
            known.timers if known else [self._start(key, f, pause) for f, pause in work if pause]
        )
        daemons = [self._start(key, function, None) for function, pause in work if not pause]
        self._running[key] = _Running(entry.uid, entry.generation, timers, daemons)

    def cancel(self, key: Key) -> None:
        if known := self._running.pop(key, None):
            for task in (*known.timers, *known.daemons):
                task.cancel()

    async def stop(self, *keys: Key) -> None:
        """Cancel the tasks of these objects, or of all, and wait until they have ended."""
        keys = keys or tuple(self._tasks)
        for key in keys:
            self.cancel(key)
        if tasks := [task for key in keys for task in self._tasks.get(key, ())]:
            await asyncio.wait(tasks)

    def _start(
        self, key: Key, function: Background[Any, Any], pause: timedelta | None
    ) -> asyncio.Task[None]:
        def forget(task: asyncio.Task[None]) -> None:
            self._tasks[key].discard(task)
            if not self._tasks[key]:
                del self._tasks[key]

        ending = [task for task in self._tasks.get(key, ()) if task.cancelling()]
        task = asyncio.create_task(self._run(key, function, pause, ending))
        self._tasks.setdefault(key, set()).add(task)
        task.add_done_callback(forget)
        return task

    async def _run(
        self,
        key: Key,
        function: Background[Any, Any],
        pause: timedelta | None,
        ending: list[asyncio.Task[None]],
    ) -> None:
        if ending:
            await asyncio.wait(ending)
        failures, loop = 0, asyncio.get_running_loop()
        while True:
            if pause is not None:
                await asyncio.sleep(pause.total_seconds())
            started = loop.time()
            if await self._call(key, function) and pause is None:
                return
            if pause is None:
                failures = 0 if loop.time() - started > _LONGEST_PAUSE else failures
                await asyncio.sleep(
                    exponential_backoff(failures, base=_FIRST_PAUSE, cap=_LONGEST_PAUSE)
                )
                failures += 1

    async def _call(self, key: Key, function: Background[Any, Any]) -> bool:
        """Whether there is nothing to try again."""
        try:
            prepared = self._prepare(key)
        except InvalidObject:
            return False  # The object's reconcile reports it.
        if prepared is None:
            return True
        obj, ctx = prepared
        name = getattr(function, "__name__", "a background task")
        try:
            await function(obj, ctx)
            if ctx._writer is not None:
                await ctx.flush_status()
        except ControllerError as error:
            ctx.log.error(f"{name} failed", error=str(error))
            ctx.events.warning(
                getattr(error, "reason", "") or "BackgroundFailed", f"{name}: {error}"
            )
            return isinstance(error, TerminalError)
        except Exception:
            self._panics.inc()
            ctx.log.exception("unexpected exception", task=name)
            return False
        finally:
            ctx._close()
        return True
