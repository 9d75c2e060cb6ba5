"""Shows that the tests that `make streaming-test` runs beside this one do not use the fallback."""

from discovery_controller import runtime as rt
from e2e.runtime.sites import manager_for, requests_sent


async def test_a_cache_fills_from_one_watch(control_plane, client, namespace):
    for name in "abc":
        await client.create(rt.ConfigMap(metadata=rt.ObjectMeta(namespace=namespace, name=name)))
    manager = manager_for(control_plane, namespace)
    cache = manager.cache(rt.ConfigMap)

    async with manager.running():
        assert [each.key.name for each in cache.list(rt.ConfigMap)] == ["a", "b", "c"]
        assert requests_sent(manager, "GET") == 1
