import asyncio
from contextlib import asynccontextmanager
from itertools import pairwise

import pytest
from aiohttp import web
from prometheus_client import CollectorRegistry
from structlog.testing import capture_logs

from discovery_controller.runtime import InvalidObject, Key, Projection
from discovery_controller.runtime.cache.informer import Informer
from discovery_controller.runtime.cache.reflector import Scope
from discovery_controller.runtime.client.endpoint import Caller
from discovery_controller.runtime.client.transport import Transport
from discovery_controller.runtime.metrics import Metrics
from tests.runtime.scripted_api import (
    DROP,
    Stream,
    Thing,
    bookmark,
    line,
    page,
    refusal,
    scripted_api,
    status,
    synced,
    thing,
)
from tests.runtime.virtual_time import on_virtual_time, until


@asynccontextmanager
async def informing(**projection):
    """The informer starts at the test's first wait, so the script can be written inside."""
    async with scripted_api() as api:
        api.registry = CollectorRegistry()
        scope = Scope(Thing.resource_type, projection=Projection(**projection))
        informer = Informer(scope, Metrics(api.registry))
        informer.seen = []
        informer.handlers.append(lambda delta: informer.seen.append(describe(delta)))
        transport = Transport(api.config)
        running = asyncio.create_task(informer.run(Caller(transport, "test")))
        yield api, informer
        assert not running.done()
        running.cancel()
        await asyncio.wait([running])
        await transport.close()


def describe(delta):
    entry = delta.new or delta.old
    verb = "add" if delta.old is None else "delete" if delta.new is None else "update"
    return f"{verb} {entry.key.name}@{entry.resource_version}"


def names(informer):
    return sorted(key.name for key in informer.store.entries)


def watches_down(api):
    labels = {"resource": "things.test.example"}
    return api.registry.get_sample_value("discovery_controller_watches_down", labels)


@on_virtual_time
async def test_a_streaming_list_syncs_at_its_bookmark_and_goes_on_as_the_watch():
    async with informing() as (api, informer):
        stream = api.on("stream", Stream(line("ADDED", thing("a", 1)), bookmark(1)))
        await asyncio.sleep(5)
        assert (informer.synced.is_set(), names(informer)) == (False, [])
        stream.send(bookmark(5, initial_end=True), line("ADDED", thing("b", 6)))
        await until(lambda: informer.seen == ["add a@1", "add b@6"])
        [call] = api.calls
        assert call.query["resourceVersionMatch"] == "NotOlderThan"
        assert call.query["allowWatchBookmarks"] == "true"


@pytest.mark.parametrize(
    "answer",
    [
        lambda: Stream(line("ADDED", thing("half", 1)), end=True),
        lambda: Stream(line("ADDED", thing("half", 1))),
        lambda: Stream(line("ERROR", status(500)), end=True),
        lambda: refusal(422),
    ],
    ids=["cut short", "never finished", "error event", "refused"],
)
@on_virtual_time
async def test_a_failed_streaming_list_is_discarded_for_a_paged_one(answer):
    async with informing() as (api, informer):
        api.on("stream", answer())
        api.on("list", page([thing("a", 1)], 7, more="next"), page([thing("b", 2)], 7))
        await until(lambda: api.called("watch"), step=0.5)
        assert informer.seen == ["add a@1", "add b@2"]
        queries = [call.query for call in api.called("list")]
        assert queries == [{"limit": "500"}, {"limit": "500", "continue": "next"}]
        watch = api.called("watch")[0].query
        assert (watch["resourceVersion"], watch["allowWatchBookmarks"]) == ("7", "true")
        assert 300 <= int(watch["timeoutSeconds"]) <= 600
        stored = informer.store.entries[Key("ns", "a")].json()
        assert (stored["apiVersion"], stored["kind"]) == ("test.example/v1", "Thing")


@pytest.mark.parametrize(
    "answer",
    [{}, {"metadata": 1}, {"items": 1}, {"items": [{}], "metadata": {"resourceVersion": "1"}}],
)
@on_virtual_time
async def test_an_answer_that_is_no_list_is_a_failure_like_any_other(answer):
    async with informing() as (api, informer):
        api.default["stream"] = lambda: refusal(422)
        api.on("list", answer, page([thing("a", 1)], 7))
        await until(informer.synced.is_set, within=5)
        assert informer.seen == ["add a@1"]


@on_virtual_time
async def test_an_expired_continue_token_restarts_the_list():
    async with informing() as (api, informer):
        api.default["stream"] = lambda: refusal(422)
        api.on("list", page([thing("old", 1)], 7, more="x"), refusal(410), page([thing("b", 8)], 9))
        await until(informer.synced.is_set)
        assert informer.seen == ["add b@8"]


