import asyncio
import re

import aiohttp
import pytest

from discovery_controller.runtime import (
    ConfigMap,
    ConfigurationError,
    Controller,
    LeadershipLost,
    Manager,
    Projection,
    Result,
    Secret,
    SyncFailed,
    policy_rules,
)
from discovery_controller.runtime.objects.labels import LabelSelector
from discovery_controller.testing import free_port
from tests.runtime.managed import Recording, managed
from tests.runtime.scripted_api import Thing, refusal, scripted_api, synced, thing
from tests.runtime.virtual_time import now, on_virtual_time, until


def things(reconcile=None, **options):
    return Controller.for_(Thing, **options).build(reconcile or Recording())


async def fetch(address, path):
    async with aiohttp.request("GET", f"http://{address}{path}") as response:
        return response.status, await response.text()


def grant_the_lease(api):
    api.default["GET"] = lambda: api.called("POST")[0].body if api.called("POST") else refusal(404)
    api.default["POST"] = api.default["PUT"] = lambda: api.calls[-1].body


@on_virtual_time
async def test_controllers_share_an_informer_unless_selector_or_projection_differ():
    controllers = [
        things(name="one"),
        things(name="two"),
        things(name="selected", label_selector="a=b"),
        things(name="projected", projection=Projection(metadata_only=True)),
    ]
    async with scripted_api() as api:
        api.default["stream"] = synced
        async with Manager(*controllers, config=api.config).running():
            assert len(api.calls) == 3


@on_virtual_time
async def test_no_worker_starts_before_every_source_has_synced_and_2_min_end_the_wait():
    reconcile = Recording()
    controller = Controller.for_(Thing).reads(ConfigMap).build(reconcile)
    async with scripted_api() as api:
        api.default["stream"] = lambda: (
            synced(thing("a", 1)) if "things" in api.calls[-1].path else refusal(403, "no watch")
        )
        with pytest.raises(SyncFailed, match=r"configmaps: no watch \(HTTP 403\)$"):
            async with Manager(controller, config=api.config).running():
                pytest.fail("the block must not start")
        assert (reconcile.names, round(now())) == ([], 120)


@on_virtual_time
async def test_probes_answer_before_the_sync_and_a_standby_is_ready_with_a_warm_cache():
    address, reconcile = f"127.0.0.1:{free_port()}", Recording()
    async with scripted_api() as api:
        api.on("stream", refusal(403), synced(thing("a", 1)))
        held = {"spec": {"holderIdentity": "other", "leaseDurationSeconds": 999}}
        api.default["GET"] = lambda: held
        manager = Manager(things(reconcile), config=api.config, lease="l", probe_address=address)
        manager.add_readiness_check("mine", lambda: True)
        cache = manager.cache(Thing)
        running = asyncio.create_task(manager.run())
        await until(lambda: api.calls)
        assert await fetch(address, "/healthz") == (200, "ok")
        failing = "[-]informers failed\n[+]mine ok\nreadyz check failed\n"
        assert await fetch(address, "/readyz") == (500, failing)
        assert await fetch(address, "/readyz?exclude=informers") == (200, "ok")
        assert await fetch(address, "/readyz/mine") == (200, "ok")
        assert (await fetch(address, "/readyz/informers"))[0] == 500
        assert (await fetch(address, "/readyz/absent"))[0] == 404
        assert api.called("GET") == []
        await until(lambda: len(api.called("GET")) > 1)
        passing = "[+]informers ok\n[+]mine ok\nreadyz check passed\n"
        assert await fetch(address, "/readyz?verbose") == (200, passing)
        assert (len(cache.list(Thing)), reconcile.names) == (1, [])
        manager.stop()
        await running
        assert api.called("PUT") == []


@on_virtual_time
async def test_shutdown_renews_until_work_ends_then_flushes_events_then_releases():
    async def work(_, ctx):
        await asyncio.sleep(20)
        ctx.events.normal("Finished", "just in time")
        return Result.done()

    reconcile = Recording(work)
    async with managed(things(reconcile), thing("a", 1), lease="l") as api:
        grant_the_lease(api)
        await until(lambda: reconcile.names)
    *renewals, event, release = (call for call in api.calls if call.verb in ("PUT", "POST"))
    assert len(renewals) >= 10 and all(call.body["spec"]["holderIdentity"] for call in renewals)
    assert event.body["reason"] == "Finished"
    assert release.body["spec"]["holderIdentity"] == ""


