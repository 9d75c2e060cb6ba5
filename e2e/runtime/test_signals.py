import signal
import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, sys
from discovery_controller.runtime import *

async def reconcile(found, ctx):
    if found.key.name == "slow":
        print("working", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        print("finished", flush=True)
    return Result.done()

controller = Controller.for_(ConfigMap).build(reconcile)
config = ClusterConfig.load(sys.argv[1])
asyncio.run(Manager(controller, config=config, namespace=sys.argv[2]).run())
"""


@pytest.mark.parametrize("signals", [1, 2])
def test_a_signal_lets_work_finish_and_a_second_exits_1(control_plane, namespace, signals):
    slow = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "slow"}}
    control_plane.apply(slow, namespace=namespace)
    command = [sys.executable, "-c", PROGRAM, control_plane.kubeconfig, namespace]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "working\n"
            process.send_signal(signal.SIGTERM)
            assert any("shutting down" in line for line in process.stderr)
            if signals == 2:
                process.send_signal(signal.SIGTERM)
                assert process.wait(timeout=20) == 1
            else:
                assert process.communicate("\n", timeout=20)[0] == "finished\n"
                assert process.returncode == 0
        finally:
            process.kill()


TWO_MANAGERS = """
import asyncio, sys
from discovery_controller.runtime import *

async def run(name):
    async def reconcile(found, ctx):
        print("working", flush=True)
        return Result.done()

    controller = Controller.for_(ConfigMap).build(reconcile)
    config = ClusterConfig.load(sys.argv[1])
    await Manager(controller, config=config, name=name, namespace=sys.argv[2]).run()
    print(name, flush=True)

async def main():
    await asyncio.gather(run("first"), run("second"))

asyncio.run(main())
"""


def test_one_signal_stops_every_manager_of_the_process(control_plane, namespace):
    only = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "only"}}
    control_plane.apply(only, namespace=namespace)
    command = [sys.executable, "-c", TWO_MANAGERS, control_plane.kubeconfig, namespace]
    with subprocess.Popen(command, text=True, stdout=subprocess.PIPE) as process:
        try:
            assert [process.stdout.readline() for _ in range(2)] == ["working\n"] * 2
            process.send_signal(signal.SIGTERM)
            assert sorted(process.communicate(timeout=20)[0].split()) == ["first", "second"]
            assert process.returncode == 0
        finally:
            process.kill()
