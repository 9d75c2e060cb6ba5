"""A real OCI registry on loopback."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from discovery_controller.testing.http import exchange
from discovery_controller.testing.ports import LOOPBACK, reserved_port
from discovery_controller.testing.process import Process
from discovery_controller.testing.programs import find_program


class Registry:
    """crane's in-memory registry: plain HTTP, no authentication. Runs inside a `with` block."""

    port: int

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="registry-")))
            self.port = stack.enter_context(reserved_port())
            command = [str(find_program("crane")), "registry", "serve", "--address", self.host]
            self._process = stack.enter_context(Process(command, log_file=directory / "crane.log"))
            self._process.wait_until(lambda: exchange(self.port, "/v2/").code == 200)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def host(self) -> str:
        """`127.0.0.1:PORT`."""
        return f"{LOOPBACK}:{self.port}"

    @property
    def url(self) -> str:
        """`http://127.0.0.1:PORT`."""
        return f"http://{self.host}"

    def log(self) -> str:
        """The registry's output so far, a line for each request."""
        return self._process.log()