@on_virtual_time
async def test_losing_the_lease_cancels_reconciles_at_once_and_releases_nothing():
    cancelled_at = []

    async def work(*_):
        try:
            await asyncio.Future()
        finally:
            cancelled_at.append(now())

    with pytest.raises(LeadershipLost):
        async with managed(things(Recording(work)), thing("a", 1), lease="l") as api:
            grant_the_lease(api)
            api.default["PUT"] = lambda: refusal(500)
            await asyncio.sleep(30)
    assert cancelled_at == [pytest.approx(10)]
    assert all(call.body["spec"]["holderIdentity"] for call in api.called("PUT"))


@on_virtual_time
async def test_a_dead_service_ends_the_run():
    async def service():
        raise OSError("it died")

    async with scripted_api() as api:
        manager = Manager(config=api.config)
        manager.add_service(service)
        with pytest.raises(OSError, match="it died"):
            await manager.run()


@on_virtual_time
async def test_metrics_have_the_names_and_form_that_go_controllers_give_them():
    address = f"127.0.0.1:{free_port()}"
    async with managed(things(), metrics_address=address):
        _, text = await fetch(address, "/metrics")
    for series in (
        'controller_runtime_reconcile_total{controller="thing",result="error"} 0.0',
        'controller_runtime_max_concurrent_reconciles{controller="thing"} 1.0',
        'controller_runtime_reconcile_time_seconds_bucket{controller="thing",le="1"} 0.0',
        'workqueue_depth{controller="thing",name="thing",priority="-100"} 0.0',
        'workqueue_adds_total{controller="thing",name="thing"} 0.0',
        'workqueue_retries_total{controller="thing",name="thing"} 0.0',
        'workqueue_queue_duration_seconds_bucket{controller="thing",le="1e-08",name="thing"} 0.0',
        'workqueue_work_duration_seconds_bucket{controller="thing",le="1000",name="thing"} 0.0',
        'workqueue_unfinished_work_seconds{controller="thing",name="thing"} 0.0',
    ):
        assert series in text.splitlines()
    assert re.search(r'rest_client_requests_total\{code="200",host="[\d.:]+",method="GET"', text)
    assert "_created" not in text


@on_virtual_time
async def test_an_address_that_is_taken_or_malformed_is_named():
    async with scripted_api() as api:
        for address, message in ((api.url[7:], "cannot listen on"), ("8080", "not a listen")):
            with pytest.raises(ConfigurationError, match=message):
                await Manager(config=api.config, metrics_address=address).run()


def test_rbac_follows_from_the_declaration():
    controller = (
        Controller.for_(Thing)
        .owns(ConfigMap)
        .needs(Secret, "get")
        .finalize("test.example/f", Recording())
        .build(Recording())
    )
    granted = {
        (rule["apiGroups"][0], resource): " ".join(rule["verbs"])
        for rule in policy_rules(Manager(controller).permissions())
        for resource in rule["resources"]
    }
    assert granted == {
        ("", "configmaps"): "create delete get list patch watch",
        ("", "secrets"): "get",
        ("events.k8s.io", "events"): "create patch",
        ("test.example", "things"): "get list patch watch",
        ("test.example", "things/finalizers"): "update",
    }


def test_two_controllers_of_one_name_and_a_missing_dependency_are_refused():
    with pytest.raises(ConfigurationError, match="two controllers are named thing"):
        Manager(things(), things())
    with pytest.raises(ConfigurationError, match="provided a Recording"):
        Manager().require(Recording)


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("", True),
        ("a=1, b == x", True),
        ("a!=1", False),
        ("c!=1,!c,a", True),
        ("!a", False),
        ("b in (w, x),c notin (x)", True),
        ("b notin (x)", False),
        ("a>0,a<2", True),
        ("b>0", False),
        ("c=", False),
    ],
)
def test_label_selectors_match_as_on_the_server(selector, matches):
    assert LabelSelector(selector).matches({"a": "1", "b": "x"}) is matches


@pytest.mark.parametrize("selector", ["a=b=c", "a,", "a in b", "=a"])
def test_a_malformed_label_selector_is_refused_before_the_start(selector):
    with pytest.raises(ConfigurationError, match="is invalid at"):
        Manager(things(), label_selector=selector)
