import asyncio
import contextvars
import threading

import pytest

from discovery_controller.concurrency.threads import ThreadRunner


async def test_a_cancelled_call_keeps_its_slot_until_its_thread_ends():
    runner, finish, started = ThreadRunner("test", 3, per_tenant=1), threading.Event(), []
    loop, running = asyncio.get_running_loop(), asyncio.Event()

    def block(number):
        started.append(number)
        loop.call_soon_threadsafe(running.set)
        finish.wait()

    try:
        for number in range(30):
            call = asyncio.create_task(runner.run("busy", block, number))
            await running.wait()
            await asyncio.sleep(0)
            call.cancel()
            await asyncio.wait([call])
        assert await runner.run("other", len, "abc") == 3
    finally:
        finish.set()
    assert await runner.run("busy", list, started) == [0]


async def test_a_failure_reaches_the_caller_and_frees_the_slot():
    runner = ThreadRunner("test", 1)
    with pytest.raises(ValueError, match="invalid literal"):
        await runner.run("a", int, "x")
    assert await runner.run("a", int, "1") == 1


async def test_a_call_runs_on_the_runners_own_daemon_thread_in_the_callers_context():
    variable = contextvars.ContextVar("variable")
    variable.set("mine")

    def look():
        thread = threading.current_thread()
        return thread.name, thread.daemon, variable.get()

    assert await ThreadRunner("test", 1).run("a", look) == ("test", True, "mine")
