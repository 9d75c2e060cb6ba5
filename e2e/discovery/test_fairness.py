"""One Discovery's cost or wait is not paid by another, nor by the Lease."""

import json
import time

import pytest

from discovery_controller.testing import eventually
from e2e.discovery.tenant import APP, LIB, app, condition, images, lib, outcome, outcomes
from e2e.harness.cluster import SYSTEM_NAMESPACE
from tests.ocm.repository.reading import http, ocmconfig
from tests.ocm.scripted_registry import ScriptedRegistry

# Each evaluation stays under its own limit, so that the resources together use up the budget.
COSTLY = {"byResources": {"n": "lists.range(300).all(a, lists.range(300).all(b, a + b >= 0))"}}
# This one spends the same budget in a tenth of the time.
QUICKLY_SPENT = {"byResources": {"n": "lists.range(3000).all(a, size(lists.range(250)) > 0)"}}


@pytest.fixture(scope="module", autouse=True)
def controller(start_module_controller):
    started = start_module_controller(
        "--workers=1", "--leader-elect", f"--leader-election-namespace={SYSTEM_NAMESPACE}"
    )
    eventually(started.is_leader)
    return started


def lease(cluster):
    found = cluster.get(
        "coordination.k8s.io/v1", "Lease", "discovery-controller", namespace=SYSTEM_NAMESPACE
    )
    return found["spec"]


def wide_lib():
    wide = lib()
    [resource] = wide["component"]["resources"]
    wide["component"]["resources"] = [resource | {"name": f"r{n}"} for n in range(500)]
    return wide


def test_while_one_burns_its_budget_a_small_one_is_ready_and_the_lease_renewed(
    tenant, neighbour, store, cluster, controller
):
    store.add(wide_lib())
    for each in (tenant, neighbour):
        each.ready_component()
    held = lease(cluster)

    store.requests.clear()
    burning = tenant.discovery("burning", extract=COSTLY)
    eventually(lambda: store.count("blob"))
    for each in (neighbour, tenant):
        started = time.monotonic()
        each.settled(each.discovery("small"))
        assert time.monotonic() - started < 2
    before = lease(cluster)["renewTime"]
    eventually(lambda: lease(cluster)["renewTime"] != before)
    assert outcome(tenant.read(burning)) is None

    spent = tenant.discovery("burning", extract=QUICKLY_SPENT)
    ended = condition(tenant.until(spent, outcome, timeout=240))
    assert ended["reason"] == "ExtractFailed"
    assert "all evaluations of one query" in ended["message"]
    assert lease(cluster) | {"renewTime": ""} == held | {"renewTime": ""}
    assert controller.is_leader()


@pytest.mark.parametrize("stop", ["edit", "delete"])
def test_a_costly_run_is_stopped_by_an_edit_or_a_deletion(tenant, store, controller, stop):
    store.add(wide_lib())
    tenant.ready_component()
    stopped = outcomes(controller, "discovery", "Superseded")
    store.requests.clear()
    burning = tenant.discovery(extract=COSTLY)
    eventually(lambda: store.count("blob"))
    if stop == "edit":
        tenant.settled(tenant.discovery())
    else:
        tenant.plane.delete(burning)
    eventually(lambda: outcomes(controller, "discovery", "Superseded") == stopped + 1)
    assert tenant.failed_runs(controller, burning) == []


def test_mending_an_address_does_not_wait_for_the_one_that_hangs(tenant, store, controller):
    with ScriptedRegistry() as hung:
        hung.hang()
        tenant.repository(url=hung.url)
        eventually(lambda: hung.in_flight)
        repository = tenant.settled(tenant.repository())
    store.hang(path="/manifests/2.0.0")
    tenant.component(semver="2.0.0")
    eventually(lambda: store.in_flight)
    component = tenant.settled(tenant.component())
    assert tenant.failed_runs(controller, repository) == []
    assert tenant.failed_runs(controller, component) == []


@pytest.mark.parametrize("hung_path", [f"/{APP}/", f"/{LIB}/"], ids=["component", "discovery"])
def test_a_move_to_a_mirror_does_not_wait_for_the_registry_that_hangs(tenant, store, hung_path):
    no_deadline = [tenant.config_map("http", ocmconfig(http(timeout="0s")))]
    tenant.settled(tenant.repository(ocmConfig=no_deadline))
    store.hang(path=hung_path)
    tenant.component()
    discovery = tenant.discovery()
    eventually(lambda: any(hung_path in seen.target for seen in store.requests))
    with ScriptedRegistry() as mirror:
        mirror.add(app(), lib("mirror/lib:1"))
        tenant.repository(url=mirror.url, ocmConfig=no_deadline)
        assert images(tenant.settled(discovery)) == ["mirror/lib:1"]


def test_discoveries_that_wait_on_a_registry_hold_no_worker(tenant, store):
    tenant.ready_component()
    store.hang(path=LIB)
    waiting = [tenant.discovery(f"d{n}") for n in range(5)]
    eventually(lambda: store.in_flight)
    tenant.failure(tenant.discovery("other", extract={"expression": "1 +"}), "ExtractFailed")
    assert not any(outcome(tenant.read(discovery)) for discovery in waiting)
    store.heal()
    for discovery in waiting:
        tenant.settled(discovery)


def test_a_long_retry_after_is_waited_out_in_the_queue(tenant, store, controller):
    tenant.ready_component()
    store.fail(429, headers={"Retry-After": "4"}, path=LIB, times=1)
    discovery = tenant.discovery()
    assert "429" in tenant.failure(discovery, "ResolutionFailed")
    tenant.settled(discovery)
    refused, repeated = [seen.at for seen in store.requests if LIB in seen.target][:2]
    assert repeated - refused >= 3.9
    assert len(tenant.failed_runs(controller, discovery)) == 1


def test_more_large_results_than_may_wait_in_memory_are_all_stored(tenant, store, controller):
    store.add(wide_lib())
    count = 20
    # These are refused after they have taken a place, which must come free as well.
    escapes = "[{'text': lists.range(30000).map(n, '<<<<<<<<<<').join()}]"
    refused = [tenant.discovery(f"r{n}", extract={"expression": escapes}) for n in range(count)]
    whole = [tenant.discovery(f"d{n}", extract=None) for n in range(count)]
    tenant.ready_component()
    for discovery in refused:
        assert "escaped" in tenant.failure(discovery, "PayloadTooLarge")
    for discovery in whole:
        stored = tenant.settled(discovery)["status"]["components"]
        assert len(stored[1]["component"]["resources"]) == 500
        assert len(json.dumps(stored, separators=(",", ":"))) > 50_000
