"""The demo's main part: publishes the catalog, and queries it with Discoveries."""

import asyncio
from importlib.resources import files

from rich import box
from rich.table import Table
from rich.text import Text

from discovery_controller.cli.demo.catalog import sample_catalog
from discovery_controller.cli.demo.stage import NAMESPACE, Json, Stage, ready_condition
from discovery_controller.ocm.publish import publish


class Discoveries:
    def prepare(self, stage: Stage) -> None:
        asyncio.run(publish(stage.registry.url, sample_catalog()))
        objects = (files(__package__) / "objects.yaml").read_text("utf-8")
        objects = objects.replace("REGISTRY_URL", stage.registry.url)
        self._applied = stage.plane.apply(objects, namespace=NAMESPACE)

    def show(self, stage: Stage) -> None:
        for stored in [stage.when_ready(applied) for applied in self._applied]:
            name = f"{stored['kind']} {stored['metadata']['name']}"
            message = ready_condition(stored)["message"]
            headline = Text.assemble((name, "bold"), "  ", ("Ready", "green"), f"  {message}")
            if stored["kind"] != "Discovery":
                stage.console.print(headline)
                continue
            question = stored["metadata"]["annotations"]["kubernetes.io/description"]
            stage.console.print()
            stage.console.print(headline)
            stage.console.print(Text(question, "italic"))
            stage.console.print(_table(stored["status"]["extracted"]))


def _table(records: list[Json]) -> Table:
    columns = sorted({key for record in records for key in record})
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for record in records:
        table.add_row(*(Text(str(record.get(column, ""))) for column in columns))
    return table
