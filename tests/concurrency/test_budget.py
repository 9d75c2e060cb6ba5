"""The memory budget: bounded, fair, and free of deadlocks."""

import asyncio
import mmap
import random
import sys

import pytest

from discovery_controller.concurrency.budget import MemoryBudget, charge, charged, hold
from discovery_controller.concurrency.lru import LruCache
from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.concurrency.threads import ThreadRunner
from discovery_controller.formats.sizes import MIB
from discovery_controller.memory import budget_for, cgroup_limit, resident_size_reader
from discovery_controller.runtime import ReconcileError
from tests.pipeline.catalogs import until


async def job(budget, tenant, work):
    with budget.account(tenant) as account:
        return await account.run(work)


def taking(size, done=None, order=None):
    async def work():
        hold(object(), size * MIB)
        if order is not None:
            order.append(size)
        if done is not None:
            await done.wait()

    return work


@pytest.mark.parametrize("seed", range(20))
async def test_any_mix_of_jobs_finishes_within_the_capacity(seed):
    chance, budget = random.Random(seed), MemoryBudget(100 * MIB, MemoryError)
    shared, threads, peak = [object() for _ in range(40)], ThreadRunner("test", 2), 0

    def growing(plan):
        async def step(each):
            nonlocal peak
            kind, number = each
            if kind == 0:
                hold(shared[number], MIB)
            elif kind == 1:
                hold(object(), 2 * MIB)
            else:
                await threads.run("", charge, MIB)
            peak = max(peak, budget.used)
            await asyncio.sleep(0)

        return lambda: map_concurrently(step, plan, limit=3)

    plans = [
        [(chance.randrange(3), chance.randrange(40)) for _ in range(chance.randrange(45))]
        for _ in range(30)
    ]
    tasks = [asyncio.create_task(job(budget, str(chance.randrange(5)), growing(p))) for p in plans]
    await asyncio.sleep(0.002)
    for task in tasks[:5]:
        task.cancel()
    async with asyncio.timeout(30):
        await asyncio.gather(*tasks[5:])
    await asyncio.wait(tasks)
    assert budget.restarts > 0
    assert 50 * MIB < peak <= 132 * MIB
    assert (budget.used, budget.waiting) == (0, 0)


async def test_namespaces_take_turns_no_large_job_overtakes_and_a_small_one_never_waits():
    budget, done, order = MemoryBudget(100 * MIB, MemoryError), asyncio.Event(), []
    tasks = [asyncio.create_task(job(budget, "first", taking(70, done)))]
    for number, (tenant, size) in enumerate([("a", 61), ("a", 62), ("b", 63), ("c", 10)], 1):
        tasks.append(asyncio.create_task(job(budget, tenant, taking(size, order=order))))
        await until(lambda waiting=number: budget.waiting == waiting)
        await asyncio.sleep(0.01)
    await job(budget, "small", taking(1, order=order))
    done.set()
    await asyncio.gather(*tasks)
    assert order == [1, 61, 63, 10, 62]


async def test_what_is_shared_counts_once_and_a_block_gives_its_charge_back():
    budget, graph, done = MemoryBudget(100 * MIB, MemoryError), object(), asyncio.Event()

    async def work():
        hold(graph, 80 * MIB)
        with charged(10 * MIB):
            assert budget.used == 90 * MIB
        await done.wait()

    tasks = [asyncio.create_task(job(budget, str(number), work)) for number in range(5)]
    await asyncio.sleep(0.01)
    assert (budget.used, budget.waiting) == (80 * MIB, 0)
    done.set()
    await asyncio.gather(*tasks)


async def test_caches_and_kept_progress_give_way():
    budget, cache = MemoryBudget(100 * MIB, MemoryError), LruCache()
    budget.add_cache(cache, 50 * MIB)
    for number in range(40):
        cache.put(number, None, MIB)
    with budget.account("a") as account:
        await account.run(taking(40))
        account.keep_for("walk")
    await asyncio.sleep(0)
    assert (budget.used, len(cache)) == (40 * MIB, 40)

    with budget.account("b") as account:
        await account.run(taking(90))
        await asyncio.sleep(0)
        assert (budget.used, len(cache)) == (90 * MIB, 9)
        assert account.lost_what_was_kept("walk")
    await asyncio.sleep(0)
    assert cache.limit == 50 * MIB


async def test_what_could_never_fit_is_refused_with_the_limit():
    with pytest.raises(ReconcileError, match=r"over 200 MiB.*--memory-limit of 256 MiB") as refusal:
        await job(budget_for(256 * MIB), "a", taking(200))
    assert refusal.value.reason == "MemoryLimitExceeded"


@pytest.mark.parametrize(
    ("name", "text", "limit"),
    [
        ("memory.max", "536870912\n", 512 * MIB),
        ("memory.max", "max\n", None),
        ("memory/memory.limit_in_bytes", "536870912\n", 512 * MIB),
        ("memory/memory.limit_in_bytes", "9223372036854771712\n", None),
    ],
)
def test_the_limit_of_a_cgroup(tmp_path, name, text, limit):
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text(text)
    assert cgroup_limit(tmp_path) == limit


async def test_without_headroom_in_the_process_large_jobs_run_one_at_a_time():
    budget, size, running, most = MemoryBudget(2**30, MemoryError, lambda: 0), 2**26, set(), 0

    async def large_job(name):
        async def work():
            nonlocal most
            charge(size)
            running.add(name)
            most = max(most, len(running))
            await asyncio.sleep(0.01)
            running.remove(name)

        await job(budget, name, work)

    await asyncio.gather(*map(large_job, "abc"))

    assert (most, budget.used) == (1, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_each_reading_of_the_resident_size_is_fresh():
    resident = resident_size_reader()
    with mmap.mmap(-1, 64 * MIB, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE):
        during = resident()
    assert 48 * MIB < during - resident() < 80 * MIB
