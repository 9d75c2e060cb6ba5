"""A real control plane, and a namespace on it with the real controller process."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from discovery_controller.api import Discovery
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime import Client, ClusterConfig
from discovery_controller.testing import ControlPlane
from e2e.discovery.tenant import Tenant
from e2e.harness import cluster as shipped
from e2e.harness.controller import ControllerProcess
from hack.bench.discovery.registry import Catalogs, catalogs
from hack.bench.harness import Bench, BenchError
from hack.bench.peers import CACHED_BYTECODE

_CREATORS = 16
_DEADLINE_SECONDS = 900


@dataclass(frozen=True)
class Cluster:
    plane: ControlPlane
    store: Catalogs

    def tenant(self, url: str) -> Any:
        """A new namespace with a Repository."""
        tenant = Tenant(self.plane, self.plane.create_namespace("bench"), url)
        tenant.repository()
        return tenant

    @contextmanager
    def controller(self, tenant: Any, *flags: str) -> Iterator[Any]:
        """A ready process for that namespace alone, as the shipped account."""
        with ControllerProcess(
            shipped.controller_kubeconfig(self.plane),
            f"--namespace={tenant.namespace}",
            f"--registry-ca-file={self.store.ca_file}",
            *flags,
            log_file=self.store.scratch / "controller.log",
            env=CACHED_BYTECODE,
        ) as process:
            yield process.wait_ready()

    def create_discoveries(self, tenant: Any, queries: Sequence[Mapping[str, Any]]) -> None:
        served, path = Discovery.resource_type, self._collection(tenant)
        kind = {"apiVersion": served.api_version, "kind": served.kind}

        async def create(client: Client, numbers: range) -> None:
            for number in numbers:
                metadata = {"name": f"query-{number}"}
                spec = {"componentRef": {"name": "app"}, **queries[number]}
                await client.request(
                    "POST", path, body={**kind, "metadata": metadata, "spec": spec}
                )

        async def create_all() -> None:
            async with Client(ClusterConfig.load(self.plane.kubeconfig)) as client:
                shares = (range(first, len(queries), _CREATORS) for first in range(_CREATORS))
                await asyncio.gather(*(create(client, share) for share in shares))

        asyncio.run(create_all())

    def check_statuses(self, tenant: Any, count: int, *, version: str, resolved: int) -> None:
        """Reads back from the API server that each Discovery describes that graph."""
        stored: list[Json] = self.plane.request("GET", self._collection(tenant))["items"]
        summaries = [each.get("status", {}).get("summary") for each in stored]
        done = sum(
            (summary["root"]["version"], summary["counts"]["resolved"]) == (version, resolved)
            for summary in filter(None, summaries)
        )
        if done != count:
            raise BenchError(f"{done} of {count} Discoveries describe the graph at {version}")

    def _collection(self, tenant: Any) -> str:
        served = Discovery.resource_type
        return self.plane.path(served.api_version, served.kind, namespace=tenant.namespace)


def wait_for_successes(controller: Any, count: int) -> None:
    """Until the process has logged so many results. Scraping it instead would cost it CPU."""
    deadline = time.monotonic() + _DEADLINE_SECONDS
    seen, unfinished = 0, b""
    with controller.log_file.open("rb") as log:
        while seen < count:
            if time.monotonic() > deadline or controller.exit_code is not None:
                raise BenchError(f"{seen} of {count} results came:\n{controller.log_tail()}")
            time.sleep(0.02)
            lines, _, unfinished = (unfinished + log.read()).rpartition(b"\n")
            seen += lines.count(b"discovery succeeded")


@contextmanager
def cluster(bench: Bench) -> Iterator[Cluster]:
    store = bench.shared(catalogs)
    with ControlPlane() as plane:
        shipped.install(plane)
        yield Cluster(plane, store)
