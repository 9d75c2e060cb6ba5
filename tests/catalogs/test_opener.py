import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.services import Services, Settings


def catalogs():
    return Catalogs(Services(Settings(), None, None))


async def test_quick_edits_give_a_tenant_one_thread_and_leave_room_for_its_neighbour():
    shared, finish, started = catalogs(), threading.Event(), []
    loop, running = asyncio.get_running_loop(), asyncio.Event()

    def block():
        started.append(threading.current_thread())
        loop.call_soon_threadsafe(running.set)
        finish.wait()

    try:
        for _ in range(30):
            call = asyncio.create_task(shared.off_loop("busy", block))
            await running.wait()
            await asyncio.sleep(0)
            call.cancel()
            await asyncio.wait([call])
        async with asyncio.timeout(30):
            assert await shared.off_loop("neighbour", lambda: "done") == "done"
    finally:
        finish.set()
    assert await shared.off_loop("busy", lambda: len(started)) == 1


async def test_a_tenants_work_leaves_the_default_executor_to_credentials():
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1, "default"))
    thread = await catalogs().off_loop("team", threading.current_thread)
    assert not thread.name.startswith("default")
