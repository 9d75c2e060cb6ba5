import asyncio
from contextlib import suppress

import pytest

from discovery_controller.concurrency.tasks import first_error, map_concurrently, task_group


def test_the_first_error_is_found_in_nested_groups():
    first = KeyError()
    assert first_error(ExceptionGroup("", [ExceptionGroup("", [first]), OSError()])) is first
    assert first_error(first) is first


async def test_a_task_group_raises_its_first_failure_with_its_cause():
    async def fail():
        raise KeyError from OSError("cause")

    with pytest.raises(KeyError) as caught:
        async with task_group() as tasks:
            tasks.create_task(asyncio.Event().wait())
            tasks.create_task(fail())
    assert str(caught.value.__cause__) == "cause"


async def test_a_map_keeps_the_order_and_the_limit():
    running, most = set(), []

    async def work(number):
        running.add(number)
        most.append(len(running))
        for _ in range(10 - number):
            await asyncio.sleep(0)
        running.remove(number)
        return -number

    assert await map_concurrently(work, range(10), limit=3) == [-number for number in range(10)]
    assert max(most) == 3


async def test_a_failure_lets_running_calls_end_and_starts_no_more():
    ended = []

    async def work(number):
        if number == 1:
            raise KeyError
        await asyncio.sleep(0)
        ended.append(number)

    with pytest.raises(KeyError):
        await map_concurrently(work, range(10), limit=3)
    assert ended == [0]


async def test_a_timeout_still_works_after_a_group_has_failed_inside_it():
    async def fail():
        raise KeyError

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.01):
            with pytest.raises(KeyError):
                async with task_group() as tasks:
                    tasks.create_task(fail())
            await asyncio.Future()


@pytest.mark.parametrize("fails_first", [True, False])
async def test_a_deadline_that_meets_a_failure_is_not_lost(fails_first):
    async def fail():
        try:
            await asyncio.sleep(0 if fails_first else 60)
        finally:
            raise ValueError

    async def slow_to_stop():
        try:
            await asyncio.sleep(60)
        finally:
            deadline.expired() or deadline.reschedule(0)
            await asyncio.sleep(0.01)

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(60 if fails_first else 0.01) as deadline:
            with suppress(ValueError):
                async with task_group() as tasks:
                    tasks.create_task(slow_to_stop())
                    tasks.create_task(fail())
            await asyncio.sleep(1)
