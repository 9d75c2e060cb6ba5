"""Legal inputs that strain the process. Each checks its own result.

The size of a graph is the memory of its parsed descriptors, as for the limit on graphs.
"""

import hashlib
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import orjson
from aiohttp import web

from discovery_controller.api import Installation
from discovery_controller.concurrency.lru import memory_of
from discovery_controller.formats.sizes import MIB
from discovery_controller.testing.http import exchange
from e2e.installation.objects import binding
from e2e.serving.proxy import ADMIN, front_proxy_tls
from e2e.serving.replicas import ROOT
from hack.bench.discovery.graphs import VERSION, Json, descriptor
from hack.bench.harness import BenchError
from hack.bench.memory.rig import DEADLINE_SECONDS, Load, Rig
from tests.lifecycle.archives import tgz
from tests.ocm.repository.reading import http, ocmconfig

_NAMES = {"byComponents": {"name": "component.name"}}
_RESOURCE_BYTES = 820


def _expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchError(f"{what}: {str(found)[:500]}, and not {wanted}")


def _fan(registry: Any, root: str, count: int, **fields: object) -> None:
    """A root with `count` children that all have these fields."""
    names = [f"{root}/part-{number}" for number in range(count)]
    for name in names:
        child = descriptor(name, resources=0)
        registry.add(child | {"component": child["component"] | fields})
    registry.add(descriptor(root, resources=0, children=names))


