import asyncio

import pytest

from discovery_controller.concurrency.singleflight import SingleFlight


async def leave(flights, work):
    waiter = asyncio.create_task(flights.share("key", work))
    await asyncio.sleep(0)
    await asyncio.sleep(0)
    waiter.cancel()
    await asyncio.wait([waiter])


async def test_a_retry_joins_the_task_that_the_failed_attempt_left():
    flights, finish, starts = SingleFlight(grace_seconds=600), asyncio.Event(), []

    async def work():
        starts.append(1)
        await finish.wait()
        return len(starts)

    await leave(flights, work)
    asyncio.get_running_loop().call_soon(finish.set)
    assert await flights.share("key", work) == 1


async def test_a_task_that_nobody_comes_back_for_is_cancelled():
    flights, ended = SingleFlight(grace_seconds=0), asyncio.Event()

    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    await leave(flights, hang)
    await ended.wait()
    assert "key" not in flights


async def test_a_failure_reaches_every_waiter_and_is_then_forgotten():
    flights, failures = SingleFlight(), iter("ab")

    async def fail():
        raise LookupError(next(failures))

    shared = [flights.share("key", fail) for _ in range(3)]
    assert list(map(str, await asyncio.gather(*shared, return_exceptions=True))) == ["a"] * 3
    with pytest.raises(LookupError, match="b"):
        await flights.share("key", fail)
