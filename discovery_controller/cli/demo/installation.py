"""The demo's Installation: from the catalog into the cluster, and safely out again."""

import asyncio
import hashlib
from importlib.resources import files

from rich.text import Text

from discovery_controller.cli.demo.stage import NAMESPACE, NotYet, Stage, ready_condition
from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.storage.publish import publish

_COMPONENT, _VERSION = "acme.org/promotions", "1.0.0"
_SOMEONE_ELSES = {
    "apiVersion": "promotions.acme.example/v1",
    "kind": "Coupon",
    "metadata": {"name": "made-by-hand"},
    "spec": {"percent": 50},
}


class Installations:
    def prepare(self, stage: Stage) -> None:
        manifests = (files(__package__) / "promotions.yaml").read_bytes()
        asyncio.run(publish(stage.registry.url, [_descriptor(manifests)], blobs=[manifests]))
        objects = (files(__package__) / "installation.yaml").read_text("utf-8")
        *_, self._installation = stage.plane.apply(objects, namespace=NAMESPACE)
        stage.flags.append("--controllers=repository,component,discovery,refresh,installation")

    def show(self, stage: Stage) -> None:
        stored = stage.when_ready(self._installation)
        records = [
            {field: entry[field] for field in ("kind", "name", "phase")}
            for entry in stored["status"]["inventory"]
        ]
        stage.print_ready(stored, records)
        if not stage.keep:
            self._show_deletion(stage)

    def _show_deletion(self, stage: Stage) -> None:
        def blocked() -> str:
            condition = ready_condition(stage.read(self._installation))
            if condition["reason"] != "DeletionBlocked":
                raise NotYet(f"the deletion is not blocked: {condition['message']}")
            return str(condition["message"])

        def gone() -> None:
            kind = self._installation["apiVersion"], self._installation["kind"]
            name = self._installation["metadata"]["name"]
            if stored := stage.plane.get(*kind, name, namespace=NAMESPACE):
                raise NotYet(f"the Installation stays: {ready_condition(stored)['message']}")

        say = stage.console.print
        [coupon] = stage.plane.apply(_SOMEONE_ELSES, namespace=NAMESPACE)
        stage.plane.delete(self._installation)
        say("\nSomeone adds a Coupon of their own, and the Installation is deleted.")
        say(Text.assemble(("DeletionBlocked", "yellow"), f"  {stage.wait_for(blocked)}"))
        stage.plane.delete(coupon)
        stage.wait_for(gone)
        say("They delete their Coupon, and the Installation goes with all that it installed.")


def _descriptor(manifests: bytes) -> Json:
    digest = hashlib.sha256(manifests).hexdigest()
    resource = {
        "name": "manifests",
        "version": _VERSION,
        "type": "kubernetesManifests",
        "relation": "local",
        "access": {
            "type": "localBlob",
            "localReference": f"sha256:{digest}",
            "mediaType": "application/yaml",
        },
        "digest": {
            "hashAlgorithm": "SHA-256",
            "normalisationAlgorithm": "genericBlobDigest/v1",
            "value": digest,
        },
    }
    component = {"name": _COMPONENT, "version": _VERSION, "provider": "acme.org"}
    return {"meta": {"schemaVersion": "v2"}, "component": {**component, "resources": [resource]}}
