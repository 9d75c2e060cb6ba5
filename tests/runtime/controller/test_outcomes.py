"""Skipped results, hooks, the counter by reason, the retry cap and cancelled waits."""

import asyncio
from datetime import timedelta
from itertools import pairwise

import pytest

from discovery_controller.runtime import (
    Backoff,
    ConfigMap,
    ConfigurationError,
    Conflict,
    Controller,
    Key,
    Manager,
    ReconcileError,
    Resource,
    Result,
    Status,
    TerminalError,
    changed,
)
from tests.runtime.managed import Recording, managed, metric
from tests.runtime.scripted_api import Thing, ThingSpec, line, refusal, scripted_api, synced, thing
from tests.runtime.virtual_time import on_virtual_time, until

OUTCOMES = "discovery_controller_outcomes_total"
STORED = {"metadata": {"namespace": "ns", "name": "a", "resourceVersion": "1"}}
MINUTE = Backoff(base=timedelta(minutes=1))


class NoteStatus(Status):
    note: str | None = None


class Noted(Resource[ThingSpec, NoteStatus], api_version="test.example/v1", kind="Thing"): ...


def written(api):
    return {op["path"]: op["value"] for op in api.called("PATCH")[0].body[1:]}


@on_virtual_time
async def test_a_skipped_result_stores_the_status_and_leaves_the_conditions_alone():
    async def skip(obj, ctx):
        ctx.status.note = "seen"
        return Result.skipped("Suspended", requeue_after=timedelta(seconds=7))

    reconcile = Recording(skip)
    controller = Controller.for_(Noted).reasons("Rare").build(reconcile)
    async with managed(controller, thing("a", 1) | {"status": {}}) as api:
        api.default["PATCH"] = lambda: STORED
        await until(lambda: len(reconcile.times) == 2)
        assert written(api) == {"/status/note": "seen"}
        assert reconcile.times[1] - reconcile.times[0] == pytest.approx(7, abs=0.1)
        assert metric(api, OUTCOMES, reason="Suspended") == 1
        assert metric(api, OUTCOMES, reason="Rare") == 0


@pytest.mark.parametrize(
    ("answer", "reason"), [(lambda: STORED, "Succeeded"), (lambda: refusal(422), "ReconcileFailed")]
)
@on_virtual_time
async def test_hooks_get_the_outcome_after_the_write_and_deferred_calls_come_last(answer, reason):
    steps = []

    async def work(obj, ctx):
        ctx.status.note = "new"
        ctx.defer(lambda: steps.append("deferred"))
        ctx.defer(lambda: 1 / 0)
        return Result.done()

    def hook(obj, ctx, outcome):
        notes = ctx.original_status.note, ctx.status.note
        steps.append((len(api.called("PATCH")), outcome.reason, *notes))

    builder = Controller.for_(Noted).on_outcome(lambda *_: 1 / 0).on_outcome(hook)
    stored = thing("a", 1) | {"status": {"note": "old"}}
    async with managed(builder.build(work, backoff=MINUTE), stored) as api:
        api.default["PATCH"] = answer
        await until(lambda: len(steps) == 2)
        assert steps == [(1, reason, "old", "new"), "deferred"]
        assert metric(api, OUTCOMES, reason=reason) == 1


@on_virtual_time
async def test_a_conflict_reaches_no_hook_and_is_not_counted():
    seen = []
    builder = Controller.for_(Thing).on_outcome(lambda _, __, outcome: seen.append(outcome.reason))
    async with managed(builder.build(Recording(Conflict(409, "no"))), thing("a", 1)) as api:
        await until(lambda: seen)
        assert seen == ["Succeeded"]
        assert metric(api, OUTCOMES, reason="Conflict") is None


@on_virtual_time
async def test_an_error_policy_decides_what_is_reported_even_for_a_bug():
    def policy(obj, ctx, error):
        ctx.status.note = error.message
        return TerminalError("GivenUp", "for good")

    controller = Controller.for_(Noted).on_error(policy).build(Recording(KeyError("bug")))
    async with managed(controller, thing("a", 1)) as api:
        api.default["PATCH"] = lambda: STORED
        await until(lambda: metric(api, OUTCOMES, reason="GivenUp"))
        status = written(api)
        assert status["/status/note"] == "KeyError: 'bug'"
        conditions = [(one["type"], one["reason"]) for one in status["/status/conditions"]]
        assert conditions == [("Ready", "GivenUp"), ("Stalled", "GivenUp")]


