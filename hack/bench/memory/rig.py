"""One controller process for all namespaces, and a registry that a load fills and slows down."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from discovery_controller.testing import ControlPlane, eventually, free_port
from e2e.discovery.tenant import Tenant
from e2e.harness import cluster as shipped
from e2e.harness.controller import ControllerProcess
from e2e.harness.manifests import kustomize, of_kind
from e2e.serving.proxy import front_proxy_tls, registered
from e2e.serving.replicas import Replica
from hack.bench.discovery.graphs import Json
from hack.bench.harness import BenchError
from hack.bench.peers import CACHED_BYTECODE
from tests.ocm.scripted_registry import ScriptedRegistry

DEADLINE_SECONDS = 900


@dataclass
class Rig:
    plane: ControlPlane
    scale: float
    """1 gives the loads at full size. It shrinks sizes, and leaves the numbers of objects."""
    stack: ExitStack
    replica: Any
    alone: bool = True

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))

    def registry(self) -> Any:
        """Each load has its own, as its tenants would."""
        return self.stack.enter_context(ScriptedRegistry())

    def tenant(self, url: str) -> Any:
        tenant = Tenant(self.plane, self.plane.create_namespace("load"), url)
        self.stack.callback(tenant.clear)
        return tenant

    def reaches(self, tenant: Any, obj: Json, reason: str = "Succeeded") -> Json:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while True:
            status: Json = tenant.read(obj).get("status", {})
            ready = [each for each in status.get("conditions", ()) if each["type"] == "Ready"]
            if ready and ready[0]["reason"] == reason:
                return status
            refused = re.search("limit of|ExtractFailed|'Error'", str(ready))
            if refused or time.monotonic() > deadline or self.replica.process.exit_code is not None:
                raise BenchError(f"{obj['kind']} is {ready}:\n{self.replica.process.log_tail()}")
            time.sleep(0.2)

    def lease(self) -> Json:
        names = "coordination.k8s.io/v1", "Lease", "discovery-controller"
        spec: Json = (self.plane.get(*names, namespace=shipped.SYSTEM_NAMESPACE) or {})["spec"]
        return spec | {"renewTime": None}


# A load prepares its input, and returns what sets it off and checks its result.
Load = Callable[[Rig], Callable[[], object]]


@contextmanager
def running(plane: ControlPlane, scale: float, log_file: Path, *more: str) -> Iterator[Rig]:
    port = free_port()
    flags = ["--leader-elect", "--controllers=all", f"--subresource-bind-address=127.0.0.1:{port}"]
    [api_service] = of_kind(kustomize("overlays/subresources"), "APIService")
    api_service["spec"]["service"]["port"] = port
    kubeconfig = shipped.controller_kubeconfig(plane, *flags)
    with ExitStack() as stack:
        stack.callback(shipped.remove_our_objects, plane)
        api = stack.enter_context(registered(plane, api_service))
        process = ControllerProcess(
            kubeconfig, *flags, *more, log_file=log_file, env=CACHED_BYTECODE
        )
        stack.enter_context(process).wait_ready()
        eventually(lambda: process.is_leader() and api.answers())
        yield Rig(plane, scale, stack, Replica(process, port, front_proxy_tls(plane)))
