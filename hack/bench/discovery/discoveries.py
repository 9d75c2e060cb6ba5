"""Many Discoveries on the real controller process."""

import itertools
import json
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from hack.bench.discovery import graphs
from hack.bench.discovery.cluster import Cluster, cluster, wait_for_successes
from hack.bench.discovery.stalls import longest_stalls
from hack.bench.discovery.walks import tenfold_rows
from hack.bench.harness import Bench, Row, Sample, at_most, counted, say
from hack.bench.peers import ROOT
from hack.bench.usage import cpu_seconds, peak_resident_mib

_GARDENER = "shared/data/descriptors/gardener-graph.v2.jsonl"
_LARGE = "acme.test/operating-system"
_LARGE_BYTES = 884_000
_VERSIONS = 1_000
_SMALL_GRAPH = 10
_LARGE_RESULT_VERSIONS = 100
_IMAGE_FIELDS = {
    "component": "component.name",
    "name": "resource.name",
    "version": "resource.version",
    "image": "resource.access.imageReference",
}


def _images_of(service: int) -> graphs.Json:
    return {
        "componentSelector": {"expression": f"identity.name == 'acme.test/service-{service}'"},
        "extract": {"byResources": _IMAGE_FIELDS},
    }


def shared_walk(bench: Bench) -> Iterator[Row]:
    on = bench.shared(cluster)
    path = on.store.tree(_VERSIONS)

    def run(count: int) -> Sample:
        tenant = on.tenant(on.store.distant(path))
        with on.controller(tenant) as controller:
            tenant.settled(tenant.component(component=graphs.ROOT, semver=graphs.VERSION))
            idle, before = peak_resident_mib(controller.pid), len(on.store.reads(path))
            started, cpu = time.monotonic(), cpu_seconds(controller.pid)
            on.create_discoveries(tenant, [_images_of(number) for number in range(count)])
            wait_for_successes(controller, count)
            sample = {
                "seconds": time.monotonic() - started,
                "cpu": cpu_seconds(controller.pid) - cpu,
                "memory": peak_resident_mib(controller.pid) - idle,
            }
            walked = len(on.store.reads(path))
            sample["requests"] = counted("requests", walked - before, least=_VERSIONS)
            on.check_statuses(tenant, count, version=graphs.VERSION, resolved=_VERSIONS)
            tenant.component(component=graphs.ROOT, semver=graphs.NEXT_VERSION)
            wait_for_successes(controller, 2 * count)
            on.check_statuses(tenant, count, version=graphs.NEXT_VERSION, resolved=_VERSIONS + 1)
        below = sum(f"/{graphs.ROOT}/" not in read for read in on.store.reads(path)[walked:])
        return {**sample, "below": counted("requests for the new child", below, least=1)}

    contenders = {"one": partial(run, 1), "200": partial(run, 200)}
    one, many = bench.alternate(contenders, counts=["requests", "below"]).values()
    yield Row("registry requests", many["requests"], "", at_most(1.1), "one", one["requests"])
    yield Row("resident growth", many["memory"], "MiB", at_most(2), "one", one["memory"])
    yield Row("time", many["seconds"], "s", None, "one", one["seconds"])
    yield Row("new root with a new child: requests below it", many["below"], "", at_most(10))


def large_results(bench: Bench) -> Iterator[Row]:
    on = bench.shared(cluster)
    url = on.store.near(on.store.tree(_LARGE_RESULT_VERSIONS))

    def run(count: int) -> Sample:
        tenant = on.tenant(url)
        with on.controller(tenant, "--controllers=repository,component"):
            tenant.settled(tenant.component(component=graphs.ROOT, semver=graphs.VERSION))
        on.create_discoveries(tenant, [{}] * count)
        with on.controller(tenant) as controller:
            wait_for_successes(controller, count)
            memory = peak_resident_mib(controller.pid)
        on.check_statuses(tenant, count, version=graphs.VERSION, resolved=_LARGE_RESULT_VERSIONS)
        tenant.clear()
        return {"memory": memory}

    few, many = bench.alternate({"10": partial(run, 10), "100": partial(run, 100)}).values()
    yield Row("peak resident", many["memory"], "MiB", at_most(1.25), "10", few["memory"])


