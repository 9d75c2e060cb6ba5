import pytest

from discovery_controller.runtime import POD, Conflict, EvictionBlocked, Key, ResourceType
from e2e.runtime.sites import site

DEPLOYMENT = ResourceType("apps", "v1", "Deployment", "deployments")
LABELS = {"app": "web"}
POD_SPEC = {
    "containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": "100m"}}}]
}


def apply(plane, namespace, api_version, kind, spec):
    metadata = {"name": "web", "labels": LABELS}
    document = {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
    return plane.apply(document, namespace=namespace)[0]


@pytest.fixture
def running_pod(plane, namespace):
    pod = apply(plane, namespace, "v1", "Pod", POD_SPEC)
    container = {"name": "app", "image": "app", "imageID": "", "ready": True, "restartCount": 0}
    container |= {"resources": {}, "state": {"running": {}}}
    status = {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [container],
    }
    plane.patch(pod, {"status": status}, subresource="status")
    return Key(namespace, "web")


async def test_a_status_write_leaves_spec_and_generation_alone(plane, client, namespace):
    created = await client.create(site(namespace, size=1))
    created.status.url, created.spec.size = "written", 2
    written = await client.replace_status(created)
    assert (written.status.url, written.spec.size, written.metadata.generation) == ("written", 1, 1)
    with pytest.raises(Conflict):
        await client.replace_status(created)


async def test_scale_is_read_and_set_down_to_zero_under_a_guard(plane, client, namespace):
    template = {"metadata": {"labels": LABELS}, "spec": POD_SPEC}
    spec = {"replicas": 2, "selector": {"matchLabels": LABELS}, "template": template}
    apply(plane, namespace, "apps/v1", "Deployment", spec)
    key = Key(namespace, "web")
    scale = await client.get_scale(DEPLOYMENT, key)
    assert (scale.replicas, scale.observed_replicas, scale.selector) == (2, 0, "app=web")
    guard = {"resource_version": scale.resource_version}
    assert (await client.set_scale(DEPLOYMENT, key, 0, **guard)).replicas == 0
    with pytest.raises(Conflict):
        await client.set_scale(DEPLOYMENT, key, 5, **guard)
    assert (await client.raw(DEPLOYMENT).get(key))["spec"]["replicas"] == 0


async def test_an_eviction_honours_a_disruption_budget(plane, client, namespace, running_pod):
    spec = {"minAvailable": 1, "selector": {"matchLabels": LABELS}}
    budget = apply(plane, namespace, "policy/v1", "PodDisruptionBudget", spec)
    pod = client.pod(running_pod)
    counts = {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1}
    for status in ({}, {**counts, "disruptionsAllowed": 0}):
        plane.patch(budget, {"status": status}, subresource="status")
        with pytest.raises(EvictionBlocked):
            await pod.evict()
    plane.patch(budget, {"status": {"disruptionsAllowed": 1}}, subresource="status")
    await pod.evict(dry_run=True)
    assert await client.raw(POD).find(running_pod) is not None
    await pod.evict()
    assert await client.raw(POD).find(running_pod) is None


async def test_a_pod_is_resized_and_given_ephemeral_containers(client, running_pod):
    pod = client.pod(running_pod)
    [container] = (await pod.resize("app", requests={"cpu": "200m"}))["spec"]["containers"]
    assert container["resources"] == {"requests": {"cpu": "200m"}}
    for name in ("one", "two"):
        changed = await pod.add_ephemeral_container({"name": name, "image": "shell"})
    assert {found["name"] for found in changed["spec"]["ephemeralContainers"]} == {"one", "two"}
