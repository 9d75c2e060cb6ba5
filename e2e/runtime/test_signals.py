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