def _resources(size: int) -> list[Json]:
    """Ordinary ones, whose JSON has about that many bytes."""
    filled = descriptor("acme.test/filler", resources=max(1, size // _RESOURCE_BYTES))
    resources: list[Json] = filled["component"]["resources"]
    return resources[: max(1, len(resources) * size // len(orjson.dumps(resources)))]


def _in_memory(size: int) -> list[Json]:
    """Resources that take that many bytes once they are parsed."""
    resources = _resources(size)
    return resources[
        : max(1, len(resources) * size // memory_of(orjson.loads(orjson.dumps(resources))))
    ]


def _following(rig: Rig, registry: Any, root: str, **settings: object) -> Any:
    tenant = rig.tenant(registry.url)
    config = [tenant.config_map("http", ocmconfig(http(**settings)))] if settings else []
    tenant.ready_component(*config, component=root)
    return tenant


def _list_names(rig: Rig, tenants: Sequence[Any], count: int, extract: Json = _NAMES) -> None:
    for tenant, discovery in [(each, each.discovery(extract=extract)) for each in tenants]:
        names = {record["name"] for record in rig.reaches(tenant, discovery)["extracted"]}
        _expect("components", len(names), count + 1)


def many_graphs(rig: Rig) -> Callable[[], object]:
    registry, resources, count = rig.registry(), _in_memory(MIB), rig.scaled(64)
    roots = [f"acme.test/product-{number}" for number in range(24)]
    for root in roots:
        _fan(registry, root, count, resources=resources)
    return partial(_list_names, rig, [_following(rig, registry, root) for root in roots], count)


def integers(rig: Rig) -> Callable[[], object]:
    registry, count = rig.registry(), rig.scaled(500)
    numbers = list(range(10**6, 10**6 + MIB // 8))
    numbers = numbers[: len(numbers) * MIB // memory_of(orjson.loads(orjson.dumps(numbers)))]
    _fan(registry, "acme.test/numbers", count, labels=[{"name": "numbers", "value": numbers}])
    # This form has all descriptors bound at once.
    together = {"expression": "components.map(c, {'name': c.component.name})"}
    tenant = _following(rig, registry, "acme.test/numbers")
    return partial(_list_names, rig, [tenant], count, together)


def large_sources(rig: Rig) -> Callable[[], object]:
    registry, count = rig.registry(), rig.scaled(2000)
    lines = "".join(
        f"  key-{key:03}: {hashlib.sha512(b'%d' % key).hexdigest()}\n" for key in range(222)
    )
    header = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c-{}}}\ndata:\n"
    tenants = []
    for name in ("first", "second"):
        text = "".join(header.format(f"{name}-{number}") + lines for number in range(count))
        blob = tgz({"all.yaml": text})
        access = {
            "type": "localBlob",
            "localReference": f"sha256:{hashlib.sha256(blob).hexdigest()}",
        }
        resource = {"name": "manifests", "version": VERSION, "type": "directoryTree"}
        resource |= {"relation": "local"}
        root = descriptor(f"acme.test/{name}", resources=0)
        root["component"]["resources"] = [
            {**resource, "access": access | {"mediaType": "application/x-tar"}}
        ]
        registry.add(root, blobs=[blob])
        tenants.append(tenant := _following(rig, registry, f"acme.test/{name}"))
        rights = binding("ClusterRoleBinding", tenant.namespace, "cluster-admin", tenant.namespace)
        rig.plane.apply(rights)

    def run() -> None:
        source = {"ocm": {"componentRef": {"name": "app"}, "resource": {"name": "manifests"}}}
        for tenant, made in [
            (t, t.apply(Installation, "all", {"source": source})) for t in tenants
        ]:
            _expect("objects", len(rig.reaches(tenant, made, "Ready")["inventory"]), count)

    return run


def large_answers(rig: Rig) -> Callable[[], object]:
    registry, count = rig.registry(), rig.scaled(57)
    _fan(registry, "acme.test/asked", count, resources=_resources(MIB))
    tenants = [_following(rig, registry, "acme.test/asked") for _ in range(16)]

    def ask(tenant: Any) -> None:
        path = f"{ROOT}/namespaces/{tenant.namespace}/components/app/query"
        call = partial(exchange, rig.replica.port, path, method="POST", body=b'{"spec": {}}')
        deadline, tls = time.monotonic() + DEADLINE_SECONDS, front_proxy_tls(rig.plane)
        # A call that has waited for memory for 55 s is told so, and a client calls again.
        while (answer := call(headers=ADMIN, tls=tls)).code == 504 and time.monotonic() < deadline:
            pass
        # Parsing the answer would hold up this process's registries for seconds.
        found = answer.body.count(b'"schemaVersion"') if answer.body.endswith(b"]}") else answer
        _expect("components", found, count + 1)

    return lambda: _at_once([partial(ask, tenant) for tenant in tenants])


def many_tags(rig: Rig) -> Callable[[], object]:
    registry, count = rig.registry(), rig.scaled(100_000)
    registry.add(descriptor("acme.test/tagged", "2.0.0", resources=1))
    [tags] = registry.manifests.values()
    tags |= {f"1.{number // 300}.{number % 300}": b"" for number in range(count - 1)}
    tenant = rig.tenant(registry.url)
    tenant.settled(tenant.repository())

    def run() -> None:
        wanted = {"component": "acme.test/tagged", "semver": ">=1.0.0"}
        for made in [tenant.component(f"c-{number}", **wanted) for number in range(50)]:
            _expect("version", rig.reaches(tenant, made)["component"]["version"], "2.0.0")

    return run


def rate_limited(rig: Rig) -> Callable[[], object]:
    """At full size the graph is nearly twice the cache."""
    registry, count, left = rig.registry(), 600, 400
    # One long string takes as much room in the cache as it does when it is parsed.
    labels = [{"name": "notes", "value": "n" * rig.scaled(400_000)}]
    _fan(registry, "acme.test/limited", count, labels=labels)
    tenant, closed_until = _following(rig, registry, "acme.test/limited"), 0.0

    async def limit(_: web.Request) -> web.Response | None:
        nonlocal left, closed_until
        if time.monotonic() < closed_until:
            return web.Response(status=429, headers={"Retry-After": "4"})
        if (left := left - 1) == 0:
            left, closed_until = 400, time.monotonic() + 3.5
        return None

    def run() -> None:
        registry.on(limit)
        _list_names(rig, [tenant], count)
        served = sum(seen.status == 200 for seen in registry.requests)
        # Beside other loads, what it has fetched may have to give way.
        if registry.count() == served or (rig.alone and served > 2.5 * count):
            raise BenchError(f"{served} of {registry.count()} requests were served")

    return run


def hung_child(rig: Rig) -> Callable[[], object]:
    registry = rig.registry()
    _fan(registry, "acme.test/hung", 1)
    tenant = _following(rig, registry, "acme.test/hung", timeout="3s", retry={"maxRetries": -1})

    def run() -> None:
        registry.hang(path="/part-0/")
        made = [tenant.discovery(f"d-{number}", extract=_NAMES) for number in range(160)]
        for each in made:
            rig.reaches(tenant, each, "ResolutionFailed")
        registry.heal()
        for each in made:
            _expect("records", len(rig.reaches(tenant, each)["extracted"]), 2)

    return run


LOADS: dict[str, tuple[str, Load]] = {
    "graphs": ("24 namespaces with a graph of 64 MiB each", many_graphs),
    "integers": ("One graph of 500 MiB whose labels hold integers", integers),
    "sources": ("Two Installations of 2,000 objects in 60 MiB", large_sources),
    "answers": ("16 aggregated queries with results of 57 MiB", large_answers),
    "tags": ("50 Components on one list of 100,000 tags", many_tags),
    "limited": ("A graph larger than the cache, rate-limited", rate_limited),
    "hung": ("160 Discoveries over one hung child", hung_child),
}


def mix(rig: Rig, seed: int = 1) -> list[float]:
    """All loads at once. Returns the seconds that each new Discovery of a small neighbour took."""
    rig.alone = False
    runs = [load(rig) for _, load in LOADS.values()]
    registry, lease, chance = rig.registry(), rig.lease(), random.Random(seed)
    _fan(registry, "acme.test/small", 3)
    neighbour, waits = _following(rig, registry, "acme.test/small"), list[float]()

    def after(seconds: float, run: Callable[[], object]) -> None:
        time.sleep(seconds)
        run()

    with ThreadPoolExecutor(1) as pool:
        loaded = pool.submit(_at_once, [partial(after, chance.uniform(0, 2), run) for run in runs])
        while not loaded.done():
            made = neighbour.discovery(f"d-{len(waits)}", extract=_NAMES)
            started = time.monotonic()
            neighbour.settled(made)
            waits.append(time.monotonic() - started)
            time.sleep(1)
        loaded.result()
    _expect("the Lease", rig.lease(), lease)
    return waits


def _at_once(runs: Sequence[Callable[[], object]]) -> None:
    with ThreadPoolExecutor(len(runs)) as pool:
        for each in [pool.submit(run) for run in runs]:
            each.result()
