"""What the demo shows: Discoveries, a query through the aggregated API, and Installations."""

import asyncio
import hashlib
import sys
from collections.abc import Callable
from importlib.resources import files
from typing import TypeVar

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from discovery_controller.cli.demo.catalog import sample_catalog
from discovery_controller.formats.json_types import Json
from discovery_controller.lifecycle.readiness import condition_of
from discovery_controller.ocm.storage.artifact import pack_tar
from discovery_controller.ocm.storage.publish import publish
from discovery_controller.runtime import Key
from discovery_controller.runtime.aggregated import AggregatedApi
from discovery_controller.serving.bodies import API_VERSION
from discovery_controller.testing import ControlPlane, Registry, RequestError, eventually, free_port
from discovery_controller.testing.ports import LOOPBACK
from discovery_controller.testing.process import Process

T = TypeVar("T")

_NAMESPACE = "default"
_OBJECTS = f"/apis/{API_VERSION}/namespaces/{_NAMESPACE}"
RESULT_PATH = f"{_OBJECTS}/discoveries/charts/result"

_CHART_FILES = ("Chart.yaml", "values.yaml", "templates/cron-job.yaml")
_TIMEOUT_SECONDS = 90
_SERVICE = Key("kube-public", "discovery-controller-subresources")
_QUERY = {
    "resourceSelector": {"expression": 'resource.type == "pythonWheel"'},
    "extract": {
        "byResources": {
            "component": "component.name",
            "wheel": 'resource.name + "==" + resource.version',
        }
    },
}
_FOREIGN_COUPON = {
    "apiVersion": "promotions.acme.example/v1",
    "kind": "Coupon",
    "metadata": {"name": "made-by-hand"},
    "spec": {"percent": 50},
}


