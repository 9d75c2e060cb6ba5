"""What the parts of the demo share."""

import time
from dataclasses import dataclass, field
from typing import Any, Protocol

import click
from rich.console import Console

from discovery_controller.testing import ControlPlane, Registry
from discovery_controller.testing.process import Process

Json = dict[str, Any]

NAMESPACE = "default"
_PATIENCE_SECONDS = 90


@dataclass(slots=True)
class Stage:
    plane: ControlPlane
    registry: Registry
    console: Console
    """Standard output, for results."""
    flags: list[str] = field(default_factory=list)
    """Arguments of `run`, which a part may add to while it prepares."""
    controller: Process | None = None

    def check_controller(self) -> None:
        if self.controller is not None and (code := self.controller.exit_code) is not None:
            raise click.ClickException(
                f"the controller exited with code {code}:\n{self.controller.log_tail()}"
            )

    def when_ready(self, applied: Json) -> Json:
        """The object once it is Ready at its current generation."""
        name = applied["metadata"]["name"]
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            self.check_controller()
            stored = self.plane.get(
                applied["apiVersion"], applied["kind"], name, namespace=NAMESPACE
            )
            ready = ready_condition(stored or {})
            if (
                stored
                and ready.get("status") == "True"
                and ready.get("observedGeneration") == stored["metadata"]["generation"]
            ):
                return stored
            if time.monotonic() > deadline:
                cause = ready.get("message", "it has no status")
                raise click.ClickException(f"{applied['kind']} {name} is not Ready: {cause}")
            time.sleep(0.05)


def ready_condition(stored: Json) -> Json:
    conditions = stored.get("status", {}).get("conditions", [])
    return next((found for found in conditions if found["type"] == "Ready"), {})


class Part(Protocol):
    """One feature of the product, as the demo shows it."""

    def prepare(self, stage: Stage) -> None:
        """Runs before the controller starts."""

    def show(self, stage: Stage) -> None:
        """Waits until the feature works, and prints what it did."""
