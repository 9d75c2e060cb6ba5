"""Runs Helm or kustomize on a tenant's files, within limits on time, memory and output."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import orjson

from discovery_controller.concurrency.budget import charge, charged
from discovery_controller.concurrency.tasks import task_group
from discovery_controller.formats.duration import format_duration
from discovery_controller.formats.sizes import KIB, MIB, format_size
from discovery_controller.lifecycle import ManifestError
from discovery_controller.lifecycle.manifests.read import MAX_SOURCE_BYTES
from discovery_controller.rendering import confine

MEMORY = 256 * MIB
DEFAULT_TIMEOUT = timedelta(minutes=1)

_KEPT_OF_STDERR = 16 * KIB
# The same input would use up the limit again, so retries must not follow each other closely.
_PAUSE_AFTER_A_LIMIT = timedelta(minutes=5)


class ProgramError(Exception):
    """The program refused its input. The text is its own, and may quote that input."""


@dataclass(frozen=True, slots=True)
class Sandbox:
    timeout: timedelta = DEFAULT_TIMEOUT
    optional: bool = False
    """Whether to run programs unconfined where the kernel has no sandbox."""

    async def probe(self) -> str | None:
        """Why there is no sandbox here, if there is none."""
        code, _, said = await self._launch(
            [shutil.which("true") or sys.executable], None, None, True
        )
        return said.strip() if code == confine.NO_SANDBOX else None

    async def run(
        self, program: str, arguments: Sequence[str], folder: Path, *, port: int | None = None
    ) -> bytes:
        """The output of a program that can read `folder`, and connect to `port` of this host."""
        if (found := shutil.which(program)) is None:
            raise ManifestError(f"this source needs the program {program}, which is not on PATH")
        command = [os.path.realpath(found), *arguments]  # noqa: ASYNC240
        with charged(MEMORY + MAX_SOURCE_BYTES):
            code, output, said = await self._launch(command, folder, port, True)
            if code == confine.NO_SANDBOX and self.optional:
                code, output, said = await self._launch(command, folder, port, False)
        charge(len(output))
        if code == confine.NO_SANDBOX:
            raise ManifestError(
                f"{program} cannot be confined: {said.strip()}. If every source is trusted, run "
                "with --allow-unsandboxed-rendering"
            )
        if code == confine.OUT_OF_MEMORY or (code and "runtime: out of memory" in said):
            raise _past_limit(
                f"{program} took more than the limit of {format_size(MEMORY)} of memory"
            )
        if code:
            raise ProgramError(said.replace(f"{folder}/", "") or f"exit code {code}")
        return output

    async def _launch(
        self, command: list[str], folder: Path | None, port: int | None, confined: bool
    ) -> tuple[int, bytes, str]:
        name = Path(command[0]).name
        settings = {
            "command": command,
            "readable": [str(folder)] if folder else [],
            "port": port,
            "memory": MEMORY,
            "confined": confined,
        }
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", confine.__file__, orjson.dumps(settings)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd=folder,
            env={"HOME": "/nonexistent", "GOMEMLIMIT": str(MEMORY * 3 // 4), "GOMAXPROCS": "2"},
            start_new_session=True,
        )
        assert process.stdin and process.stdout and process.stderr
        process.stdin.close()
        try:
            async with asyncio.timeout(self.timeout.total_seconds()), task_group() as tasks:
                output = tasks.create_task(_read_output(process.stdout, name))
                said = tasks.create_task(_read_end(process.stderr))
                code = await process.wait()
        except TimeoutError:
            limit = format_duration(self.timeout)
            raise _past_limit(f"{name} took longer than the limit of {limit}") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.communicate()
        return code, output.result(), said.result()


async def _read_output(stream: asyncio.StreamReader, name: str) -> bytes:
    output = bytearray()
    while chunk := await stream.read(MIB):
        output += chunk
        if len(output) > MAX_SOURCE_BYTES:
            raise _past_limit(
                f"{name} wrote more than the limit of {format_size(MAX_SOURCE_BYTES)}"
            )
    return bytes(output)


async def _read_end(stream: asyncio.StreamReader) -> str:
    """Warnings come before the error. Of a long error, its start says the most."""
    said = b""
    while chunk := await stream.read(MIB):
        said += chunk
        start = max(said.find(b"\nError: "), said.find(b"runtime: out of memory"))
        is_error = said.startswith((b"Error: ", b"runtime: out of memory"))
        said = said[0 if is_error else start if start >= 0 else -_KEPT_OF_STDERR :].lstrip()
        said = said[:_KEPT_OF_STDERR]
    return said.decode(errors="replace").removeprefix("Error: ")


def _past_limit(message: str) -> ManifestError:
    error = ManifestError(message)
    error.retry_after = _PAUSE_AFTER_A_LIMIT
    return error
