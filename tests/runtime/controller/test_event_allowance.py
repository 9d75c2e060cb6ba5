import asyncio

from discovery_controller.runtime import Controller, Result
from tests.runtime.managed import managed
from tests.runtime.scripted_api import Thing, refusal, thing
from tests.runtime.virtual_time import on_virtual_time


@on_virtual_time
async def test_after_its_burst_an_object_gets_one_event_in_5_minutes():
    async def complain(_, ctx):
        for number in range(25):
            ctx.events.warning("Burst", str(number))
        for pause, reason in ((290, "Early"), (20, "Due"), (280, "EarlyAgain"), (20, "DueAgain")):
            await asyncio.sleep(pause)
            ctx.events.warning(reason, "first")
            ctx.events.warning(reason, "second")
        return Result.done()

    async with managed(Controller.for_(Thing).build(complain), thing("a", 1)) as api:
        api.default["POST"] = dict
        api.default["watch"] = lambda: refusal(500)
        await asyncio.sleep(620)
        sent = [(call.body["reason"], call.body["note"]) for call in api.called("POST")]
        assert sent[24:] == [("Burst", "24"), ("Due", "first"), ("DueAgain", "first")]
