"""The Dockerfile's steps, carried out without a container engine.

The image's paths move below a temporary directory, and this machine's Python stands in for the
base image. So this covers the build context, every COPY and RUN, the user and the entry point,
but neither the base image itself nor the isolation of a container.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from discovery_controller.testing import free_port
from discovery_controller.testing.http import exchange
from e2e.harness import shop
from e2e.harness.cluster import controller_kubeconfig
from e2e.harness.manifests import container_of, kustomize, of_kind
from e2e.packaging.commands import job, succeed


def stages_of(dockerfile):
    stages = []
    for line in dockerfile.read_text().replace("\\\n", " ").splitlines():
        instruction, _, argument = line.partition(" ")
        if instruction == "FROM":
            stages.append([])
        elif stages and line and not line.startswith("#"):
            stages[-1].append((instruction, argument))
    return stages


def as_user(user):
    """Options of subprocess. Anyone but root is already held by the files' permissions."""
    uid, gid = map(int, user.split(":"))
    assert uid != 0
    return {"user": uid, "group": gid, "extra_groups": []} if os.geteuid() == 0 else {}


def python_for(user):
    """An interpreter that the image's user may run; one under root's home is not."""
    for candidate in (sys._base_executable, "/usr/bin/python3"):
        check = [candidate, "-c", "import sys, venv; assert sys.version_info >= (3, 11)"]
        try:
            if subprocess.run(check, cwd="/", capture_output=True, **user).returncode == 0:
                return candidate
        except OSError:
            continue
    pytest.fail("the image's user can run no Python 3.11 of this machine")


def build(source, root, stage, python):
    base = root / "base"
    succeed(sys.executable, "-m", "venv", base / "installer")
    (base / "pip").symlink_to(base / "installer/bin/pip")
    (base / "python").write_text(f'#!/bin/sh\nexec {python} "$@"\n')
    (base / "python").chmod(0o755)
    environment = {**os.environ, "PATH": f"{base}:{os.environ['PATH']}"}
    sent = re.findall(r"^!(.+)", (source / ".dockerignore").read_text(), re.MULTILINE)
    workdir = root
    for instruction, argument in stage:
        if instruction == "WORKDIR":
            (workdir := root / argument.lstrip("/")).mkdir()
        elif instruction == "COPY":
            *names, target = argument.split()
            assert set(names) <= set(sent), ".dockerignore keeps it out of the build context"
            for name in names:
                copy = shutil.copytree if (source / name).is_dir() else shutil.copy
                copy(source / name, workdir / target)
        else:
            assert instruction == "RUN"
            script = argument.replace("/opt/", f"{root}/opt/")
            succeed("sh", "-c", script, cwd=workdir, env=environment)
    # The last stage gets the environment alone.
    shutil.rmtree(workdir)
    shutil.rmtree(base)


@pytest.fixture
def root():
    """Not `tmp_path`, which only its owner may enter."""
    with tempfile.TemporaryDirectory(prefix="image-") as directory:
        yield Path(directory)


@pytest.mark.timeout(900)
def test_the_image_reconciles_as_a_user_who_can_write_nowhere_in_it(
    source, root, cluster, namespace, registry
):
    building, final = stages_of(source / "Dockerfile")
    image = dict(final)
    assert list(image) == ["COPY", "ENV", "USER", "EXPOSE", "ENTRYPOINT", "CMD"]
    assert image["COPY"] == "--from=build /opt/venv /opt/venv"
    user = as_user(image["USER"])
    build(source, root, building, python_for(user))
    shutil.copy(controller_kubeconfig(cluster), root / "kubeconfig")
    succeed("chmod", "-R", "a+rX,a-w", root)

    path = image["ENV"].removeprefix("PATH=").replace("$PATH", "/usr/bin")
    environment = {"PATH": path.replace("/opt/", f"{root}/opt/"), "HOME": str(root)}
    inside = {"env": environment, "cwd": root, **user}
    assert subprocess.run(["touch", "opt/venv/x"], capture_output=True, **inside).returncode != 0

    [deployment] = of_kind(kustomize("default"), "Deployment")
    container, probes = container_of(deployment), free_port()
    outside_a_pod = (
        "--kubeconfig=kubeconfig",
        "--metrics-bind-address=0",
        f"--health-probe-bind-address=127.0.0.1:{probes}",
        "--deny-loopback=false",
    )
    entry_point = json.loads(image["ENTRYPOINT"])
    with job(*entry_point, *container["args"], *outside_a_pod, **inside) as controller:
        objects = [shop.repository(shop.publish_shop(registry)), shop.component()]
        applied = cluster.apply([*objects, shop.discovery("query")], namespace=namespace)
        shop.when_reconciled(cluster, applied[-1])
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert exchange(probes, container[probe]["httpGet"]["path"]).code == 200

        controller.terminate()
        _, log = controller.communicate()

    assert controller.returncode == 0, log
    assert "released the lease" in log