def many_discoveries(bench: Bench) -> Iterator[Row]:
    """A new process finds a new root version, so each run has every status to write."""
    on = bench.shared(cluster)
    url = on.store.near(on.store.tree(_SMALL_GRAPH))

    def runs(count: int) -> Iterator[Sample]:
        tenant = on.tenant(url)
        on.create_discoveries(tenant, [_images_of(n % _SMALL_GRAPH) for n in range(count)])
        roots = (graphs.VERSION, _SMALL_GRAPH), (graphs.NEXT_VERSION, _SMALL_GRAPH + 1)
        for version, resolved in itertools.cycle(roots):
            with on.controller(tenant, "--controllers=repository,component"):
                wanted = {"component": graphs.ROOT, "semver": version, "downgradePolicy": "Allow"}
                tenant.settled(tenant.component(**wanted))
            started = time.monotonic()
            with on.controller(tenant) as controller:
                wait_for_successes(controller, count)
                sample = {
                    "seconds": time.monotonic() - started,
                    "cpu": cpu_seconds(controller.pid),
                    "memory": peak_resident_mib(controller.pid),
                }
            on.check_statuses(tenant, count, version=version, resolved=resolved)
            yield sample

    contenders = {f"{count:,}": runs(count).__next__ for count in (1_000, 10_000)}
    yield from tenfold_rows(*bench.alternate(contenders).values())


def gardener(bench: Bench) -> Iterator[Row]:
    if not (source := ROOT.parent / _GARDENER).exists():
        say(f"  skipped: the public data is not beside the checkout: ../{_GARDENER}")
        return
    on = bench.shared(cluster)
    graph = [json.loads(line) for line in source.read_text().splitlines()]
    on.store.push("gardener", graph, "cnudie")
    on.store.push("gardener", [graphs.large_descriptor(_LARGE, _LARGE_BYTES)], "yaml+tar")
    samples: list[Sample] = []

    def run() -> Sample:
        samples.append(_gardener_run(on, graph))
        return samples[-1]

    def worst(figure: str) -> float:
        return 1000 * max(sample[figure] for sample in samples)

    [ours] = bench.alternate({"ours": run}).values()
    yield Row("peak resident", ours["memory"], "MiB", at_most(256))
    yield Row("longest event-loop stall of any run", worst("stall"), "ms", at_most(250))
    yield Row("the same in CPU time", worst("stall_cpu"), "ms")
    yield Row("CPU", ours["cpu"], "s")


def _gardener_run(on: Cluster, graph: list[graphs.Json], count: int = 1_000) -> Sample:
    root = graph[0]["component"]
    tenant = on.tenant(on.store.distant("gardener"))
    with on.controller(tenant, "--controllers=repository,component"):
        tenant.settled(tenant.component(component=root["name"], semver=root["version"]))
    on.create_discoveries(tenant, [_gardener_query(number) for number in range(count)])
    with on.controller(tenant, "--pipeline=hack.bench.discovery.stalls:watch") as controller:
        wait_for_successes(controller, 1)
        tenant.settled(tenant.component("large", component=_LARGE, semver=graphs.VERSION))
        wait_for_successes(controller, count)
        sample = {
            "cpu": cpu_seconds(controller.pid),
            "memory": peak_resident_mib(controller.pid),
            **longest_stalls(controller.log()),
        }
    on.check_statuses(tenant, count, version=root["version"], resolved=len(graph))
    return sample


def _gardener_query(number: int) -> dict[str, Any]:
    """One in twenty publishes all descriptors whole. The others list images, or components."""
    if number % 20 == 0:
        return {}
    if number % 2 == 0:
        return {"extract": {"byComponents": {"name": "component.name", "parents": "parents"}}}
    return {
        "resourceSelector": {"expression": "resource.type == 'ociImage'"},
        "extract": {"byResources": _IMAGE_FIELDS},
    }