def test_an_async_hook_is_refused():
    async def hook(obj, ctx, outcome): ...

    with pytest.raises(ConfigurationError, match="never awaited"):
        Controller.for_(Thing).on_outcome(hook)


@pytest.mark.parametrize(
    ("error", "pauses"),
    [
        (ReconcileError("Broken", ""), [1, 2, 3, 3]),
        (KeyError("bug"), [1, 2, 3, 3]),
        (TerminalError("Hopeless", ""), [3, 3, 3, 3]),
        (ReconcileError("Busy", "", retry_after=timedelta(seconds=5)), [5, 5, 5, 5]),
    ],
)
@on_virtual_time
async def test_a_retry_comes_within_the_cap_unless_the_error_asks_for_longer(error, pauses):
    async def fail(obj, ctx):
        ctx.retry_within(timedelta(seconds=3))
        raise error

    reconcile = Recording(*[fail] * 4)
    controller = Controller.for_(Thing).build(reconcile, backoff=Backoff(base=timedelta(seconds=1)))
    async with managed(controller, thing("a", 1)):
        await asyncio.sleep(30)
        assert [b - a for a, b in pairwise(reconcile.times)] == pytest.approx(pauses)


def hanging(*, before=0, cancel_on_change=True):
    async def hang(obj, ctx):
        await asyncio.sleep(before)
        async with ctx.waiting(cancel_on_change=cancel_on_change):
            await asyncio.sleep(20)
        return Result.done()

    return hang


@pytest.mark.parametrize(
    ("event", "run", "superseded"),
    [
        (line("MODIFIED", thing("a", 101, generation=2)), hanging(), 1),
        (line("MODIFIED", thing("a", 101, generation=2)), hanging(before=2), 1),
        (line("DELETED", thing("a", 101)), hanging(), 1),
        (line("MODIFIED", thing("a", 101, labels={"a": "b"})), hanging(), None),
        (line("ADDED", thing("b", 101, generation=2)), hanging(), None),
        (line("MODIFIED", thing("a", 101, generation=2)), hanging(cancel_on_change=False), None),
    ],
)
@on_virtual_time
async def test_only_an_edit_or_a_deletion_of_the_object_cancels_its_wait(event, run, superseded):
    async with managed(Controller.for_(Thing).build(Recording(run)), thing("a", 1)) as api:
        await asyncio.sleep(1)
        api.watch.send(event)
        await asyncio.sleep(2)
        assert metric(api, OUTCOMES, reason="Superseded") == superseded


@on_virtual_time
async def test_a_watched_update_cancels_the_wait_and_the_object_runs_again():
    def settings(version, **data):
        return {"metadata": thing("settings", version)["metadata"], "data": data}

    reconcile = Recording(hanging())
    builder = Controller.for_(Thing).watches(
        ConfigMap,
        enqueue=lambda _: [Key("ns", "a")],
        when=lambda _: False,
        cancel_when=changed(lambda found: found.data["host"]),
    )
    async with scripted_api() as api:
        api.on("stream", synced(thing("a", 1)))
        watch = api.on("stream", synced(settings(2, host="old")))
        api.manager = Manager(builder.build(reconcile), config=api.config)
        async with api.manager.running():
            await asyncio.sleep(1)
            watch.send(line("MODIFIED", settings(101, host="old", other="x")))
            await asyncio.sleep(1)
            assert len(reconcile.times) == 1
            watch.send(line("MODIFIED", settings(102, host="new")))
            await asyncio.sleep(1)
            assert len(reconcile.times) == 2
            assert metric(api, OUTCOMES, reason="Superseded") == 1


@on_virtual_time
async def test_a_timeout_inside_a_cancellable_wait_stays_an_error():
    async def time_out(obj, ctx):
        async with ctx.waiting(cancel_on_change=True), asyncio.timeout(1):
            await asyncio.Future()

    async with managed(Controller.for_(Thing).build(Recording(time_out)), thing("a", 1)) as api:
        await until(lambda: metric(api, OUTCOMES, reason="ReconcileFailed"))
