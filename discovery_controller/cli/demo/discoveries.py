"""The demo's main part: publishes the catalog, and queries it with Discoveries."""

import asyncio
from importlib.resources import files

from rich.text import Text

from discovery_controller.cli.demo.catalog import sample_catalog
from discovery_controller.cli.demo.stage import NAMESPACE, Stage, ready_condition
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
            stage.print_records(headline, question, stored["status"]["extracted"])
