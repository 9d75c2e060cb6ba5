"""The demo's aggregated API: a query that is answered at once, with nothing stored."""

from rich.text import Text

from discovery_controller.cli.demo.stage import NAMESPACE, NotYet, Stage
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime import Key
from discovery_controller.runtime.aggregated import AggregatedApi
from discovery_controller.serving.bodies import API_VERSION
from discovery_controller.testing import free_port
from discovery_controller.testing.ports import LOOPBACK

_OBJECTS = f"/apis/{API_VERSION}/namespaces/{NAMESPACE}"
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

RESULT_PATH = f"{_OBJECTS}/discoveries/charts/result"


class Subresources:
    def prepare(self, stage: Stage) -> None:
        port = free_port()
        # With no nodes there are no endpoints, so the Service names this host instead.
        service = {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": _SERVICE.name, "namespace": _SERVICE.namespace},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        }
        api_service = AggregatedApi(API_VERSION).api_service(_SERVICE, port=port)
        _, self._api_service = stage.plane.apply([service, api_service])
        stage.flags.append(f"--subresource-bind-address={LOOPBACK}:{port}")

    def show(self, stage: Stage) -> None:
        def answer() -> Json:
            conditions = stage.read(self._api_service)["status"].get("conditions", [])
            if not any(each["status"] == "True" for each in conditions):
                raise NotYet(f"the aggregated API is not available: {conditions}")
            path = f"{_OBJECTS}/components/shop/query"
            reply: Json = stage.plane.request("POST", path, {"spec": _QUERY})
            return reply

        records = stage.wait_for(answer)["items"]
        headline = Text.assemble(
            ("POST components/shop/query", "bold"), "  answered at once, with nothing stored"
        )
        stage.print_records(headline, "Which Python packages do we ship?", records)
