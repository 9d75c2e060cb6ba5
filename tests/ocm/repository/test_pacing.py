"""Fair slots, and how a host's concurrency follows its 429s."""

import asyncio
import random

from discovery_controller.concurrency.fair_semaphore import FairSlots
from discovery_controller.ocm.storage.oci.rate_limit import HostPace


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


async def test_a_free_slot_goes_to_the_tenant_that_holds_fewest():
    slots, served, holders = FairSlots(3), [], []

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
    slots, inside, tasks = FairSlots(4, per_tenant=2), [], []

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


def test_concurrency_halves_once_for_a_burst_and_recovers_slowly():
    now = [100.0]
    pace = HostPace(16, lambda: now[0])
    for _ in range(16):
        pace.rate_limited(sent_at=99)
    assert pace.slots.limit == 8

    limits = []
    for _ in range(5):
        now[0] += 1
        pace.rate_limited(sent_at=now[0])
        limits.append(pace.slots.limit)
    assert limits == [4, 2, 1, 1, 1]

    limits = []
    for _ in range(40):
        now[0] += 1
        pace.served()
        limits.append(pace.slots.limit)
    assert limits[:5] == [1, 2, 2, 3, 3]
    assert limits[-1] == 16
    assert not pace.throttled


def test_a_pause_is_for_one_account_and_is_never_shortened():
    now = [0.0]
    pace = HostPace(16, lambda: now[0])
    pace.pause("alice", 60)
    now[0] = 10
    pace.pause("alice", 1)
    assert (pace.pause_left("alice"), pace.pause_left("bob")) == (50, 0)
    now[0] = 61
    assert pace.pause_left("alice") == 0
