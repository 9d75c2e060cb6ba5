"""Runs a command as a terminal would, and sees what it leaves behind."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from discovery_controller.testing import eventually
from e2e.harness.processes import in_session

DEMO_RESULTS = (
    "Discovery charts  Ready",
    "registry.acme.example/charts/storefront:2.10.1",
    "Discovery checkout-images  Ready  discovery succeeded with 13 results",
    "checkout > payments > postgres-operator > postgres > alpine",
    "acme-ranking==2.1.post1",
    "/images/newsletter:1.0.0@sha256:",
    "Installation promotions  Ready",
    "DeletionBlocked",
)


class Job(subprocess.Popen):
    def running(self, program):
        return any(program in command for command in in_session(self.pid))

    def wait_for(self, check, timeout=120):
        def reached():
            if self.poll() is not None:
                raise RuntimeError(f"exited with {self.returncode}: {self.communicate()}")
            return check()

        eventually(reached, timeout=timeout)

    def press_ctrl_c(self):
        os.killpg(self.pid, signal.SIGINT)


@contextmanager
def job(*command, **options):
    """The command in a session of its own, which every process that it starts inherits."""
    with Job(
        command,
        start_new_session=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    ) as started:
        try:
            yield started
        finally:
            if started.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(started.pid, signal.SIGKILL)


def assert_nothing_is_left(finished, environment):
    assert in_session(finished.pid) == []
    assert list(Path(environment["TMPDIR"]).iterdir()) == []
