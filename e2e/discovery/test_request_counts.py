"""What many Discoveries on one root cost the registry and the API server."""

from concurrent.futures import ThreadPoolExecutor

from discovery_controller.testing import eventually
from e2e.discovery.tenant import APP, outcomes
from tests.ocm.scripted_registry import component

DISCOVERIES = 200
CHILDREN = [f"acme.org/child-{number}" for number in range(50)]


def requests_below_the_root(store):
    return sum(f"/{APP}/" not in seen.target for seen in store.requests)


def status_writes(tenant):
    """By the API server's count, refused ones included."""
    lines = tenant.plane.kubectl("get", "--raw", "/metrics").stdout.splitlines()
    wanted = ("apiserver_request_total{", 'resource="discoveries"', 'subresource="status"')
    return sum(float(line.split()[-1]) for line in lines if all(part in line for part in wanted))


def test_discoveries_on_one_root_share_its_walk_and_then_its_new_child(controller, tenant, store):
    def succeeded(count):
        eventually(lambda: outcomes(controller, "discovery", "Succeeded") >= count, timeout=180)

    store.add(component(APP, references=CHILDREN), *map(component, CHILDREN))
    store.delay = 0.02
    tenant.ready_component()
    store.requests.clear()
    before = status_writes(tenant)
    with ThreadPoolExecutor(8) as pool:
        created = list(pool.map(tenant.discovery, (f"d{n}" for n in range(DISCOVERIES))))
    succeeded(DISCOVERIES)
    assert requests_below_the_root(store) == 2 * len(CHILDREN)
    # One that has waited for two seconds also says so, once.
    assert DISCOVERIES <= status_writes(tenant) - before <= 2 * DISCOVERIES

    store.add(component(APP, "1.1.0", references=[*CHILDREN, "acme.org/new"]))
    store.add(component("acme.org/new"))
    store.requests.clear()
    before = status_writes(tenant)
    tenant.component(semver="1.1.0")
    succeeded(2 * DISCOVERIES)
    assert requests_below_the_root(store) == 2
    assert status_writes(tenant) - before == DISCOVERIES
    assert tenant.read(created[-1])["status"]["summary"]["counts"]["resolved"] == len(CHILDREN) + 2
