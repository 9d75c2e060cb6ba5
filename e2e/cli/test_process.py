"""What only a real process shows: terminals, signals, pipes and start-up."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.cli.running import store
from tests.ocm.scripted_registry import ScriptedRegistry, component
from tests.pipeline.catalogs import chain, fan, labels

PROGRAM = str(Path(sys.executable).with_name("discovery-controller"))


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*command, env=None, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "TERM": "xterm"}
        process = subprocess.Popen(command, env=environment | (env or {}), **streams)
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def on_terminal(start, *command, env=None, streams=("stdout", "stderr")):
    """What a terminal on those streams is sent, and what goes to stdout if that is a pipe."""
    screen, terminal = pty.openpty()
    process = start(PROGRAM, *command, env=env, **dict.fromkeys(streams, terminal))
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # Linux reports the other end's closing as an error.
        while chunk := os.read(screen, 65536):
            shown += chunk
    os.close(screen)
    piped, _ = process.communicate()
    assert process.returncode == 0, shown
    return shown.decode(), piped


def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_result(start, tmp_path):
    ref = store(tmp_path, fan(4))

    shown, piped = on_terminal(start, "query", ref, "-o", "json", streams=["stderr"])

    assert "Fetching acme.org/root" in shown
    assert "5/5" in shown
    assert len(json.loads(piped)["components"]) == 5


def test_a_pipe_gets_no_bar_and_no_colour(start, tmp_path):
    process = start(PROGRAM, "tree", store(tmp_path, fan(1)), env={"FORCE_COLOR": "1"})

    assert process.communicate() == (
        "acme.org/root:1.0.0\n└── acme.org/leaf-0:1.0.0\n".encode(),
        b"2 component versions, 0 resources\n",
    )


def test_no_color_turns_colour_off(start, tmp_path):
    ref = store(tmp_path, fan(1))

    assert "\x1b[36m" in on_terminal(start, "tree", ref)[0]
    plain, _ = on_terminal(start, "tree", ref, env={"NO_COLOR": "1"})
    assert "\x1b[3" not in plain
    assert "└── acme.org/leaf-0:1.0.0" in plain


def test_a_terminal_without_unicode_gets_escapes_and_no_crash(start, tmp_path):
    process = start(PROGRAM, "tree", store(tmp_path, fan(1)), env={"PYTHONIOENCODING": "ascii"})

    assert b"acme.org/leaf-0:1.0.0" in process.communicate()[0]
    assert process.returncode == 0


def test_ctrl_c_during_a_fetch_ends_quietly(start):
    with ScriptedRegistry() as registry:
        registry.add(*chain(2))
        registry.hang(path="link-1")
        process = start(PROGRAM, "query", f"{registry.url}//acme.org/link-0:1.0.0")
        while registry.count("manifest") < 2:
            assert process.poll() is None
            time.sleep(0.01)

        process.send_signal(signal.SIGINT)

        assert process.communicate(timeout=20) == (b"", b"")
        assert process.returncode == 130


@pytest.mark.parametrize("output", ["json", "table"])
def test_a_closed_pipe_ends_quietly(start, tmp_path, output):
    ref = store(tmp_path, [component("x/a", labels=labels(big="x" * 2**20))])
    process = start(PROGRAM, "query", ref, "-c", "all=component", "-o", output)

    process.stdout.read(10)
    process.stdout.close()

    assert process.stderr.read() == b""
    assert process.wait() == 141


def test_help_loads_no_dependency_but_click(start):
    script = """
import sys
before = set(sys.modules)
from discovery_controller.cli import main
for command in ([], *([name] for name in main.list_commands(None))):
    main([*command, "--help"], standalone_mode=False)
packages = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*sorted(packages - set(sys.stdlib_module_names)), "asyncio" in packages, file=sys.stderr)
"""

    _, loaded = start(sys.executable, "-c", script).communicate()

    assert loaded == b"click discovery_controller False\n"


@pytest.mark.parametrize("in_registry", [False, True])
def test_tree_why_and_diff_import_nothing_that_only_queries_need(start, tmp_path, in_registry):
    script = """
import sys
from discovery_controller.cli import main
ref = sys.argv[1]
for command in (["tree", ref], ["why", ref, "leaf"], ["diff", ref, ref]):
    assert not main([*command, "-o", "json"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""
    with ScriptedRegistry() as registry:
        registry.add(*fan(2))
        ref = f"{registry.url}//acme.org/root" if in_registry else store(tmp_path, fan(2))
        printed, loaded = start(sys.executable, "-c", script, ref).communicate()

    assert b"acme.org/leaf-1" in printed
    modules = set(loaded.decode().split())
    assert "discovery_controller.ocm.graph.walk" in modules
    ours = {f"discovery_controller.{name}" for name in ("api", "cel", "pipeline", "runtime")}
    libraries = {"cryptography", "cyclonedx", "lark", "prometheus_client", "pydantic", "rich"}
    assert not modules & (ours | libraries)
    assert ("aiohttp" in modules) == in_registry


def test_version(start):
    assert version("discovery-controller").encode() in start(PROGRAM, "--version").communicate()[0]


def test_bash_completes_commands_flags_and_values(start):
    script = f"""
eval "$({PROGRAM} completion bash)"
function=$(complete -p discovery-controller | sed 's/.*-F \\([^ ]*\\).*/\\1/')
try() {{ COMP_WORDS=(discovery-controller "$@"); COMP_CWORD=$#; COMPREPLY=()
    $function {PROGRAM}; echo "${{COMPREPLY[@]}}"; }}
try wh; try query --include; try query -o y
"""

    assert start("bash", "-c", script).communicate()[0].split() == [
        b"why",
        b"--include-descendants",
        b"yaml",
    ]


NO_THREADS = """
import threading
from discovery_controller.cli import main

def refuse(self):
    raise RuntimeError("can't start new thread")

threading.Thread.start = refuse
main()
"""


def test_a_poor_environment_gives_one_line_and_no_traceback(start, tmp_path):
    ref = store(tmp_path, fan(1))
    for command, cause in (
        (["sh", "-c", '"$0" tree "$1" >&-', PROGRAM, ref], "cannot write the result"),
        ([PROGRAM, "run"], "kube"),
        ([sys.executable, "-c", NO_THREADS, "tree", ref], "thread"),
    ):
        process = start(*command)
        said = process.communicate()[1].decode()
        assert process.returncode in (1, 2) and cause in said and "Traceback" not in said
