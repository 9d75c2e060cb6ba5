"""kube-prometheus as an Installation, beside the commands that its own README gives."""

import base64
import gzip
import json
import time
from collections.abc import Iterator

from discovery_controller.formats.yaml.documents import load_documents
from discovery_controller.testing import eventually
from e2e.harness import cluster as shipped
from e2e.harness.controller import ControllerProcess
from e2e.installation.objects import make
from e2e.installation.site import Site
from e2e.operators.stand_in import standing_in
from hack.bench.harness import Bench, Row, Sample, say
from hack.bench.peers import CACHED_BYTECODE, ROOT
from hack.bench.usage import cpu_seconds

_SOURCE = "shared/data/operators/kube-prometheus-0.18.0.yaml.gz"
_FIRST = ("CustomResourceDefinition", "Namespace")


def kube_prometheus(bench: Bench) -> Iterator[Row]:
    if not (source := ROOT.parent / _SOURCE).exists():
        say(f"  skipped: the public data is not beside the checkout: ../{_SOURCE}")
        return
    packed = source.read_bytes()
    documents = [each.value for each in load_documents(gzip.decompress(packed))]
    parts = [
        "\n".join(json.dumps(each) for each in documents if (each["kind"] in _FIRST) == first)
        for first in (True, False)
    ]

    def ours() -> Sample:
        with shipped.new_control_plane() as plane:
            shipped.install(plane)
            flag, site = "--controllers=installation", Site(plane)
            data = {"all.yaml.gz": base64.b64encode(packed).decode()}
            site.apply(make("v1", "ConfigMap", "source", binaryData=data))
            kubeconfig, log = (
                shipped.controller_kubeconfig(plane, flag),
                plane.directory / "ours.log",
            )
            process = ControllerProcess(kubeconfig, flag, log_file=log, env=CACHED_BYTECODE)
            with process, standing_in(plane):
                process.wait_ready()
                started, cpu = time.monotonic(), cpu_seconds(process.pid)
                made = site.submit(source={"configMapRef": {"name": "source"}})
                eventually(lambda: site.reaches(made, "Ready"), timeout=300)
                return {
                    "seconds": time.monotonic() - started,
                    "cpu": cpu_seconds(process.pid) - cpu,
                }

    def kubectl() -> Sample:
        with shipped.new_control_plane() as plane, standing_in(plane):
            started = time.monotonic()
            plane.kubectl("apply", "--server-side", "-f-", input=parts[0])
            plane.kubectl("wait", "--for=condition=Established", "--all", "crd")
            plane.kubectl("apply", "--server-side", "-f-", input=parts[1])
            return {"seconds": time.monotonic() - started}

    mine, theirs = bench.alternate({"ours": ours, "kubectl": kubectl}).values()
    peer = "`kubectl apply --server-side`"
    yield Row("Time until Ready", mine["seconds"], "s", None, peer, theirs["seconds"])
    yield Row("CPU", mine["cpu"], "s")
