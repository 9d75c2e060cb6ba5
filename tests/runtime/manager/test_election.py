import asyncio
import copy
import re
import socket
from datetime import timedelta
from itertools import pairwise

import pytest
from prometheus_client import CollectorRegistry

from discovery_controller.runtime import (
    ConfigurationError,
    Conflict,
    ConnectionFailed,
    Election,
    LeadershipLost,
    NotFound,
)
from discovery_controller.runtime.manager.election import Elector
from discovery_controller.runtime.metrics import Metrics
from tests.runtime.virtual_time import now, on_virtual_time


class Leases:
    """One record with compare-and-swap, which can be slow or unreachable."""

    def __init__(self, **spec):
        self.lease = {"metadata": {"resourceVersion": 1}, "spec": spec} if spec else None
        self.reads, self.writes = [], []
        self.down = False
        self.answer_delay = 0

    @property
    def spec(self):
        return self.lease["spec"]

    def edit(self, **spec):
        self.spec.update(spec)
        self.lease["metadata"]["resourceVersion"] += 1

    async def get(self):
        self.reads.append(now())
        self._check(must_exist=True)
        return copy.deepcopy(self.lease)

    async def create(self, lease):
        self._check(must_exist=False)
        if self.lease is not None:
            raise Conflict(409, "exists")
        return await self._store(lease, 1)

    async def replace(self, lease):
        self._check(must_exist=True)
        if lease["metadata"] != self.lease["metadata"]:
            raise Conflict(409, "changed")
        return await self._store(lease, lease["metadata"]["resourceVersion"] + 1)

    def _check(self, must_exist):
        if self.down:
            raise ConnectionFailed("down")
        if must_exist and self.lease is None:
            raise NotFound(404, "absent")

    async def _store(self, lease, version):
        self.writes.append(now())
        self.lease = {"metadata": {"resourceVersion": version}, "spec": dict(lease["spec"])}
        answer = copy.deepcopy(self.lease)
        await asyncio.sleep(self.answer_delay)
        return answer


def elector(leases, registry=None, **options):
    return Elector(Election("lock", **options), leases, Metrics(registry or CollectorRegistry()))


async def leading(leases, registry=None, **options):
    leader = elector(leases, registry, **options)
    await leader.acquire()
    return leader, asyncio.create_task(leader.hold())


async def cancelled(task):
    task.cancel()
    await asyncio.wait([task])


@pytest.mark.parametrize(
    "timing", [{"duration": 10}, {"renew_deadline": 2.4}, {"retry_period": 0}, {"retry_period": 9}]
)
def test_timing_that_could_give_two_leaders_is_refused(timing):
    with pytest.raises(ConfigurationError, match="duration > renew_deadline"):
        Election("lock", **{name: timedelta(seconds=value) for name, value in timing.items()})


@on_virtual_time
async def test_the_leader_renews_every_2_s_and_a_candidate_polls_every_2_to_4_4():
    leases = Leases()
    leader, holding = await leading(leases)
    leases.reads.clear()
    waiting = asyncio.create_task(elector(leases).acquire())
    await asyncio.sleep(600)
    assert not waiting.done() and not holding.done()
    assert re.fullmatch(rf"{re.escape(socket.gethostname())}_[0-9a-f-]{{36}}", leader.identity)
    assert leases.spec["holderIdentity"] == leader.identity
    assert (leases.spec["leaseDurationSeconds"], leases.spec["leaseTransitions"]) == (15, 0)
    assert {round(b - a, 6) for a, b in pairwise(leases.writes)} == {2}
    polls = [b - a for a, b in pairwise(leases.reads)]
    assert 2 <= min(polls) < 2.5 and 4 < max(polls) <= 4.4


@pytest.mark.parametrize(
    "renew_time", ["1999-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"]
)
@on_virtual_time
async def test_a_lease_expires_after_its_own_duration_whatever_its_clock_says(renew_time):
    leases = Leases(
        holderIdentity="other", leaseDurationSeconds=40, renewTime=renew_time, leaseTransitions=3
    )
    await elector(leases).acquire()
    assert now() == pytest.approx(40)
    assert leases.spec["leaseTransitions"] == 4


@on_virtual_time
async def test_a_released_lease_is_taken_at_once():
    leases = Leases()
    leader, holding = await leading(leases)
    await cancelled(holding)
    await leader.release()
    assert (leases.spec["holderIdentity"], leases.spec["leaseDurationSeconds"]) == ("", 1)
    await elector(leases).acquire()
    assert now() == 0


@pytest.mark.parametrize("taken_over", [True, False])
@on_virtual_time
async def test_a_lease_is_not_released_if_another_holds_it_or_release_is_off(taken_over):
    leases = Leases()
    leader, holding = await leading(leases, release=taken_over)
    await cancelled(holding)
    if taken_over:
        leases.edit(holderIdentity="other")
    await leader.release()
    assert leases.spec["holderIdentity"] == ("other" if taken_over else leader.identity)


@on_virtual_time
async def test_leadership_survives_a_short_outage_and_ends_10_s_into_a_long_one():
    leases, registry = Leases(), CollectorRegistry()
    leader, holding = await leading(leases, registry)
    leases.down = True
    await asyncio.sleep(7)
    leases.down = False
    await asyncio.sleep(2)
    leases.down = True
    assert registry.get_sample_value("leader_election_master_status", {"name": "lock"}) == 1
    with pytest.raises(LeadershipLost):
        await holding
    assert now() == leases.writes[-1] + 10 == 18
    assert registry.get_sample_value("leader_election_master_status", {"name": "lock"}) == 0
    with pytest.raises(LeadershipLost):
        leader.fence()


@on_virtual_time
async def test_the_deadline_counts_from_when_the_renewal_was_sent():
    leases = Leases()
    leases.answer_delay = 4
    leader = elector(leases)
    await leader.acquire()
    await asyncio.sleep(5.9)
    leader.fence()
    await asyncio.sleep(0.2)
    with pytest.raises(LeadershipLost):
        leader.fence()


@on_virtual_time
async def test_a_frozen_leader_may_not_write_or_renew_before_any_timer_fires():
    leases = Leases()
    leader, holding = await leading(leases)
    await asyncio.sleep(1)
    asyncio.get_running_loop().freeze_for(20)
    with pytest.raises(LeadershipLost):
        leader.fence()
    with pytest.raises(LeadershipLost):
        await holding
    assert leases.writes == [0]


@on_virtual_time
async def test_a_takeover_ends_leadership_at_the_next_renewal():
    leases = Leases()
    _, holding = await leading(leases)
    leases.edit(holderIdentity="other")
    with pytest.raises(LeadershipLost, match="other holds it"):
        await holding
    assert now() == 2


@on_virtual_time
async def test_an_edit_to_the_lease_costs_one_slow_renewal():
    leases, registry = Leases(), CollectorRegistry()
    _, holding = await leading(leases, registry)
    leases.edit()
    await asyncio.sleep(30)
    assert not holding.done()
    assert registry.get_sample_value("leader_election_slowpath_total", {"name": "lock"}) == 1


@on_virtual_time
async def test_deleting_the_lease_does_not_give_two_leaders():
    leases = Leases()
    leader, holding = await leading(leases)
    waiting = asyncio.create_task(elector(leases).acquire())
    for _ in range(50):
        await asyncio.sleep(6.1)
        leases.lease = None
    await asyncio.sleep(2)
    assert not waiting.done() and not holding.done()
    assert leases.spec["holderIdentity"] == leader.identity
