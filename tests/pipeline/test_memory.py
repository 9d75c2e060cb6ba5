"""Results stay in memory only while they are needed, and only a few large ones at once."""

import asyncio
from dataclasses import replace
from weakref import WeakSet

import pytest

from discovery_controller.concurrency.budget import MemoryBudget, charge
from discovery_controller.formats.sizes import MIB
from discovery_controller.pipeline import ExtractError, Payload, default_pipeline
from discovery_controller.pipeline.scheduler import Scheduler
from tests.garbage import Large, no_collections
from tests.pipeline.catalogs import MemoryCatalog, chain, request_for, until

# With results of this size, so many fit into the budget, and into one namespace's share.
RESULT_BYTES, PLACES, PLACES_PER_TENANT = 4 * MIB, 32, 4


@pytest.fixture(autouse=True)
def without_the_collector():
    with no_collections():
        yield


class Stages:
    """Makes one record, large unless the query is named `small`, and notes what is written."""

    limit = None

    def __init__(self):
        self.alive, self.made, self.written = WeakSet(), 0, []
        self.budget = MemoryBudget(PLACES * RESULT_BYTES + MIB, MemoryError)
        self.catalog, self.accounts = MemoryCatalog(chain(1)), {}
        self.pipeline = replace(default_pipeline(), extractor=self, writer=self)
        self.kept = {}

    def check(self, query, work):
        pass

    def extract(self, selection, query, work):
        record = Large()
        self.alive.add(record)
        self.made += 1
        return Payload("extracted", [record])

    async def write(self, request, outcome):
        charge(1000 if request.name == "small" else RESULT_BYTES)
        self.written.append(request.name)
        self.kept[request.name] = outcome

    def start(self, name, tenant="team"):
        request = replace(request_for(self.catalog), tenant=tenant, name=name)
        account = self.accounts[name] = self.budget.account(tenant)

        async def run():
            await self.pipeline.run(request)

        return asyncio.create_task(account.run(run))

    def store(self, name):
        del self.kept[name]
        self.accounts[name].close()

    async def until_at_rest(self, *, made, written):
        await until(lambda: (self.made, len(self.written)) == (made, written))
        await until(lambda: len(self.alive) == len(self.kept))


async def test_large_results_wait_without_memory_and_each_is_written_once():
    stages = Stages()
    names = [f"query-{number}" for number in range(20)]
    runs = [stages.start(name) for name in names]

    for stored in range(len(names)):
        again = min(stored, len(names) - PLACES_PER_TENANT)
        await stages.until_at_rest(made=len(names) + again, written=PLACES_PER_TENANT + again)
        assert len(stages.alive) <= PLACES_PER_TENANT
        stages.store(stages.written[stored])

    await asyncio.gather(*runs)
    assert sorted(stages.written) == sorted(names)


async def test_small_results_and_other_tenants_do_not_wait():
    stages = Stages()
    await asyncio.gather(*(stages.start(str(number)) for number in range(PLACES_PER_TENANT)))

    async with asyncio.timeout(60):
        await stages.start("small")
        await stages.start("large", "neighbour")

    assert stages.made == len(stages.written) == PLACES_PER_TENANT + 2


async def test_the_bound_also_holds_over_many_tenants():
    stages = Stages()
    runs = [stages.start(str(number), str(number)) for number in range(PLACES + 1)]
    await stages.until_at_rest(made=PLACES + 1, written=PLACES)

    stages.store(stages.written[0])

    await asyncio.gather(*runs)
    assert stages.made == PLACES + 2


async def test_a_run_that_is_stopped_while_it_waits_frees_no_place_and_keeps_none():
    stages = Stages()
    await asyncio.gather(*(stages.start(str(number)) for number in range(PLACES_PER_TENANT)))
    stopped = stages.start("stopped")
    await stages.until_at_rest(made=PLACES_PER_TENANT + 1, written=PLACES_PER_TENANT)
    stopped.cancel()
    await asyncio.wait([stopped])
    stages.accounts["stopped"].close()

    following = stages.start("following")
    await stages.until_at_rest(made=PLACES_PER_TENANT + 2, written=PLACES_PER_TENANT)
    stages.store("0")

    await following
    assert stages.written[-1] == "following"


async def test_a_failure_holds_none_of_the_values_that_led_to_it():
    class Failing(Stages):
        def extract(self, *arguments):
            payload = super().extract(*arguments)
            try:
                return 1 / (len(payload.items) - 1)
            except ZeroDivisionError as error:
                raise ExtractError("no") from error

    stages = Failing()
    with pytest.raises(ExtractError) as caught:
        await stages.pipeline.run(request_for(stages.catalog))

    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert stages.made == 1
    await until(lambda: not stages.alive)


async def test_a_job_that_fails_is_freed_with_its_error():
    alive = WeakSet()

    def fail(work):
        alive.add(value := Large())
        raise ValueError(len(value))

    async def run():
        try:
            await Scheduler().run("team", fail)
        except ValueError as error:
            return error.args, len(alive)

    assert await run() == ((0,), 1)
    await until(lambda: not alive)
