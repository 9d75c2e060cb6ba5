import asyncio
from datetime import timedelta

import pytest

from discovery_controller.runtime.server.rotation import Rotation


@pytest.mark.parametrize("turns", range(6))
async def test_it_stops_when_it_is_cancelled_just_as_a_change_arrives(turns):
    rotation, loaded = Rotation("server", [], timedelta(days=1), errors=None), asyncio.Event()

    async def load(_):
        loaded.set()

    running = asyncio.create_task(rotation.run(None, load))
    await loaded.wait()
    rotation._changed.set()
    for _ in range(turns):
        await asyncio.sleep(0)
    running.cancel()
    await asyncio.wait([running], timeout=5)
    assert running.cancelled()
