"""Two real controller processes that serve the product's subresources."""

from contextlib import contextmanager
from typing import NamedTuple

from discovery_controller.testing import eventually, free_port
from e2e.harness.controller import ControllerProcess
from e2e.harness.manifests import kustomize, of_kind
from e2e.serving.proxy import Registration, direct, front_proxy_tls, registered

GROUP = "subresources.discovery-controller.dev"
ROOT = f"/apis/{GROUP}/v1alpha1"


class Replica:
    def __init__(self, process: ControllerProcess, port, tls):
        self.process = process
        self.port = port
        self._tls = tls

    def call(self, path, body=None, **options):
        """As the API server would call it."""
        return direct(self.port, ROOT + path, body, tls=self._tls, **options)

    def metric(self, name, **labels):
        return self.process.metrics().total(f"discovery_controller_{name}", **labels)

    def answered(self, resource):
        return self.metric("aggregated_requests_total", resource=resource)

    def evaluations(self):
        return self.metric("pipeline_stage_duration_seconds_count", stage="extract")


class Served(NamedTuple):
    api: Registration
    leader: Replica
    standby: Replica

    def route_to(self, replica):
        """Returns once calls through the API server arrive there."""
        self.api.route_to(replica.port)
        before = replica.answered("components/graph")

        def arrives():
            self.api.call("/namespaces/default/components/absent/graph")
            return replica.answered("components/graph") > before

        eventually(arrives)


@contextmanager
def replicas_on(plane, start):
    ports = free_port(), free_port()
    [api_service] = of_kind(kustomize("overlays/subresources"), "APIService")
    api_service["spec"]["service"]["port"] = ports[0]
    with registered(plane, api_service) as api:
        # Together, so that they race to create the certificates.
        processes = [
            start("--leader-elect", f"--subresource-bind-address=127.0.0.1:{port}", wait=False)
            for port in ports
        ]
        replicas = [
            Replica(process.wait_ready(), port, front_proxy_tls(plane))
            for process, port in zip(processes, ports, strict=True)
        ]
        eventually(lambda: any(process.is_leader() for process in processes))
        eventually(api.answers)
        yield Served(api, *sorted(replicas, key=lambda each: not each.process.is_leader()))
