"""One run of one controller process against the Widgets."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from discovery_controller.testing import ControlPlane
from discovery_controller.testing.process import Process
from hack.bench.harness import BenchError, Sample, counted
from hack.bench.peers import CACHED_BYTECODE
from hack.bench.runtime.widgets import COUNT, Widgets
from hack.bench.usage import cpu_seconds, peak_resident_mib

EDITS = 500

_LONGEST_RUN_SECONDS = 300
_IDLE_WINDOW_SECONDS = 0.3
_IDLE_SHARE = 0.01

Command = Sequence[str | Path]


class Trials:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._widgets = Widgets(plane)

    def converge_then_edit(self, command: Command) -> Sample:
        self._widgets.reset()
        return asyncio.run(self._converge_then_edit(command))

    def converge(self, command: Command) -> None:
        """Stops the process as soon as it has converged."""

        async def run() -> None:
            async with self._widgets.observer() as observer, self._running(command) as process:
                await observer.until_all_observed()
                process.stop()

        self._widgets.reset()
        asyncio.run(run())

    def restart(self, command: Command) -> Sample:
        """Starts on Widgets whose status is current, as a finished run leaves them."""
        return asyncio.run(self._restart(command))

    async def _converge_then_edit(self, command: Command) -> Sample:
        writes_before = self._widgets.writes()
        async with self._widgets.observer() as observer:
            started, server_before = time.perf_counter(), self._server_cpu()
            async with self._running(command) as process:
                await observer.until_all_observed()
                converged = time.perf_counter() - started
                figures = {
                    "converged": converged,
                    "server": self._server_cpu() - server_before,
                    "cpu": await _cpu_once_idle(process),
                    "memory": peak_resident_mib(process.pid),
                    "writes": self._writes_since(writes_before, least=COUNT) / COUNT,
                }
                delays = [1000 * await observer.edit(number) for number in range(EDITS)]
        percentiles = statistics.quantiles(delays, n=100, method="inclusive")
        return figures | {"p50": percentiles[49], "p99": percentiles[98]}

    async def _restart(self, command: Command) -> Sample:
        writes_before = self._widgets.writes()
        async with self._widgets.observer() as observer, self._running(command) as process:
            await _cpu_once_idle(process)
            # A process that never got to work would also write nothing.
            await observer.edit(0)
            await _cpu_once_idle(process)
        the_edit_and_its_status = 2
        writes = self._writes_since(writes_before, least=the_edit_and_its_status)
        return {"writes": writes - the_edit_and_its_status}

    def _writes_since(self, before: int, *, least: int) -> int:
        return counted("writes", self._widgets.writes() - before, least=least)

    def _server_cpu(self) -> float:
        assert self._plane._api_server is not None
        return cpu_seconds(self._plane._api_server.pid)

    @asynccontextmanager
    async def _running(self, command: Command) -> AsyncIterator[Process]:
        """Ends the block with a BenchError if the process exits or takes too long."""
        environment = {"KUBECONFIG": str(self._plane.kubeconfig), **CACHED_BYTECODE}
        log_file = self._plane.directory / "contender.log"

        async def expire_on_exit() -> None:
            while process.exit_code is None:  # noqa: ASYNC110 (Process has no awaitable)
                await asyncio.sleep(1)
            deadline.reschedule(0)

        with Process(command, log_file=log_file, env=environment) as process:
            try:
                async with asyncio.timeout(_LONGEST_RUN_SECONDS) as deadline:
                    watchdog = asyncio.create_task(expire_on_exit())
                    try:
                        yield process
                    finally:
                        watchdog.cancel()
            except TimeoutError:
                shown = " ".join(map(str, command))
                raise BenchError(f"{shown} did not finish:\n{process.log_tail()}") from None


async def _cpu_once_idle(process: Process) -> float:
    while True:
        before = cpu_seconds(process.pid)
        await asyncio.sleep(_IDLE_WINDOW_SECONDS)
        if process.exit_code is not None:
            raise BenchError(f"{process.name} exited:\n{process.log_tail()}")
        if (used := cpu_seconds(process.pid)) - before < _IDLE_SHARE * _IDLE_WINDOW_SECONDS:
            return used
