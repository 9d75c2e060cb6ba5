"""A small kind, and ways to run controllers for it on the real API server."""

from typing import Any

from discovery_controller.runtime import (
    ClusterConfig,
    Manager,
    Model,
    ObjectMeta,
    Resource,
    Status,
)
from discovery_controller.testing import async_eventually


class SiteSpec(Model):
    theme: str = ""
    text: str = ""
    size: int | None = None


class SiteStatus(Status):
    runs: int = 0
    url: str | None = None
    records: list[dict[str, Any]] | None = None


class Site(Resource[SiteSpec, SiteStatus], api_version="runtime.test.example/v1"): ...


def site(namespace, name="a", *, labels=None, **spec):
    metadata = ObjectMeta(namespace=namespace, name=name, labels=labels or {})
    return Site(metadata=metadata, spec=SiteSpec(**spec))


def manager_for(plane, namespace, *controllers, kubeconfig=None, **options):
    config = ClusterConfig.load(kubeconfig or plane.kubeconfig)
    return Manager(*controllers, config=config, namespace=namespace, **options)


def requests_sent(manager, method):
    [family] = (f for f in manager.registry.collect() if f.name == "rest_client_requests")
    totals = (sample for sample in family.samples if sample.name.endswith("_total"))
    return sum(sample.value for sample in totals if sample.labels["method"] == method)


async def stored_when(client, key, holds):
    async def check():
        found = await client.get(Site, key)
        assert holds(found), found
        return found

    return await async_eventually(check)


async def gone(client, key):
    async def check():
        return await client.find(Site, key) is None

    await async_eventually(check)
