"""A mutating webhook for Pods, as the API server's caller feels it."""

import asyncio
import base64
import ssl
import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import aiohttp

from discovery_controller.formats.json_types import Json
from discovery_controller.testing import ControlPlane, RequestError, free_port
from discovery_controller.testing.process import Process
from hack.bench.harness import Bench, BenchError, Row, Sample
from hack.bench.peers import CACHED_BYTECODE, go_program
from hack.bench.runtime.trial import Command
from hack.bench.usage import cpu_seconds

CALLS = 1000

_CONTENDERS = Path(__file__).parent / "contenders"
_PATH = "/api/v1/namespaces/default/pods?dryRun=All"
_VARIABLES = [{"name": f"SETTING_{number}", "value": "a value"} for number in range(10)]
_POD = {
    "metadata": {"name": "pod", "labels": {"app": "shop"}},
    "spec": {"containers": [{"name": n, "image": n, "env": _VARIABLES} for n in ("app", "proxy")]},
}


def admission(bench: Bench) -> Iterator[Row]:
    go = go_program("webhook", _CONTENDERS / "controller_runtime/webhook")
    commands: dict[str, Command] = {
        "ours": [sys.executable, _CONTENDERS / "ours_webhook.py"],
        "controller-runtime": [go],
    }
    with ControlPlane() as plane:
        for issued, name in zip(plane._authority.server(), ("tls.crt", "tls.key"), strict=True):
            issued.rename(plane.directory / name)
        ours, theirs = bench.alternate(
            {name: partial(_trial, plane, command) for name, command in commands.items()}
        ).values()
    for figure, label in (("p50", "Median"), ("p99", "p99"), ("cpu", "The webhook's CPU a call")):
        yield Row(label, ours[figure], "ms", None, "controller-runtime", theirs[figure])


def _trial(plane: ControlPlane, command: Command) -> Sample:
    def is_called() -> bool:
        try:
            return "seen" in plane.request("POST", _PATH, _POD)["metadata"]["labels"]
        except RequestError:
            return False

    port, environment = free_port(), {"KUBECONFIG": str(plane.kubeconfig), **CACHED_BYTECODE}
    plane.apply(_configuration(plane, port))
    line = [*command, str(port), plane.directory]
    with Process(line, log_file=plane.directory / "webhook.log", env=environment) as process:
        process.wait_until(is_called)
        before = cpu_seconds(process.pid)
        percentiles = statistics.quantiles(asyncio.run(_delays(plane)), n=100, method="inclusive")
        cpu = 1000 * (cpu_seconds(process.pid) - before) / CALLS
    return {"p50": percentiles[49], "p99": percentiles[98], "cpu": cpu}


async def _delays(plane: ControlPlane) -> list[float]:
    delays = []
    async with aiohttp.ClientSession(
        plane.url,
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.ca_file)),
        headers={"Authorization": f"Bearer {plane.token}"},
        raise_for_status=True,
    ) as session:
        for _ in range(CALLS):
            started = time.perf_counter()
            async with session.post(_PATH, json=_POD) as response:
                if b'"seen"' not in await response.read():
                    raise BenchError("the Pod came back without the webhook's label")
            delays.append(1000 * (time.perf_counter() - started))
    return delays


def _configuration(plane: ControlPlane, port: int) -> Json:
    bundle = base64.b64encode(plane.ca_file.read_bytes()).decode()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    webhook = {
        "name": "label.bench.example",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://127.0.0.1:{port}/mutate--v1-pod", "caBundle": bundle},
        "rules": [rule | {"operations": ["CREATE"]}],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "bench"},
        "webhooks": [webhook],
    }