class Tour:
    """Publishes the sample components and applies the objects, before the controller starts."""

    def __init__(self, plane: ControlPlane, registry: Registry) -> None:
        self.controller: Process | None = None
        self._plane = plane
        # Addresses are too long for the 80 columns that rich assumes in a pipe.
        self._console = Console(highlight=False, width=None if sys.stdout.isatty() else 120)

        manifests = _asset("promotions.yaml").encode()
        chart = pack_tar({name: _asset(f"chart/{name}").encode() for name in _CHART_FILES})
        asyncio.run(publish(registry.url, sample_catalog()))
        asyncio.run(
            publish(registry.url, [_promotions(manifests, chart)], blobs=[manifests, chart])
        )
        self._objects = plane.apply(_asset("objects.yaml").replace("REGISTRY_URL", registry.url))
        *_, self._chart, self._installation = plane.apply(_asset("installation.yaml"))

        port = free_port()
        # With no nodes there are no endpoints, so the Service names this host instead.
        service = {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": _SERVICE.name, "namespace": _SERVICE.namespace},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        }
        api_service = AggregatedApi(API_VERSION).api_service(_SERVICE, port=port)
        _, self._api_service = plane.apply([service, api_service])
        self.controller_flags = (
            f"--subresource-bind-address={LOOPBACK}:{port}",
            "--controllers=repository,component,resource,discovery,refresh,installation",
            "--allow-unsandboxed-rendering",  # The one chart is our own.
        )

    def check_controller(self) -> None:
        if self.controller is not None and (code := self.controller.exit_code) is not None:
            raise click.ClickException(
                f"the controller exited with code {code}:\n{self.controller.log_tail()}"
            )

    def show_discoveries(self) -> None:
        for stored in [self._when_ready(applied) for applied in self._objects]:
            self._print_ready(stored, stored["status"].get("extracted"))

    def show_query(self) -> None:
        def answer() -> Json:
            conditions = self._read(self._api_service)["status"].get("conditions", [])
            if not any(each["status"] == "True" for each in conditions):
                raise AssertionError(f"the aggregated API is not available: {conditions}")
            path = f"{_OBJECTS}/components/shop/query"
            reply: Json = self._plane.request("POST", path, {"spec": _QUERY})
            return reply

        records = self._wait_for(answer)["items"]
        headline = Text.assemble(
            ("POST components/shop/query", "bold"), "  answered at once, with nothing stored"
        )
        self._print_records(headline, "Which Python packages do we ship?", records)

    def show_chart(self) -> None:
        stored = self._when_ready(self._chart)
        job = self._read(
            {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": stored["metadata"]}
        )
        pod = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]
        self._print_ready(stored, [{"image": each["image"]} for each in pod["containers"]])

    def show_installation(self) -> None:
        stored = self._when_ready(self._installation)
        records = [
            {field: entry[field] for field in ("kind", "name", "phase")}
            for entry in stored["status"]["inventory"]
        ]
        self._print_ready(stored, records)

    def show_deletion(self) -> None:
        def blocked() -> str:
            condition = condition_of(self._read(self._installation), "Ready")
            if condition["reason"] != "DeletionBlocked":
                raise AssertionError(f"the deletion is not blocked: {condition['message']}")
            return str(condition["message"])

        def gone() -> bool:
            if stored := self._read(self._installation):
                raise AssertionError(
                    f"the Installation stays: {condition_of(stored, 'Ready')['message']}"
                )
            return True

        say = self._console.print
        [coupon] = self._plane.apply(_FOREIGN_COUPON)
        self._plane.delete(self._installation)
        say("\nSomeone adds a Coupon of their own, and the Installation is deleted.")
        say(Text.assemble(("DeletionBlocked", "yellow"), f"  {self._wait_for(blocked)}"))
        self._plane.delete(coupon)
        self._wait_for(gone)
        say("They delete their Coupon, and the Installation goes with all that it installed.")

    def _print_ready(self, stored: Json, records: list[Json] | None) -> None:
        """Prints a Ready object and, if it has records, the question that they answer."""
        name = f"{stored['kind']} {stored['metadata']['name']}"
        message = condition_of(stored, "Ready")["message"]
        headline = Text.assemble((name, "bold"), "  ", ("Ready", "green"), f"  {message}")
        if records is None:
            self._console.print(headline)
        else:
            question = stored["metadata"]["annotations"]["kubernetes.io/description"]
            self._print_records(headline, question, records)

    def _print_records(self, headline: Text, question: str, records: list[Json]) -> None:
        columns = sorted({key for record in records for key in record})
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        for column in columns:
            table.add_column(column, overflow="fold")
        for record in records:
            table.add_row(*(Text(str(record.get(column, ""))) for column in columns))
        for line in (Text(), headline, Text(question, "italic"), table):
            self._console.print(line)

    def _when_ready(self, applied: Json) -> Json:
        """Returns the object once it is Ready at its current generation."""

        def ready() -> Json:
            stored = self._read(applied)
            condition = condition_of(stored, "Ready")
            current = condition.get("observedGeneration") == applied["metadata"]["generation"]
            if not current or condition["status"] != "True":
                name = f"{applied['kind']} {applied['metadata']['name']}"
                cause = condition.get("message", "it has no status")
                raise AssertionError(f"{name} is not Ready: {cause}")
            return stored

        return self._wait_for(ready)

    def _read(self, applied: Json) -> Json:
        """Returns the object as it is stored now, or an empty one if it is gone."""
        kind, name = (applied["apiVersion"], applied["kind"]), applied["metadata"]["name"]
        return self._plane.get(*kind, name, namespace=_NAMESPACE) or {}

    def _wait_for(self, attempt: Callable[[], T]) -> T:
        """Repeats `attempt` while it raises AssertionError or the API server refuses it."""

        def checked() -> T:
            self.check_controller()
            try:
                return attempt()
            except RequestError as error:
                raise AssertionError(str(error)) from None

        try:
            return eventually(checked, timeout=_TIMEOUT_SECONDS)
        except AssertionError as error:
            raise click.ClickException(str(error.__cause__)) from None


def _asset(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")


def _promotions(manifests: bytes, chart: bytes) -> Json:
    """The descriptor of the component that the Installations install."""

    def resource(name: str, type_: str, content: bytes, access: Json | None = None) -> Json:
        digest = hashlib.sha256(content).hexdigest()
        blob = {
            "type": "localBlob",
            "localReference": f"sha256:{digest}",
            "mediaType": "application/octet-stream",
        }
        return {
            "name": name,
            "version": "1.0.0",
            "type": type_,
            "relation": "local",
            "access": access or blob,
            "digest": {
                "hashAlgorithm": "SHA-256",
                "normalisationAlgorithm": "genericBlobDigest/v1",
                "value": digest,
            },
        }

    # As after a transfer, the image is in the component's own registry. It is made up.
    beside = {"type": "relativeOciReference", "reference": "images/newsletter:1.0.0"}
    resources = [
        resource("manifests", "kubernetesManifests", manifests),
        resource("newsletter-chart", "helmChart", chart),
        resource("newsletter-image", "ociImage", b"", beside),
    ]
    component = {"name": "acme.org/promotions", "version": "1.0.0", "provider": "acme.org"}
    return {"meta": {"schemaVersion": "v2"}, "component": {**component, "resources": resources}}
