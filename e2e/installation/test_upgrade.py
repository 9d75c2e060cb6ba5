"""Release 0.1.0 leaves Installations in each state, and today's controller carries on."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from discovery_controller.testing import eventually
from e2e.harness.cluster import controller_kubeconfig
from e2e.harness.controller import ControllerProcess
from e2e.installation.objects import (
    HOLD,
    annotated,
    config_map,
    crd,
    dead_api,
    deployment,
    hook,
    job,
    widget,
)
from e2e.installation.site import CONFIG_MAPS, JOBS, Site

RELEASE = "d2271bf"
FLAG = "--controllers=installation"
KEPT = annotated(config_map("kept"), {"helm.sh/resource-policy": "keep"})
BASE = [
    config_map("main"),
    KEPT,
    job("plain"),
    hook(job("installed"), "pre-install,post-install", deleted="hook-succeeded"),
    hook(job("upgraded"), "post-upgrade"),
]


@pytest.fixture
def released(plane, tmp_path):
    """The controller of that release, from this repository's history."""
    archive = subprocess.run(
        ["git", "archive", RELEASE, "discovery_controller", "reconcilers"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
    )
    if archive.returncode and not os.environ.get("CI"):
        pytest.skip(f"this checkout has no commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    program = tmp_path / "run"
    program.write_text(f"#!{sys.executable}\nfrom discovery_controller.cli import main\nmain()\n")
    program.chmod(0o755)
    kubeconfig = controller_kubeconfig(plane, FLAG)
    with ControllerProcess(kubeconfig, FLAG, log_file=tmp_path / "log", program=program) as process:
        yield process.wait_ready()


def test_each_state_carries_on_with_nothing_recreated_or_rerun(plane, released, start_controller):
    extras = {
        "Ready": [hook(job("bye"), "pre-delete")],
        "Processing": [deployment("app")],
        "Error": [hook(job("broken", ends="Failed"), "pre-install")],
        "Suspended": [],
        "Retrying": [],
        "DeletionBlocked": [],
        "DeletionProcessing": [config_map("held", metadata={"finalizers": [HOLD]})],
    }
    sites = {state: Site(plane) for state in extras}
    blocked = sites["DeletionBlocked"]
    extras["DeletionBlocked"].append(crd(blocked.group))
    stored = {state: site.submit(*BASE, *extras[state]) for state, site in sites.items()}
    for state, site in sites.items():
        site.reaches(stored[state], state if state in ("Processing", "Error") else "Ready")
    sites["Suspended"].patch(stored["Suspended"], {"spec": {"suspend": True}})
    sites["Retrying"].submit(source={"configMapRef": {"name": "absent"}})
    theirs = blocked.apply(widget(blocked.group, "theirs"))
    for state in ("DeletionBlocked", "DeletionProcessing"):
        sites[state].delete(stored[state])
    for state, site in sites.items():
        assert "release" not in site.reaches(stored[state], state)["status"]
    released.stop()
    for site in sites.values():
        site.began = site.apply(config_map("mark"))["metadata"]["resourceVersion"]

    start_controller(FLAG)
    for state, site in sites.items():
        site.request(stored[state])
        site.reaches(stored[state], state)
    sites["Processing"].roll_out(deployment("app"))
    sites["Suspended"].patch(stored["Suspended"], {"spec": {"suspend": False}})
    for state in ("Processing", "Suspended"):
        sites[state].reaches(stored[state], "Ready")
    blocked.delete(theirs)
    sites["DeletionProcessing"].release(config_map("held"))
    for state in ("DeletionBlocked", "DeletionProcessing"):
        sites[state].gone(stored[state])
    assert blocked.untouched(KEPT)
    for state, site in sites.items():
        assert not [each for each in site.history(JOBS, CONFIG_MAPS) if each[0] == "+"], state

    sites["Ready"].install(*BASE, config_map("new"))
    assert sites["Ready"].runs() == ["upgraded"]


def test_an_api_service_that_the_release_stored_still_blocks(plane, released, start_controller):
    site = Site(plane)
    installation = site.reaches(site.submit(dead_api(site.group)), "Processing", "Available")
    released.stop()
    start_controller(FLAG)
    try:
        site.request(installation)
        eventually(lambda: site.group in str(plane.request("GET", "/apis")))
        site.blocked(installation, "HTTP 503")
    finally:
        plane.delete(dead_api(site.group))
    site.gone(installation)
