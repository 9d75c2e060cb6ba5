"""Retries are rationed for each namespace."""

from discovery_controller.testing import eventually
from e2e.discovery.tenant import outcomes

FAILURE = "ResourceIsNotAvailable"


def test_a_namespace_that_used_up_its_retries_delays_no_other(tenant, neighbour, controller):
    # Past the burst of 100, all of them stand in line for a token.
    for number in range(80):
        tenant.discovery(f"orphan-{number}")
    eventually(lambda: outcomes(controller, "discovery", FAILURE) >= 200)

    lone = neighbour.discovery("lone")
    eventually(lambda: len(neighbour.failed_runs(controller, lone)) >= 5)
    runs = [record["name"] for record in controller.records() if record["level"] == "error"]
    first, _, _, _, fifth = [at for at, name in enumerate(runs) if name == "lone"][:5]
    # From one bucket, each of these four retries would have queued behind all 80.
    assert fifth - first < 80
