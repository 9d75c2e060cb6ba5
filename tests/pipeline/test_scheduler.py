import asyncio
import threading
from collections import Counter

import pytest

from discovery_controller.pipeline import default_pipeline
from discovery_controller.pipeline.scheduler import Scheduler
from tests.pipeline.catalogs import MemoryCatalog, fan, request_for, until

# Each evaluation stays under its own limit, so only the query's budget ends it.
BURNER = {
    "componentSelector": {
        "expression": "lists.range(300).all(a, lists.range(300).all(b, a + b >= 0))"
    }
}


def query_threads():
    return sum(thread.name == "query" for thread in threading.enumerate())


async def cancel(tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    await until(lambda: query_threads() == 0)


def endless(progress, tenant):
    def function(work):
        while True:
            work.step(25_000)
            progress[tenant] += 1

    return function


@pytest.mark.parametrize("tenant", ["busy", "another"])
async def test_a_small_query_finishes_while_others_burn_their_budget(tenant):
    pipeline, large = default_pipeline(), MemoryCatalog(fan(300))
    graph = await pipeline.resolve(request_for(large))
    burner = request_for(large, BURNER, tenant="busy")
    burners = [asyncio.create_task(pipeline.run_on(graph, burner)) for _ in range(8)]
    await until(lambda: query_threads() >= 2)

    small = {"extract": {"byComponents": {"name": "component.name"}}}
    outcome = await pipeline.run(request_for(MemoryCatalog(fan(5)), small, tenant=tenant))

    assert len(outcome.items) == 6
    assert not any(task.done() for task in burners)
    await cancel(burners)


async def test_a_middling_job_passes_any_number_of_endless_ones_of_its_tenant():
    workers, progress = Scheduler(), Counter()
    tasks = [asyncio.create_task(workers.run("a", endless(progress, "a"))) for _ in range(10)]

    def middling(work):
        for _ in range(100):
            work.step(10_000)
        return "done"

    async with asyncio.timeout(60):
        assert await workers.run("a", middling) == "done"
    await cancel(tasks)


async def test_tenants_share_the_cpu_equally_however_many_jobs_each_has():
    workers, progress = Scheduler(), Counter()
    tenants = ["many"] * 5 + ["one"]
    tasks = [asyncio.create_task(workers.run(each, endless(progress, each))) for each in tenants]
    await until(lambda: progress["one"] > 100)
    progress.clear()

    await until(lambda: progress.total() > 2000)

    assert 0.4 < progress["one"] / progress.total() < 0.6
    await cancel(tasks)


async def test_a_tenant_holds_few_threads_and_every_job_still_gets_its_answer():
    workers, running = Scheduler(), []

    def job(number):
        def function(work):
            for _ in range(10):
                work.step(30_000)
                running.append(workers.running)
            return number

        return function

    answers = await asyncio.gather(*(workers.run("a", job(number)) for number in range(40)))

    assert answers == list(range(40))
    assert max(running) <= 4
    assert (workers.running, workers.waiting) == (0, 0)


async def test_a_stage_runs_off_the_loop():
    workers, released = Scheduler(), threading.Event()
    blocked = asyncio.create_task(workers.run("a", lambda work: released.wait(60)))
    await until(lambda: query_threads() == 1)

    released.set()

    assert await blocked


async def test_cancelling_stops_a_stage_that_catches_every_exception():
    workers, progress = Scheduler(), Counter()

    def stubborn(work):
        while True:
            try:
                endless(progress, "a")(work)
            except Exception:
                continue

    task = asyncio.create_task(workers.run("a", stubborn))
    await until(lambda: progress["a"] > 10)

    await cancel([task])

    assert workers.running == 0


async def test_jobs_in_a_row_share_threads_which_end_when_idle():
    workers, used = Scheduler(), set()
    for _ in range(20):
        used.add(await workers.run("a", lambda work: threading.current_thread()))
        await until(lambda: query_threads() == 0)
    assert len(used) < 10
    await until(lambda: not any(thread.is_alive() for thread in used))
    assert await workers.run("a", lambda work: "again") == "again"
