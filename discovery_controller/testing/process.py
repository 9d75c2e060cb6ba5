"""A child process that cannot outlive its parent."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from discovery_controller.testing.errors import SetupError

# Blocks on a pipe that only the parent can write to. However the parent ends, even by SIGKILL,
# the pipe closes and the guard kills its own process group, which holds the child and nothing else.
_GUARD = ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -KILL 0"]


class Process:
    """Starts `command` at once, with its output in `log_file`.

    The child has a process group of its own, so Ctrl-C reaches only the parent, which can then
    stop its children in order.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        log_file: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.name = Path(command[0]).name
        self.log_file = log_file
        self._guard = subprocess.Popen(
            _GUARD,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            with log_file.open("wb") as log:
                self._child = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env={**os.environ, **(env or {})},
                    cwd=cwd,
                    process_group=self._guard.pid,
                )
        except OSError as error:
            self._end_group()
            raise SetupError(f"cannot start {command[0]}: {error}") from error

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def exit_code(self) -> int | None:
        """None while the process runs; negative if a signal ended it."""
        return self._child.poll()

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def log_tail(self, lines: int = 20) -> str:
        return "\n".join(self.log().splitlines()[-lines:])

    def wait_until(self, is_ready: Callable[[], object], *, timeout: float = 120) -> None:
        """Polls `is_ready`, for which an OSError means "not yet". Fails if the process exits."""
        deadline = time.monotonic() + timeout
        while (code := self.exit_code) is None:
            try:
                if is_ready():
                    return
            except OSError:
                pass
            if time.monotonic() > deadline:
                raise SetupError(f"{self.name} is not ready after {timeout} s:\n{self.log_tail()}")
            time.sleep(0.05)
        raise SetupError(f"{self.name} exited with code {code}:\n{self.log_tail()}")

    def send_signal(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def wait(self, *, timeout: float | None = 60) -> int:
        """The exit code, once the process has ended by itself."""
        return self._child.wait(timeout)

    def stop(self, *, timeout: float = 40) -> int:
        """Sends SIGTERM, and SIGKILL after `timeout` seconds. Returns the exit code."""
        self.send_signal(signal.SIGTERM)
        self.send_signal(signal.SIGCONT)
        try:
            self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            pass
        finally:
            code = self.kill()
        return code

    def kill(self) -> int:
        """Sends SIGKILL to the process and all that it started. Returns the exit code."""
        self._child.kill()
        self._end_group()
        return self._child.wait()

    def _end_group(self) -> None:
        if self._guard.returncode is None:
            self._guard.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
