"""What the parts of the demo share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from discovery_controller.formats.json_types import Json
from discovery_controller.testing import ControlPlane, Registry, RequestError
from discovery_controller.testing.process import Process

T = TypeVar("T")

NAMESPACE = "default"
_PATIENCE_SECONDS = 90


class NotYet(Exception):
    """Says what is still being waited for."""


@dataclass(slots=True)
class Stage:
    plane: ControlPlane
    registry: Registry
    console: Console
    """Standard output, for results."""
    keep: bool
    """Whether the user will explore afterwards."""
    flags: list[str] = field(default_factory=list)
    """Arguments of `run`, which a part may add to while it prepares."""
    controller: Process | None = None

    def check_controller(self) -> None:
        if self.controller is not None and (code := self.controller.exit_code) is not None:
            raise click.ClickException(
                f"the controller exited with code {code}:\n{self.controller.log_tail()}"
            )

    def print_ready(self, stored: Json, records: list[Json] | None) -> None:
        """A Ready object and, if it has records, the question that they answer."""
        name = f"{stored['kind']} {stored['metadata']['name']}"
        message = ready_condition(stored)["message"]
        headline = Text.assemble((name, "bold"), "  ", ("Ready", "green"), f"  {message}")
        if records is None:
            self.console.print(headline)
        else:
            question = stored["metadata"]["annotations"]["kubernetes.io/description"]
            self.print_records(headline, question, records)

    def print_records(self, headline: Text, question: str, records: list[Json]) -> None:
        columns = sorted({key for record in records for key in record})
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        for column in columns:
            table.add_column(column, overflow="fold")
        for record in records:
            table.add_row(*(Text(str(record.get(column, ""))) for column in columns))
        for line in (Text(), headline, Text(question, "italic"), table):
            self.console.print(line)

    def when_ready(self, applied: Json) -> Json:
        """The object once it is Ready at its current generation."""

        def ready() -> Json:
            stored = self.read(applied)
            condition = ready_condition(stored)
            current = condition.get("observedGeneration") == stored["metadata"]["generation"]
            if not current or condition["status"] != "True":
                cause = condition.get("message", "it has no status")
                raise NotYet(f"{stored['kind']} {stored['metadata']['name']} is not Ready: {cause}")
            return stored

        return self.wait_for(ready)

    def read(self, applied: Json) -> Json:
        name = applied["metadata"]["name"]
        path = self.plane.path(applied["apiVersion"], applied["kind"], name, namespace=NAMESPACE)
        stored: Json = self.plane.request("GET", path)
        return stored

    def wait_for(self, attempt: Callable[[], T]) -> T:
        """Repeats `attempt` while it raises `NotYet` or the API server refuses it."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            self.check_controller()
            try:
                return attempt()
            except (NotYet, RequestError) as error:
                if time.monotonic() > deadline:
                    raise click.ClickException(str(error)) from None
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
