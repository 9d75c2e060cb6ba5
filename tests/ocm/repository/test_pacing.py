"""How a host's concurrency follows its speed and its 429s."""

import asyncio

import pytest

from discovery_controller.ocm.storage.oci.rate_limit import HostPace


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
        pace.served(now[0])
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


@pytest.mark.parametrize(("cap", "grown"), [(None, 64), (16, 16)])
async def test_without_a_cap_it_grows_while_the_host_keeps_up_and_falls_when_it_does_not(
    cap, grown
):
    now = [1000.0]
    pace = HostPace(cap, lambda: now[0])

    def after(answers, delay):
        for _ in range(answers):
            pace.served(now[0] - delay)
        return pace.slots.limit

    async def request():
        async with pace.slots.hold("team"):
            await asyncio.Future()

    assert after(200, 0.02) == 16, "nothing waits"
    requests = [asyncio.create_task(request()) for _ in range(100)]
    await asyncio.sleep(0)
    assert after(200, 0.02) == grown
    assert after(300, 0.2) == 16
    assert after(200, 0.02) == grown
    pace.rate_limited(now[0])
    assert after(200, 0.02) <= 16
    for each in requests:
        each.cancel()