@pytest.mark.parametrize(
    "failure",
    [
        lambda: DROP,
        lambda: Stream(end=True),
        lambda: Stream(b'{"type": "ADDED", "obj', end=True),
        lambda: Stream(b"<html>Bad gateway</html>\n", end=True),
        lambda: Stream(line("ADDED", {"metadata": None}), end=True),
        lambda: web.Response(status=429, text="slow down"),
        lambda: web.Response(status=502, text="<html>"),
        lambda: refusal(403, "cannot watch resource things"),
    ],
    ids=["dropped", "empty", "cut in a line", "not JSON", "no object", "plain 429", "502", "403"],
)
@on_virtual_time
async def test_a_failed_watch_is_logged_and_resumes_from_the_last_bookmark(failure):
    async with informing() as (api, informer):
        api.on("stream", synced(thing("a", 1))).send(bookmark(150), None)
        api.on("watch", failure(), failure(), Stream(line("ADDED", thing("b", 151))))
        with capture_logs() as logs:
            await until(lambda: watches_down(api) == 1)
            await until(lambda: names(informer) == ["a", "b"])
        assert {call.query["resourceVersion"] for call in api.called("watch")} == {"150"}
        assert (len(api.called("stream")), watches_down(api)) == (1, 0)
        assert logs[0]["resource"] == "things.test.example"


TOO_LARGE = {"details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}}


@pytest.mark.parametrize(
    "expiry",
    [
        lambda: refusal(410),
        lambda: Stream(line("ERROR", status(410)), end=True),
        lambda: refusal(504, **TOO_LARGE),
    ],
    ids=["410", "410 event", "504"],
)
@on_virtual_time
async def test_an_expired_watch_relists_and_reports_only_what_changed(expiry):
    async with informing() as (api, informer):
        before = [thing(name, 1) for name in ("gone", "same", "edited", "reborn")]
        api.on("stream", synced(*before)).end()
        api.on("watch", expiry())
        await until(informer.synced.is_set, step=0.001)
        informer.seen.clear()
        stores = []
        informer.handlers.append(lambda _: stores.append(names(informer)))
        api.on("stream", synced(thing("same", 1), thing("edited", 8), thing("reborn", 9, uid="2")))
        await until(lambda: informer.seen)
        assert informer.seen == [
            "delete gone@1",
            "update edited@8",
            "delete reborn@1",
            "add reborn@9",
        ]
        assert stores == [["edited", "reborn", "same"]] * 4


@on_virtual_time
async def test_retries_back_off_to_30_s_with_jitter_and_reset_after_a_good_spell():
    async with informing() as (api, _):
        api.on("stream", *(refusal(403) for _ in range(9)))
        stream = api.on("stream", synced())
        await until(lambda: len(api.calls) == 10, within=600, step=5)
        pauses = [b.at - a.at for a, b in pairwise(api.calls)]
        floors = [0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30, 30, 30]
        assert all(floor <= pause <= 2 * floor for floor, pause in zip(floors, pauses, strict=True))
        assert len(set(pauses[-3:])) == 3
        await asyncio.sleep(125)
        api.on("watch", refusal(500))
        stream.end()
        await until(lambda: len(api.called("watch")) == 2, within=2)


@on_virtual_time
async def test_a_server_cache_that_is_starting_is_asked_again_quickly_and_quietly():
    async with informing() as (api, informer):
        api.on("stream", refusal(429, "storage is (re)initializing"), synced())
        with capture_logs() as logs:
            await until(informer.synced.is_set, within=0.5)
        assert logs == []


@on_virtual_time
async def test_a_quiet_watch_lives_to_its_timeout_and_a_dead_one_is_replaced_5_s_later():
    async with informing() as (api, informer):
        api.on("stream", synced(thing("a", 1)))
        api.on("watch", Stream(line("ADDED", thing("missed", 101))))
        await until(lambda: "missed" in names(informer), within=700, step=10)
        first, second = api.calls[:2]
        assert second.at - first.at == pytest.approx(int(first.query["timeoutSeconds"]) + 5)
        assert second.query["resourceVersion"] == "100"


@on_virtual_time
async def test_an_event_of_many_megabytes_arrives_whole_from_its_pieces():
    async with informing() as (api, informer):
        text = "<" * 6_000_000
        event = line("ADDED", thing("big", 101, annotations={"text": text}))
        pieces = (event[start : start + 9973] for start in range(0, len(event), 9973))
        api.on("stream", synced()).send(*pieces)
        await until(lambda: names(informer) == ["big"])
        stored = informer.store.entries[Key("ns", "big")].json()
        assert stored["metadata"]["annotations"]["text"] == text


@on_virtual_time
async def test_a_resync_comes_from_memory_every_10_hours():
    async with informing() as (api, informer):
        api.on("stream", synced(thing("a", 1)))
        await asyncio.sleep(9 * 3600 - 1)
        assert informer.seen == ["add a@1"]
        await asyncio.sleep(2 * 3600 + 2)
        assert informer.seen == ["add a@1", "update a@1"]
        assert (len(api.called("stream")), api.called("list")) == (1, [])


@on_virtual_time
async def test_a_transform_runs_before_storage_and_its_failure_harms_one_object():
    def halve(document):
        document["spec"]["size"] = 100 // document["spec"]["size"]
        return document

    async with informing(transform=halve) as (api, informer):
        api.on("stream", synced(thing("bad", 1), thing("good", 2, size=2, managedFields=[{}])))
        await until(informer.synced.is_set)
        good = informer.store.entries[Key("ns", "good")].json()
        assert good["spec"] == {"size": 50}
        assert "managedFields" not in good["metadata"]
        with pytest.raises(InvalidObject, match="transform"):
            informer.store.entries[Key("ns", "bad")].read(Thing)
