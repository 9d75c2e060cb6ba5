"""`demo --keep`, as a script would use it."""

import json
import os
import subprocess

from discovery_controller.cli.demo.tour import RESULT_PATH
from discovery_controller.testing import find_program
from e2e.harness.controller import COMMAND
from e2e.harness.processes import succeed
from e2e.packaging.commands import assert_nothing_is_left, job


def test_everything_works_once_the_kubeconfig_appears_and_sigterm_ends_it(new_user, tmp_path):
    kubeconfig = tmp_path / "new" / "demo" / "kubeconfig"

    def kubectl(*args, **options):
        cache = f"--cache-dir={tmp_path / 'kubectl'}"
        return succeed(
            find_program("kubectl"), f"--kubeconfig={kubeconfig}", cache, *args, **options
        )

    # Someone who writes controllers may well have a module of this name.
    (tmp_path / "reconcilers.py").touch()
    command = COMMAND, "demo", "--keep", f"--dir={kubeconfig.parent}"
    with job(*command, env=new_user, cwd=tmp_path) as demo:
        demo.wait_for(kubeconfig.exists)

        objects = json.loads(kubectl("get", "discoveries", "--output=json"))["items"]
        assert [len(each["status"]["extracted"]) for each in objects] == [5, 13, 1]
        assert len(json.loads(kubectl("get", "--raw", RESULT_PATH))["items"]) == 5
        assert kubectl("get", "coupons", "--output=name").endswith("/welcome\n")
        assert kubeconfig.stat().st_mode & 0o077 == 0
        # After `make demo`, the command is on no PATH.
        suggestion = next(line for line in demo.stderr if " tree " in line)
        tree = succeed("/bin/sh", "-c", suggestion, env={**new_user, "PATH": os.defpath})
        assert tree.startswith("acme.org/shop:1.1.0\n")
        kubectl(
            "patch", "component/shop", "--type=merge", '--patch={"spec":{"semver":"2.0.0-rc.1"}}'
        )
        kubectl(
            "wait", "discovery/charts", "--for=jsonpath={.status.summary.root.version}=2.0.0-rc.1"
        )

        demo.terminate()
        demo.communicate()

    assert demo.returncode == 0
    assert [file.name for file in kubeconfig.parent.iterdir()] == ["controller.log"]
    assert_nothing_is_left(demo, new_user)


def test_a_kubeconfig_of_the_users_is_never_replaced(tmp_path):
    (tmp_path / "kubeconfig").write_text("mine")

    done = subprocess.run([COMMAND, "demo", f"--dir={tmp_path}"], capture_output=True, text=True)

    assert done.returncode == 2
    assert "is not the demo's" in done.stderr
    assert (tmp_path / "kubeconfig").read_text() == "mine"
