import asyncio
import random

from discovery_controller.concurrency.fair_semaphore import FairSemaphore


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


async def test_a_free_slot_goes_to_the_tenant_that_holds_fewest():
    slots, served, holders = FairSemaphore(3), [], []

    async def hold(tenant):
        async with slots.hold(tenant):
            served.append(tenant)
            await asyncio.Event().wait()

    for tenant in "aaaaaabbc":
        holders.append(asyncio.create_task(hold(tenant)))
    for leaving in holders[:3]:
        await settle()
        leaving.cancel()
    await settle()
    assert served == ["a", "a", "a", "b", "c", "a"]
    for holder in holders:
        holder.cancel()


async def test_no_slot_is_lost_or_doubled_whenever_holders_are_cancelled():
    chance = random.Random(7)
    slots, inside, tasks = FairSemaphore(4, per_tenant=2), [], []

    async def work(tenant):
        async with slots.hold(tenant):
            inside.append(tenant)
            try:
                assert len(inside) <= 4
                assert inside.count(tenant) <= 2
                for _ in range(chance.randrange(8)):
                    await asyncio.sleep(0)
            finally:
                inside.remove(tenant)

    for _ in range(2000):
        tasks.append(asyncio.create_task(work(chance.choice("abc"))))
        if chance.random() < 0.4:
            chance.choice(tasks[-10:]).cancel()
        if chance.random() < 0.1:
            slots.resize(chance.randint(1, 4))
        await asyncio.sleep(0)
    results = await asyncio.gather(*tasks, return_exceptions=True)
    assert {type(result) for result in results} == {type(None), asyncio.CancelledError}
    assert (slots.in_use, slots.waiting) == (0, 0)
