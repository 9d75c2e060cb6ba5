"""The distribution outside the checkout: first bare, then with the `testing` extra."""

import json
import subprocess
import sys

import pytest

from e2e.harness import shop
from e2e.harness.cluster import controller_kubeconfig
from e2e.harness.controller import ControllerProcess
from e2e.harness.processes import succeed
from e2e.packaging.commands import DEMO_RESULTS, assert_nothing_is_left, job

USERS_TEST = """
from discovery_controller.runtime import ConfigMap

async def test_mine(client, namespace):
    assert await client.list(ConfigMap, namespace=namespace) == []
"""


def wheel_url(source, directory):
    # `build` makes the wheel from an sdist, so this also shows that the sdist is whole.
    succeed(sys.executable, "-m", "build", f"--outdir={directory}", source)
    [wheel] = directory.glob("*.whl")
    return wheel.as_uri()


def git_url(source, _):
    # Older pips refuse a requirement whose URL has no host.
    return f"git+file://localhost{source}"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("url_of", [wheel_url, git_url])
def test_run_and_query_need_no_extra_and_the_demo_and_plugin_work_with_it(
    url_of, source, cluster, namespace, registry, new_user, tmp_path
):
    url, programs = url_of(source, tmp_path / "dist"), tmp_path / "venv" / "bin"
    command = programs / "discovery-controller"
    outside = {"cwd": tmp_path, "env": new_user}

    def install(requirement):
        pins = f"--constraint={source / 'requirements-dev.txt'}"
        succeed(programs / "pip", "install", "--no-compile", pins, requirement, **outside)

    succeed(sys.executable, "-m", "venv", programs.parent)
    install(f"discovery-controller @ {url}")

    catalog = shop.publish_shop(registry)
    query = ("query", f"{catalog}//acme.org/shop", "--type=helmChart", "--column=c=component.name")
    assert len(json.loads(succeed(command, *query, "-o", "json", **outside))["extracted"]) == 9

    flags = (controller_kubeconfig(cluster), f"--namespace={namespace}")
    with ControllerProcess(*flags, log_file=tmp_path / "log", program=command, cwd=tmp_path):
        objects = [shop.repository(catalog), shop.component(), shop.discovery("query")]
        shop.when_reconciled(cluster, cluster.apply(objects, namespace=namespace)[-1])

    nothing_cached = new_user | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    refused = subprocess.run([command, "demo"], capture_output=True, text=True, env=nothing_cached)
    assert refused.returncode == 1
    assert "`testing` extra" in refused.stderr and "Traceback" not in refused.stderr

    install("pytest")
    (tmp_path / "test_plain.py").write_text("def test_plain(): pass")
    assert "1 passed" in succeed(programs / "pytest", "-Werror", "test_plain.py", **outside)

    install(f"discovery-controller[testing] @ {url}")

    with job(command, "demo", **outside) as demo:
        results, progress = demo.communicate()
    assert demo.returncode == 0, progress
    assert [line for line in DEMO_RESULTS if line not in results] == []
    assert_nothing_is_left(demo, new_user)

    (tmp_path / "test_mine.py").write_text(USERS_TEST)
    said = succeed(programs / "pytest", "--asyncio-mode=auto", "test_mine.py", **outside)
    assert "1 passed" in said
