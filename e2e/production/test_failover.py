"""Two real replicas with the shipped Lease timing, and three ways to lose the leader.

The scenarios mostly wait, so they run side by side, each with a namespace and a Lease of its own.
"""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from discovery_controller.testing import eventually
from e2e.harness import shop
from e2e.harness.cluster import SYSTEM_NAMESPACE


class Replicas:
    def __init__(self, audited):
        self.audited = audited
        self.plane = audited.plane
        self.namespace = self.plane.create_namespace()
        flags = (f"--namespace={self.namespace}", f"--leader-election-id={self.namespace}")
        self.processes = [audited.start_controller("--leader-elect", *flags) for _ in range(2)]

    def settle(self, shop_url):
        """Waits for a leader that has done some work, and a standby that is ready."""
        for process in self.processes:
            process.wait_ready()
        self.apply([shop.repository(shop_url), shop.component()])
        self.work("'before'")
        [self.leader] = [process for process in self.processes if process.is_leader()]
        [self.standby] = [process for process in self.processes if process is not self.leader]
        assert ("discoveries/status", "query") in self.audited.writes_of(self.leader)
        assert {write.resource for write in self.audited.writes_of(self.standby)} <= {"leases"}

    def apply(self, objects):
        return self.plane.apply(objects, namespace=self.namespace)

    def work(self, mark):
        [edited] = self.apply(shop.discovery("query", mark=mark))
        return shop.when_reconciled(self.plane, edited)["status"]["extracted"]

    def lease(self):
        return self.plane.get(
            "coordination.k8s.io/v1", "Lease", self.namespace, namespace=SYSTEM_NAMESPACE
        )["spec"]

    def seconds_until_takeover(self, number):
        """From the signal to the Lease's own record, which leaves out this test's polling."""
        before, sent = self.lease(), datetime.now(UTC)
        self.leader.send_signal(number)
        eventually(self.standby.is_leader)
        after = self.lease()
        assert after["holderIdentity"] not in ("", before["holderIdentity"])
        assert after["leaseTransitions"] == before["leaseTransitions"] + 1
        return (datetime.fromisoformat(after["acquireTime"]) - sent).total_seconds()


def terminated(replicas):
    assert replicas.seconds_until_takeover(signal.SIGTERM) < 5
    assert replicas.leader.wait() == 0
    assert replicas.work("'after'") == [{"mark": "after"}]


def killed(replicas):
    # Not before the dead leader's own deadline for writes either: nobody can tell that it died.
    assert 10 < replicas.seconds_until_takeover(signal.SIGKILL) < 25
    assert replicas.work("'after'") == [{"mark": "after"}]


def frozen(replicas):
    leader, audited = replicas.leader, replicas.audited
    with socket.create_server(("127.0.0.1", 0)) as registry:
        # Freeze it in the middle of a reconcile, whose next step is a status write.
        registry.settimeout(60)
        replicas.apply(shop.repository(f"http://127.0.0.1:{registry.getsockname()[1]}", "slow"))
        connection, _ = registry.accept()
    with connection:
        assert connection.recv(4096).startswith(b"GET /v2/")
        assert replicas.seconds_until_takeover(signal.SIGSTOP) < 25
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
    # This edit waits in the frozen leader's watch as well.
    assert replicas.work("'after'") == [{"mark": "after"}]
    before_waking = audited.writes_of(leader)

    leader.send_signal(signal.SIGCONT)

    assert leader.wait() == 1
    assert "lost the lease" in leader.records()[-1]["error"]
    assert replicas.work("'later'") == [{"mark": "later"}]
    assert audited.writes_of(leader) == before_waking
    assert replicas.standby.is_leader()


@pytest.fixture(scope="module")
def outcomes(audited, shop_url):
    scenarios = {scenario: Replicas(audited) for scenario in (terminated, killed, frozen)}
    for replicas in scenarios.values():
        replicas.settle(shop_url)
    with ThreadPoolExecutor(len(scenarios)) as threads:
        yield {scenario: threads.submit(scenario, each) for scenario, each in scenarios.items()}


def test_after_sigterm_the_standby_leads_within_5_seconds(outcomes):
    outcomes[terminated].result()


def test_after_sigkill_the_standby_leads_within_25_seconds(outcomes):
    outcomes[killed].result()


def test_a_leader_frozen_past_its_lease_writes_nothing_when_it_wakes(outcomes):
    outcomes[frozen].result()
