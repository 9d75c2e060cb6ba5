"""Races, leaks and loops that show only after hours in a cluster."""

import asyncio
from datetime import timedelta
from itertools import count

import pytest

from discovery_controller.runtime import (
    Backoff,
    Controller,
    Key,
    ReconcileError,
    Resource,
    Result,
    Status,
    TerminalError,
)
from tests.runtime.managed import Recording, managed, metric
from tests.runtime.scripted_api import (
    Thing,
    ThingSpec,
    line,
    refusal,
    status,
    synced,
    thing,
)
from tests.runtime.virtual_time import on_virtual_time, until

SECONDS = Backoff(base=timedelta(seconds=1))
AGAIN = Result.done(requeue_after=timedelta(seconds=1))


class Reported(Resource[ThingSpec, Status], api_version="test.example/v1", kind="Thing"): ...


def deleted(name):
    return status(200, details={"uid": f"uid-{name}"})


@pytest.mark.parametrize(("error", "runs"), [(ReconcileError, 3), (TerminalError, 1)])
@on_virtual_time
async def test_the_report_of_a_failure_does_not_wake_the_object_but_an_edit_does(error, runs):
    versions = count(101)

    def store():
        stored = thing("a", next(versions))
        api.watch.send(line("MODIFIED", stored))
        return stored

    reconcile = Recording(*(error("Broken", f"request {number}") for number in range(20)))
    controller = Controller.for_(Reported).build(reconcile, backoff=SECONDS)
    async with managed(controller, thing("a", 1)) as api:
        api.default["PATCH"] = store
        await asyncio.sleep(4)
        assert len(reconcile.times) == runs

        async def edited_meanwhile(*_):
            api.watch.send(line("MODIFIED", thing("a", next(versions), size=1)))
            raise error("Broken", "during an edit")

        reconcile.outcomes.insert(0, edited_meanwhile)
        store()
        await asyncio.sleep(0.5)
        assert len(reconcile.times) == runs + 2


@on_virtual_time
async def test_a_time_that_has_passed_requeues_with_backoff():
    reconcile = Recording(*[Result.done(requeue_after=timedelta(seconds=-1))] * 20)
    async with managed(Controller.for_(Thing).build(reconcile, backoff=SECONDS), thing("a", 1)):
        await asyncio.sleep(4)
    assert reconcile.times == pytest.approx([0, 1, 3])


@on_virtual_time
async def test_a_wait_that_outlives_its_reconcile_takes_no_slot():
    async def gather(_, ctx):
        async def call(seconds):
            async with ctx.waiting():
                await asyncio.sleep(seconds)
            raise TerminalError("Refused", "")

        await asyncio.gather(call(1), call(2))

    reconcile = Recording(gather)
    async with managed(Controller.for_(Thing).build(reconcile), thing("a", 1)) as api:
        await asyncio.sleep(3)
        assert metric(api, "controller_runtime_active_workers") == 0
        api.watch.send(line("ADDED", thing("b", 101)))
        await until(lambda: reconcile.names == ["a", "b"], within=1)


@on_virtual_time
async def test_an_object_created_and_deleted_in_one_run_is_absent_in_the_next():
    seen = []

    async def churn(_, ctx):
        await ctx.client.raw(Thing).create(thing("b", 0))
        await ctx.client.delete(Thing, Key("ns", "b"))
        return Result.requeue()

    async def look(_, ctx):
        seen.append(ctx.cache.get(Thing, Key("ns", "b")))
        return Result.done()

    controller = Controller.for_(Thing, when=lambda change: change.new.key.name == "a")
    async with managed(controller.build(Recording(churn, look)), thing("a", 1)) as api:
        api.on("POST", thing("b", 101))
        api.on("DELETE", deleted("b"))
        for event in (line("ADDED", thing("b", 101)), line("DELETED", thing("b", 102))):
            await asyncio.sleep(1)
            api.watch.send(event)
        await until(lambda: seen)
        assert seen == [None]


@on_virtual_time
async def test_a_lagging_cache_does_not_bring_back_an_object_that_we_deleted():
    async def delete(obj, ctx):
        await ctx.client.delete(Thing, obj.key)
        return AGAIN

    reconcile = Recording(delete)
    async with managed(Controller.for_(Thing).build(reconcile), thing("a", 1)) as api:
        api.on("DELETE", deleted("a"))
        api.default["GET"] = lambda: refusal(404)
        await until(lambda: api.called("GET"), step=0.5)
        api.watch.send(line("MODIFIED", thing("a", 101)))
        await asyncio.sleep(1)
        assert reconcile.names == ["a"]


@on_virtual_time
async def test_a_write_that_a_relist_has_passed_is_no_longer_waited_for():
    async def create(_, ctx):
        await ctx.client.raw(Thing).create(thing("short-lived", 0))
        return Result.requeue()

    reconcile = Recording(create)
    async with managed(Controller.for_(Thing).build(reconcile), thing("a", 1)) as api:
        api.on("POST", thing("short-lived", 101))
        api.on("stream", synced(thing("a", 1), version=102))
        api.watch.send(line("ERROR", status(410)))
        await until(lambda: len(reconcile.names) == 2, within=4)


@on_virtual_time
async def test_a_standby_keeps_no_key_of_a_deleted_object_and_reports_no_backlog():
    gone, reconcile = [], Recording()
    controller = Controller.for_(Thing).on_gone(gone.append).build(reconcile)
    async with managed(controller, thing("a", 1), lease="l") as api:
        api.default["GET"] = lambda: {"spec": {"holderIdentity": "x", "leaseDurationSeconds": 100}}
        api.default["PUT"] = lambda: api.calls[-1].body
        api.watch.send(line("ADDED", thing("brief", 101)), line("DELETED", thing("brief", 102)))
        api.watch.send(line("ADDED", thing("new", 103)))
        await asyncio.sleep(1)
        assert metric(api, "workqueue_depth", name="thing", priority="-100") == 0
        await until(lambda: len(reconcile.names) == 2, within=120, step=5)
        assert (reconcile.names, gone) == (["new", "a"], [])
        assert metric(api, "workqueue_queue_duration_seconds_sum", name="thing") < 1
