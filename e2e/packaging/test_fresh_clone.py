"""`make demo` for someone who has only Python, make and a clone."""

import sys
import time

import pytest

from discovery_controller.testing import eventually
from e2e.harness.processes import in_session, succeed
from e2e.packaging.commands import DEMO_RESULTS, assert_nothing_is_left, job

MAKE_DEMO = ("make", "demo", f"PYTHON={sys._base_executable}")


@pytest.fixture(scope="module")
def clone(source, tmp_path_factory):
    directory = tmp_path_factory.mktemp("clone") / "with a space"
    succeed("git", "clone", source, directory)
    return directory


def test_make_demo_sets_itself_up_and_prints_results_within_two_minutes(clone, new_user, tmp_path):
    nothing_cached = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PIP_NO_CACHE_DIR": "1"}
    started = time.monotonic()
    with job(*MAKE_DEMO, cwd=clone, env=new_user | nothing_cached) as demo:
        results, progress = demo.communicate()
    elapsed = time.monotonic() - started

    assert demo.returncode == 0, progress
    assert [line for line in DEMO_RESULTS if line not in results] == []
    assert_nothing_is_left(demo, new_user)
    assert succeed("git", "status", "--porcelain", cwd=clone) == ""
    assert elapsed < 120


@pytest.mark.parametrize("moment", ["--listen-client-urls", "--secure-port", "cli run"])
def test_ctrl_c_leaves_nothing_behind(clone, new_user, moment):
    with job(*MAKE_DEMO, cwd=clone, env=new_user) as demo:
        demo.wait_for(lambda: demo.running(moment))
        demo.press_ctrl_c()
        _, progress = demo.communicate()

    assert demo.returncode != 0
    assert "Traceback" not in progress
    assert_nothing_is_left(demo, new_user)


def test_an_interrupted_download_stops_and_the_next_users_finish_it_together(
    clone, new_user, tmp_path
):
    environment = new_user | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    with job(*MAKE_DEMO, cwd=clone, env=environment) as demo:
        demo.wait_for(lambda: any(tmp_path.glob("cache/*/programs/.packages/*")))
        demo.press_ctrl_c()
        demo.communicate()
    assert_nothing_is_left(demo, new_user)

    code = "from discovery_controller.testing import Registry\nwith Registry(): pass"
    command = (clone / ".venv/bin/python", "-c", code)
    with job(*command, env=environment) as first, job(*command, env=environment) as second:
        said = first.communicate()[1] + second.communicate()[1]
    assert (first.returncode, second.returncode) == (0, 0), said
    assert said.count("Installing crane") == 1


def test_even_sigkill_leaves_no_process(clone, new_user):
    succeed("make", "setup", MAKE_DEMO[-1], cwd=clone, env=new_user)
    with job(clone / ".venv/bin/discovery-controller", "demo", "--keep", env=new_user) as demo:
        demo.wait_for(lambda: demo.running("cli run"))
        demo.kill()
    eventually(lambda: not in_session(demo.pid))
