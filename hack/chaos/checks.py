"""What must hold once the faults have stopped."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from click.testing import CliRunner

from discovery_controller.cli import main
from discovery_controller.formats.json_types import Json
from discovery_controller.testing import ControlPlane
from hack.chaos.workload import API_VERSION, DISCOVERIES, KINDS, Workload

_MEMORY_SLACK = 1.10
_COUNT_SLACK = 4


def stored(plane: ControlPlane, kind: str) -> list[Json]:
    return list(plane.request("GET", plane.path(API_VERSION, kind))["items"])


def name_of(item: Json) -> str:
    return f"{item['kind']} {item['metadata']['namespace']}/{item['metadata']['name']}"


def differences(plane: ControlPlane, workload: Workload, registry_url: str) -> Iterator[str]:
    """Where the cluster differs from what `query` computes for each spec."""
    objects = {kind: stored(plane, kind) for kind in KINDS}
    for item in (item for items in objects.values() for item in items):
        if "deletionTimestamp" in item["metadata"]:
            yield f"{name_of(item)} is held by {item['metadata']['finalizers']}"
    if len(objects["Discovery"]) != DISCOVERIES:
        yield f"there are {len(objects['Discovery'])} Discoveries"
    # Most queries are valid. If all of them failed alike in `query`, no payload would be compared.
    ready = sum(_ready(item["status"]).get("status") == "True" for item in objects["Discovery"])
    if ready < DISCOVERIES // 2:
        yield f"only {ready} Discoveries are Ready"
    roots = {
        (item["metadata"]["namespace"], item["metadata"]["name"]): (
            f"{registry_url}//{item['spec']['component']}:{workload.version_wanted(item)}"
        )
        for item in objects["Component"]
    }
    for item in objects["Discovery"]:
        metadata, spec = item["metadata"], item["spec"]
        root = roots[metadata["namespace"], spec["componentRef"]["name"]]
        expected, found = _gist(_query(root, json.dumps(spec))), _gist(item["status"])
        if _ready(item["status"]).get("observedGeneration") != metadata["generation"]:
            yield f"{name_of(item)} is not at generation {metadata['generation']}"
        elif unequal := [field for field in expected if found.get(field) != expected[field]]:
            yield f"{name_of(item)} differs in {unequal}: {found['reason']}: {found['message']}"


@cache
def _query(root: str, spec: str) -> Json:
    discovery = {"apiVersion": API_VERSION, "kind": "Discovery", "spec": json.loads(spec)}
    result = CliRunner().invoke(
        main, ["query", root, "-f", "-", "-o", "json"], json.dumps(discovery)
    )
    return dict(json.loads(result.stdout))


def _ready(status: Json) -> Json:
    return next((found for found in status.get("conditions", ()) if found["type"] == "Ready"), {})


def _gist(status: Json) -> Json:
    ready = _ready(status)
    gist = {"reason": ready.get("reason"), "message": ready.get("message")}
    if ready.get("status") == "True":
        gist |= {field: status.get(field) for field in ("components", "extracted", "graphHash")}
        gist["counts"] = status["summary"]["counts"]
    return gist


@dataclass(frozen=True)
class Footprint:
    tasks: float
    descriptors: float
    """Open files, nearly all of them sockets."""
    mebibytes: float

    @classmethod
    def of(cls, process: Any) -> "Footprint":
        metrics = process.metrics()
        return cls(
            metrics.total("discovery_controller_asyncio_tasks"),
            metrics.total("process_open_fds"),
            round(metrics.total("process_resident_memory_bytes") / 2**20, 1),
        )

    def least(self, other: "Footprint") -> "Footprint":
        return Footprint(*map(min, vars(self).values(), vars(other).values()))

    def growth_since(self, before: "Footprint") -> Iterator[str]:
        allowed = {
            "tasks": before.tasks + _COUNT_SLACK,
            "descriptors": before.descriptors + _COUNT_SLACK,
            "mebibytes": before.mebibytes * _MEMORY_SLACK,
        }
        for name, most in allowed.items():
            if getattr(self, name) > most:
                yield f"{name} grew from {getattr(before, name):g} to {getattr(self, name):g}"

    def __str__(self) -> str:
        return f"{self.tasks:g} tasks, {self.descriptors:g} open files, {self.mebibytes:g} MiB"
