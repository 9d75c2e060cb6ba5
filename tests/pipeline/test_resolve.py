import asyncio
import time
from dataclasses import replace

import pytest

from discovery_controller.ocm.repository import Repositories
from discovery_controller.ocm.repository_spec import parse_oci_spec
from discovery_controller.pipeline import ResolutionError, default_pipeline
from discovery_controller.pipeline.resolve import GraphResolver
from tests.ocm.config.config_files import load, pattern, patterns
from tests.ocm.scripted_registry import ScriptedRegistry, component
from tests.pipeline.catalogs import (
    MemoryCatalog,
    ask,
    chain,
    fan,
    labels,
    ladder,
    request_for,
    until,
)

DIGEST = {"hashAlgorithm": "SHA-256", "normalisationAlgorithm": "x", "value": "00"}


@pytest.fixture
async def registry():
    async with ScriptedRegistry() as registry:
        yield registry


@pytest.fixture
async def other():
    async with ScriptedRegistry() as registry:
        yield registry


@pytest.fixture
async def repositories():
    async with Repositories() as repositories:
        yield repositories


@pytest.fixture
def request_to(repositories):
    def request_to(registry, root, spec=None, *, config=None, **options):
        catalog = repositories.open(parse_oci_spec(registry.url), config)
        return request_for(catalog, spec, root=root, **options)

    return request_to


def resolving(glob, registry):
    return load(patterns(pattern(glob, registry.url)))


async def test_each_version_is_fetched_once_however_many_paths_lead_to_it():
    catalog = MemoryCatalog(ladder(40))

    graph = await default_pipeline().resolve(request_for(catalog))

    assert len(graph.nodes) == len(catalog.fetches) == 82


async def test_a_chain_of_two_thousand_is_walked_without_recursion():
    outcome = await ask(
        chain(2000),
        {
            "referenceSelector": {"matchIdentity": {"componentName": "acme.org/link-1"}},
            "includeDescendants": True,
        },
    )

    assert outcome.summary.counts.results == 1999


async def test_siblings_are_fetched_side_by_side(registry, request_to):
    registry.add(*fan(30))
    registry.hang(path="/leaf-")
    walk = asyncio.create_task(default_pipeline().resolve(request_to(registry, "acme.org/root")))

    await until(lambda: registry.in_flight >= 8)
    registry.heal()

    assert len((await walk).nodes) == 31


@pytest.mark.parametrize(
    ("documents", "path"),
    [
        ([component("x/a", references=["x/a"])], "x/a:1.0.0 > x/a:1.0.0"),
        (
            [
                component("x/top", references=["x/a", "x/b"]),
                component("x/a", references=["x/b"]),
                component("x/b", references=["x/a"]),
            ],
            "x/top:1.0.0 > x/a:1.0.0 > x/b:1.0.0 > x/a:1.0.0",
        ),
    ],
)
async def test_a_cycle_is_refused_with_its_path(documents, path):
    with pytest.raises(ResolutionError) as caught:
        await ask(documents)

    assert (
        caught.value.message == f"reference cycle: x/a:1.0.0 refers back to itself (path: {path})"
    )


async def test_a_reference_to_an_older_version_of_itself_is_no_cycle():
    outcome = await ask([component("x/a", "2.0.0", references=["x/a"]), component("x/a")])

    assert len(outcome.items) == 2


async def test_a_failure_names_the_version_its_path_the_repository_and_the_status(
    registry, request_to
):
    registry.add(*chain(3))
    registry.fail(403, path="link-2")

    with pytest.raises(ResolutionError) as caught:
        await default_pipeline().run(request_to(registry, "acme.org/link-0"))

    error = caught.value
    assert error.message.startswith("cannot resolve acme.org/link-2:1.0.0: ")
    assert "acme.org/link-0:1.0.0 > acme.org/link-1:1.0.0 > acme.org/link-2:1.0.0" in error.message
    assert all(part in error.message for part in (registry.url, "403", "no credentials matched"))
    assert (error.reason, error.retry, error.graph_hash) == ("ResolutionFailed", True, None)


async def test_a_long_path_is_shortened_in_the_middle():
    with pytest.raises(ResolutionError) as caught:
        await ask(chain(500)[:-1])

    assert "link-4:1.0.0 > (490 more) > acme.org/link-495" in caught.value.message


async def test_a_registrys_request_to_wait_is_passed_on(registry, request_to):
    registry.fail(429, headers={"Retry-After": "90"})

    with pytest.raises(ResolutionError) as caught:
        await default_pipeline().run(request_to(registry, "acme.org/app"))

    assert 80 < caught.value.retry_after.total_seconds() <= 90


async def test_the_first_failure_ends_the_walk_while_other_fetches_hang(registry, request_to):
    registry.add(component("x/top", references=["x/slow", "x/absent"]))
    registry.hang(path="/slow/")

    with pytest.raises(ResolutionError, match="x/absent"):
        async with asyncio.timeout(20):
            await default_pipeline().run(request_to(registry, "x/top"))


async def test_too_many_versions_are_refused_before_they_are_fetched():
    catalog = MemoryCatalog(fan(20_000)[:1])

    with pytest.raises(ResolutionError, match="limit of 20,000 component versions"):
        await default_pipeline().run(request_for(catalog))

    assert len(catalog.fetches) == 1


async def test_too_many_bytes_are_refused_before_they_are_downloaded(registry, request_to):
    registry.add(*chain(2)[:1], component("acme.org/link-1", labels=labels(big="x" * 2**21)))

    with pytest.raises(ResolutionError, match="limit of 1 MiB of descriptors"):
        await GraphResolver(max_bytes=2**20).resolve(request_to(registry, "acme.org/link-0"))

    assert registry.count("blob") == 1


