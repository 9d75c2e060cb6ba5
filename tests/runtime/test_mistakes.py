"""What a newcomer gets wrong is named, and never ends the process."""

import asyncio

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from discovery_controller.runtime import (
    Client,
    ConfigMap,
    ConfigurationError,
    Conflict,
    Controller,
    Key,
    Manager,
    NotFound,
    Object,
    Projection,
    ReconcileError,
    Resource,
    Result,
    Status,
)
from tests.runtime.managed import Recording, managed
from tests.runtime.scripted_api import Thing, ThingSpec, scripted_api, thing
from tests.runtime.virtual_time import on_virtual_time, until


class Demanding(Status):
    url: str


class NeedsUrl(Resource[ThingSpec, Demanding], api_version="test.example/v1"): ...


class Untyped(Resource, api_version="test.example/v1"): ...


class NoSpec(Object, api_version="test.example/v1"):
    status: Status = Status()


class Unversioned(Object): ...


class Global(Object, api_version="test.example/v1", kind="Thing", namespaced=False): ...


async def kopf_handler(spec, **_): ...


def things():
    return Controller.for_(Thing)


def kind_with(**arguments):
    return type(Object)("Kind", (Object,), {"__module__": __name__}, **arguments)


DECLARATIONS = {
    "needs `api_version=`": lambda: Unversioned().to_json(),
    "group/version": lambda: kind_with(api_version="web.example"),
    "only together with `api_version=`": lambda: kind_with(namespaced=False),
    r"Demanding\.url needs a default": lambda: Controller.for_(NeedsUrl).build(Recording()),
    r"Resource\[Spec, Status\]": lambda: Controller.for_(Untyped).build(Recording()),
    r"kopf_handler must take \(obj, ctx\)": lambda: things().build(kopf_handler),
    r"must take \(obj, ctx\)": lambda: things().finalize("a.example/b", kopf_handler),
    "timeout must be a timedelta": lambda: things().build(Recording(), timeout=30),
    r"end the declaration with \.build": lambda: Manager(things()),
    "one finalizer": lambda: things().finalize("a/b", Recording()).finalize("a/c", Recording()),
    "report=None": lambda: Controller.for_(NoSpec, projection=Projection(metadata_only=True)).build(
        Recording()
    ),
    "watches ConfigMap in two ways": lambda: (
        things().owns(ConfigMap, label_selector="mine").reads(ConfigMap).build(Recording())
    ),
}


@pytest.mark.parametrize("message", DECLARATIONS)
def test_a_mistaken_declaration_is_refused_with_its_remedy(message):
    with pytest.raises(ConfigurationError, match=message):
        DECLARATIONS[message]()


async def seconds_for_a_timedelta(*_):
    return Result.done(requeue_after=60)


async def seconds_in_an_error(*_):
    raise ReconcileError("Busy", "", retry_after=60)


async def creates_twice(*_):
    raise Conflict(409, '"page" already exists', {"reason": "AlreadyExists"})


async def fails_in_a_task_group(*_):
    async def child():
        raise ReconcileError("Broken", "the real cause")

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(child())


async def reads_a_cluster_kind_in_a_namespace(obj, ctx):
    ctx.cache.get(Global, obj.key)


async def reads_without_a_namespace(obj, ctx):
    ctx.cache.get(Thing, Key("", obj.key.name))


@pytest.mark.parametrize(
    ("kind", "reconcile", "message"),
    [
        (Thing, lambda *_: Result.done(), "must be an `async def`"),
        (Thing, seconds_for_a_timedelta, "requeue_after must be a timedelta"),
        (Thing, seconds_in_an_error, "retry_after must be a timedelta"),
        (Thing, creates_twice, "already exists"),
        (Thing, fails_in_a_task_group, "the real cause"),
        (Thing, reads_a_cluster_kind_in_a_namespace, 'cluster-scoped: use Key("", name)'),
        (Thing, reads_without_a_namespace, "needs a namespace"),
        (Global, Recording(), "remove `namespaced=False`"),
    ],
)
@on_virtual_time
async def test_a_mistake_in_a_reconcile_is_logged_with_its_cause(kind, reconcile, message):
    with capture_logs() as logs:
        async with managed(Controller.for_(kind).build(reconcile), thing("a", 1)):
            await until(lambda: any(message in log.get("error", "") for log in logs), within=1)


@on_virtual_time
async def test_a_cluster_scoped_kind_that_is_declared_namespaced_is_named():
    with capture_logs() as logs:
        async with managed(things().build(Recording()), thing("a", 1, namespace="")):
            await until(lambda: "add `namespaced=False`" in str(logs), within=1)


@on_virtual_time
async def test_a_kind_that_is_not_served_points_to_its_crd():
    async with scripted_api() as api, Client(api.config) as client:
        api.on("list", web.Response(status=404, text="404 page not found"))
        with pytest.raises(NotFound, match="is the CRD installed"):
            await client.list(Thing)
