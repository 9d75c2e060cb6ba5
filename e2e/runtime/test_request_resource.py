"""`run_once`, with a request kind of the test's own."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from discovery_controller.runtime import (
    ClusterConfig,
    ConfigurationError,
    Controller,
    Key,
    Manager,
    Projection,
    ReconcileError,
    RequestSpec,
    RequestStatus,
    Resource,
    Result,
    Status,
    TerminalError,
    crd_for,
    generation_changed,
    run_once,
)
from discovery_controller.testing import async_eventually


class BakeStatus(RequestStatus):
    loaves: int | None = None


class Bake(Resource[RequestSpec, BakeStatus], api_version="bakery.example/v1"): ...


@pytest.fixture(scope="module", autouse=True)
def _bakes(control_plane):
    control_plane.install_crds(crd_for(Bake))


class Bakery:
    """Serves each request by a script: the outcomes of its runs, of which the last repeats."""

    def __init__(self, plane, client, namespace):
        self._config = ClusterConfig.load(kubeconfig=plane.kubeconfig)
        self._client, self._namespace = client, namespace
        self._scripts = {}
        self.runs = []

    @asynccontextmanager
    async def open(self, **options):
        controller = run_once(Controller.for_(Bake, when=generation_changed, **options), self._bake)
        manager = Manager(controller, config=self._config, namespace=self._namespace)
        async with manager.running():
            yield manager

    async def _bake(self, request, ctx):
        self.runs.append(request.key.name)
        script = self._scripts[request.key.name]
        outcome = script.pop(0) if len(script) > 1 else script[0]
        if callable(outcome):
            outcome = await outcome(request)
        if isinstance(outcome, Exception):
            raise outcome
        if outcome is not None:
            ctx.status.loaves = 12
        return outcome

    async def order(self, name, *script, ttl=None):
        self._scripts.setdefault(name, list(script))
        metadata = {"name": name, "namespace": self._namespace}
        spec = RequestSpec(ttl_seconds_after_finished=ttl) if ttl is not None else RequestSpec()
        await self._client.apply(Bake(metadata=metadata, spec=spec))

    async def read(self, name):
        return await self._client.find(Bake, Key(self._namespace, name))

    async def ended(self, name):
        async def status():
            request = await self.read(name)
            current = request.status.observed_generation == request.metadata.generation
            return request.status if current and request.status.completion_time else None

        return await async_eventually(status)

    async def gone(self, name):
        async def absent():
            return await self.read(name) is None

        await async_eventually(absent)


@pytest.fixture
def bakery(control_plane, client, namespace):
    return Bakery(control_plane, client, namespace)


def conditions(status):
    return {found.type: (found.status, found.reason) for found in status.conditions}


async def test_a_request_is_tried_until_it_ends_and_never_after(bakery):
    async with bakery.open():
        cold = ReconcileError("OvenCold", "not yet")
        await bakery.order("rye", cold, Result.requeue(), Result.done(reason="Baked"))
        await bakery.order("burnt", TerminalError("Burnt", "too late"))
        rye, burnt = await bakery.ended("rye"), await bakery.ended("burnt")
    assert (conditions(rye), rye.loaves) == ({"Ready": ("True", "Baked")}, 12)
    assert conditions(burnt) == {"Ready": ("False", "Burnt"), "Stalled": ("True", "Burnt")}

    async with bakery.open():
        await bakery.order("rye", ttl=3600)
        await bakery.order("burnt", ttl=3600)
        edited = await bakery.ended("rye")
        assert conditions(await bakery.ended("burnt")) == conditions(burnt)
    assert sorted(bakery.runs) == ["burnt", "rye", "rye", "rye"]
    assert edited.completion_time == rye.completion_time
    assert edited.condition("Ready").observed_generation == 2


async def test_a_request_that_had_not_ended_runs_after_a_restart(bakery):
    async with bakery.open():
        await bakery.order("slow", Result.waiting("Rising"), Result.done())
        await async_eventually(lambda: bakery.runs)
    waiting = (await bakery.read("slow")).status
    assert conditions(waiting) == {"Ready": ("False", "Rising"), "Reconciling": ("True", "Rising")}
    async with bakery.open():
        assert conditions(await bakery.ended("slow")) == {"Ready": ("True", "Succeeded")}


async def test_only_an_ended_request_expires_and_a_restart_does_not_save_it(bakery):
    async with bakery.open():
        await bakery.order("waiting", Result.waiting("Rising"), ttl=0)
        await bakery.order("failed", TerminalError("Burnt", ""), ttl=1)
        await bakery.order("kept", Result.done())
        await bakery.order("later", Result.done())
        await bakery.gone("failed")
        await bakery.ended("later")
    await bakery.order("later", ttl=1)
    async with bakery.open():
        await bakery.gone("later")
    assert await bakery.read("waiting")
    assert await bakery.read("kept")


async def test_a_request_that_is_anothers_to_serve_is_not_written(bakery):
    await bakery.order("theirs", None)
    before = await bakery.read("theirs")
    async with bakery.open(sharded=False):
        await async_eventually(lambda: bakery.runs)
    assert await bakery.read("theirs") == before


async def test_an_outcome_that_could_not_be_stored_is_stored_later_and_not_made_again(
    bakery, client
):
    async def meet_another_writer(request):
        patch = {"status": {"loaves": len(bakery.runs)}}
        await client.raw(Bake).patch(request.key, patch, subresource="status")
        return Result.done(reason="Baked")

    async with bakery.open():
        await bakery.order("rye", meet_another_writer, Result.done(reason="BakedAgain"))
        rye = await bakery.ended("rye")
    assert (conditions(rye), rye.loaves) == ({"Ready": ("True", "Baked")}, 12)
    assert bakery.runs == ["rye"]


async def test_a_successor_whose_cache_is_behind_does_not_run_an_ended_request(bakery):
    def behind(document):
        document["status"].pop("completionTime")
        return document

    async with bakery.open():
        await bakery.order("rye", Result.done())
        await bakery.ended("rye")
    before = await bakery.read("rye")
    async with bakery.open(projection=Projection(transform=behind)) as manager:
        timed = "controller_runtime_reconcile_time_seconds_count", {"controller": "bake"}
        await async_eventually(lambda: manager.registry.get_sample_value(*timed))
    assert bakery.runs == ["rye"]
    assert await bakery.read("rye") == before


async def test_a_request_also_ends_from_a_task_group_and_on_a_forgotten_return(bakery):
    async def burn():
        raise TerminalError("Burnt", "too late")

    async def in_a_group(_):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(burn())

    async with bakery.open():
        for name, outcome in (("grouped", in_a_group), ("none", None), ("true", True)):
            await bakery.order(name, outcome)
        assert conditions(await bakery.ended("grouped"))["Ready"] == ("False", "Burnt")
        for name in ("none", "true"):
            ready = (await bakery.ended(name)).condition("Ready")
            assert (ready.status, ready.reason) == ("False", "ReconcileFailed")
            assert "must return a Result" in ready.message
    assert sorted(bakery.runs) == ["grouped", "none", "true"]


def test_a_kind_that_is_no_request_is_refused():
    class Plain(Resource[RequestSpec, Status], api_version="bakery.example/v1"): ...

    with pytest.raises(ConfigurationError, match="status of Plain must be a RequestStatus"):
        run_once(Controller.for_(Plain), None)