@pytest.mark.parametrize("resolver_has_root", [True, False])
async def test_resolvers_apply_to_the_root_too_and_the_base_stands_in(
    registry, other, request_to, resolver_has_root
):
    top = component("x/top", references=["x/child"])
    registry.add(top)
    other.add(component("x/child"), *[top] * resolver_has_root)

    request = request_to(registry, "x/top", config=resolving("x/*", other))
    graph = await default_pipeline().resolve(request)

    homes = {id.name: str(node.repository) for id, node in graph.nodes.items()}
    assert homes == {"x/top": (other if resolver_has_root else registry).url, "x/child": other.url}


async def test_the_graph_hash_follows_a_pushed_again_child(registry, request_to):
    pipeline = default_pipeline()

    async def graph_hash():
        request = request_to(registry, "acme.org/link-0", not_before=time.monotonic())
        return (await pipeline.run(request)).graph_hash

    registry.add(*chain(2))
    first = await graph_hash()
    assert await graph_hash() == first
    registry.add(component("acme.org/link-1", labels=labels(again="yes")))
    assert await graph_hash() != first


@pytest.mark.parametrize(
    ("digest", "whole"), [(DIGEST, True), (None, False), (dict.fromkeys(DIGEST, ""), False)]
)
async def test_one_reference_without_a_digest_breaks_the_chain(digest, whole):
    documents = chain(3)
    for document, given in zip(documents, (DIGEST, digest), strict=False):
        document["component"]["componentReferences"][0]["digest"] = given
    only_the_root = {"componentSelector": {"matchIdentity": {"name": "acme.org/link-0"}}}

    assert (await ask(documents, only_the_root)).digest_chain_whole is whole


async def test_many_queries_on_one_root_share_requests_descriptors_and_the_graph(
    registry, request_to
):
    registry.add(*fan(20))
    pipeline = default_pipeline()
    requests = [request_to(registry, "acme.org/root") for _ in range(200)]

    graphs = await asyncio.gather(*map(pipeline.resolve, requests))
    outcomes = await asyncio.gather(*map(pipeline.run_on, graphs, requests))

    assert registry.count("manifest", "blob") == 2 * 21
    assert len(set(map(id, graphs))) == 1
    assert len({id(document) for outcome in outcomes for document in outcome.items}) == 21


@pytest.mark.parametrize("hung_at", ["the root", "a child"])
async def test_walks_on_a_hung_registry_hold_up_none_in_the_same_namespace(
    registry, other, request_to, hung_at
):
    other.hang()
    roots = [f"x/top-{number}" for number in range(100)]
    registry.add(
        component("x/fine"), *(component(name, references=[f"far/{name}"]) for name in roots)
    )
    pipeline, config = default_pipeline(), resolving("far/*", other)
    base = other if hung_at == "the root" else registry
    stuck = [
        asyncio.create_task(pipeline.run(request_to(base, name, config=config, tenant="team")))
        for name in roots
    ]
    await until(lambda: other.in_flight >= 8)

    async with asyncio.timeout(20):
        outcome = await pipeline.run(request_to(registry, "x/fine", config=config, tenant="team"))

    assert len(outcome.items) == 1
    assert not any(task.done() for task in stuck)
    for task in stuck:
        task.cancel()
    await asyncio.wait(stuck)


class Gated(MemoryCatalog):
    def __init__(self, documents):
        super().__init__(documents)
        self.gate = asyncio.Event()
        self.waiting = 0

    async def fetch(self, id, **options):
        self.waiting += 1
        await self.gate.wait()
        return await super().fetch(id, **options)


async def test_walks_in_flight_are_bounded_for_each_tenant_and_cancelling_frees_the_slots():
    pipeline, gated, free = default_pipeline(), Gated(chain(1)), MemoryCatalog(chain(1))
    walks = [
        asyncio.create_task(pipeline.resolve(request_for(gated, tenant="a"))) for _ in range(50)
    ]
    await until(lambda: gated.waiting >= 16)

    await pipeline.run(request_for(free, tenant="b"))
    assert gated.waiting == 16

    for walk in walks:
        walk.cancel()
    async with asyncio.timeout(20):
        await pipeline.run(request_for(free, tenant="a"))


class AllCached(MemoryCatalog):
    def cached(self, id, **options):
        self.fetches.append(id)
        return self.nodes[id]


async def test_cached_walks_leave_the_loop_a_turn_every_few_hundred_versions():
    pipeline, catalog = default_pipeline(), AllCached(fan(1000))
    requests = [request_for(catalog, tenant=f"team-{number}") for number in range(20)]
    walks = asyncio.gather(*map(pipeline.resolve, requests))

    per_turn = []
    while not walks.done():
        catalog.fetches.clear()
        await asyncio.sleep(0)
        per_turn.append(len(catalog.fetches))

    assert sum(per_turn) == 20 * 1001
    assert max(per_turn) <= 1024


async def test_progress_counts_fetched_and_known_versions():
    reports = []
    request = replace(
        request_for(MemoryCatalog(fan(2))), on_progress=lambda *at: reports.append(at)
    )

    await default_pipeline().resolve(request)

    assert reports == [(1, 3), (2, 3), (3, 3)]


async def test_a_small_walk_does_not_queue_behind_large_ones():
    pipeline, large, small = default_pipeline(), AllCached(fan(1000)), AllCached(chain(5))
    requests = [request_for(large, tenant=f"team-{number}") for number in range(100)]
    walks = asyncio.gather(*map(pipeline.resolve, requests))
    await asyncio.sleep(0)

    await pipeline.resolve(request_for(small, tenant="small"))

    assert len(large.fetches) < 5000
    await walks
