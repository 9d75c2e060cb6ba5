import asyncio

from discovery_controller.runtime import Controller, Result
from tests.runtime.managed import Recording, managed
from tests.runtime.scripted_api import Thing, refusal, thing
from tests.runtime.virtual_time import on_virtual_time, until


def emitting(emit, *things):
    async def reconcile(_, ctx):
        await emit(ctx.events)
        return Result.done()

    return managed(Controller.for_(Thing).build(reconcile), *(things or [thing("a", 1)]))


def dropped(api):
    return api.manager.registry.get_sample_value("discovery_controller_events_dropped_total")


@on_virtual_time
async def test_repeats_form_a_series_until_6_minutes_pass_without_one():
    async def emit(events):
        for pause in (0, 1, 1, 361):
            await asyncio.sleep(pause)
            events.warning("Broken", "again")

    async with emitting(emit) as api:
        api.default["POST"] = api.default["PATCH"] = dict
        api.default["watch"] = lambda: refusal(500)
        await until(lambda: len(api.called("POST")) == 2, within=400, step=10)
        assert [call.body["series"]["count"] for call in api.called("PATCH")] == [2, 3]
        assert len({call.body["metadata"]["name"] for call in api.called("POST")}) == 2


@on_virtual_time
async def test_an_object_gets_25_warnings_and_its_recovery_is_still_recorded():
    async def emit(events):
        for number in range(40):
            events.warning("Broken", str(number))
        events.normal("Recovered", "")

    async with emitting(emit) as api:
        api.default["POST"] = dict
        await asyncio.sleep(1)
        reasons = [call.body["reason"] for call in api.called("POST")]
        assert (reasons, dropped(api)) == (["Broken"] * 25 + ["Recovered"], 15)


@on_virtual_time
async def test_a_hung_server_costs_events_but_holds_up_no_reconcile():
    async def emit(_, ctx):
        for number in range(20):
            ctx.events.normal("Noted", str(number))
        return Result.done()

    reconcile = Recording(*[emit] * 60)
    many = (thing(str(number), 1) for number in range(60))
    async with managed(Controller.for_(Thing).build(reconcile), *many) as api:
        await until(lambda: len(reconcile.names) == 60, within=1)
        assert dropped(api) == 60 * 20 - 1000 - len(api.called("POST"))


@on_virtual_time
async def test_an_event_about_a_name_that_is_no_dns_name_has_one():
    async def emit(events):
        events.normal("Seen", "")

    async with emitting(emit, thing("system:Node", 1)) as api:
        api.default["POST"] = dict
        await until(lambda: api.called("POST"), within=1)
        [event] = (call.body for call in api.called("POST"))
    assert event["metadata"]["name"].startswith("system-node.")
    assert event["regarding"]["name"] == "system:Node"
