"""The demo's main part: publishes the catalog, and queries it with Discoveries."""

import asyncio
from importlib.resources import files

from discovery_controller.cli.demo.catalog import sample_catalog
from discovery_controller.cli.demo.stage import NAMESPACE, Stage
from discovery_controller.ocm.storage.publish import publish


class Discoveries:
    def prepare(self, stage: Stage) -> None:
        asyncio.run(publish(stage.registry.url, sample_catalog()))
        objects = (files(__package__) / "objects.yaml").read_text("utf-8")
        objects = objects.replace("REGISTRY_URL", stage.registry.url)
        self._applied = stage.plane.apply(objects, namespace=NAMESPACE)

    def show(self, stage: Stage) -> None:
        for stored in [stage.when_ready(applied) for applied in self._applied]:
            stage.print_ready(stored, stored["status"].get("extracted"))
