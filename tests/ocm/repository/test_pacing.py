"""How a host's concurrency follows its 429s."""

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
