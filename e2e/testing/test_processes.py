import os
import signal
import subprocess
import sys

import pytest

from discovery_controller.testing import SetupError, eventually, find_program, free_port
from discovery_controller.testing.process import Process
from e2e.harness.processes import in_session


def python(code, **options):
    command = [sys.executable, "-c", code]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
    )


def program(directory, name):
    directory.mkdir(exist_ok=True)
    (directory / name).touch(mode=0o755)
    return directory / name


def test_a_server_dies_with_a_parent_that_is_killed(tmp_path):
    code = "from discovery_controller.testing import Registry\nwith Registry(): input('up\\n')"
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with python(code, start_new_session=True, env=env) as parent:
        assert parent.stdout.readline() == "up\n"
        assert any("registry serve" in command for command in in_session(parent.pid))

        parent.kill()

        eventually(lambda: not in_session(parent.pid))


def test_a_child_that_ignores_sigterm_is_killed(tmp_path):
    command = ["sh", "-c", "trap '' TERM; echo up; sleep 600"]
    with Process(command, log_file=tmp_path / "log") as child:
        child.wait_until(child.log)
        assert child.stop(timeout=0.1) == -signal.SIGKILL


def test_processes_never_get_the_same_port():
    # Among 12,768 ports, two unguarded draws of 400 would share about a dozen.
    code = "from discovery_controller.testing import *\nprint(*(free_port() for _ in range(400)))"
    with python(f"{code}\ninput('')") as holder, python(f"{code}\ninput('')") as other:
        ports = [*holder.stdout.readline().split(), *other.stdout.readline().split()]
        ports.append(str(free_port()))
        for process in (holder, other):
            process.communicate("\n")
    assert len(set(ports)) == 801


def test_assets_come_before_the_path(tmp_path, monkeypatch):
    on_path, asset = program(tmp_path / "bin", "etcd"), program(tmp_path / "assets", "etcd")
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setenv("PATH", str(on_path.parent))
    assert find_program("etcd") == on_path
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(asset.parent))
    assert find_program("etcd") == asset


def test_kubectl_on_the_path_is_used_only_with_an_api_server_from_there(tmp_path, monkeypatch):
    stray = program(tmp_path, "kubectl")
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_program("kubectl") != stray
    program(tmp_path, "kube-apiserver")
    assert find_program("kubectl") == stray


def test_an_unknown_program_is_refused():
    with pytest.raises(SetupError, match="unknown program 'kubelet'"):
        find_program("kubelet")


def test_the_plugin_loads_nothing_but_the_standard_library():
    code = """
import sys, pytest, pytest_asyncio
before = set(sys.modules)
import discovery_controller.testing.plugin
print(*{name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"""
    with python(code) as process:
        assert process.communicate()[0].split() == ["discovery_controller"]
