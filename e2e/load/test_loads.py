"""The benchmark's memory loads, at a sixteenth of their size and with a small budget."""

import pytest

from hack.bench.memory.loads import mix
from hack.bench.memory.rig import running


@pytest.mark.timeout(900)
def test_every_load_finishes_beside_all_others_and_the_budget_is_given_back(cluster, tmp_path):
    flags = "--memory-limit=320Mi", "--resolver-cache-size=8Mi"
    with running(cluster, 1 / 16, tmp_path / "controller.log", *flags) as rig:
        assert mix(rig)

        assert rig.replica.metric("memory_jobs_waiting") == 0
        assert rig.replica.metric("memory_used_bytes") < 2**20
        assert "Traceback" not in rig.replica.process.log()
