import asyncio
from datetime import timedelta
from itertools import pairwise
from weakref import WeakSet

import pytest
from structlog.testing import capture_logs

from discovery_controller.runtime import (
    Backoff,
    ConfigMap,
    ConfigurationError,
    Conflict,
    Controller,
    Index,
    Key,
    NotWatched,
    ReconcileError,
    Result,
    TerminalError,
    Trigger,
    any_of,
    changed,
    generation_changed,
)
from tests.garbage import Large, no_collections
from tests.runtime.managed import Recording, managed, metric
from tests.runtime.scripted_api import Thing, line, thing
from tests.runtime.virtual_time import now, on_virtual_time, until

SECONDS = Backoff(base=timedelta(seconds=1))
FAIL = ReconcileError("Broken", "it broke")


@pytest.mark.parametrize(
    ("outcome", "label", "pauses", "counters"),
    [
        (Result.done(), "success", [], {}),
        (Result.waiting("Later"), "success", [], {}),
        (Result.done(requeue_after=timedelta(seconds=7)), "requeue_after", [7, 1], {}),
        (Result.requeue(), "requeue", [2, 4], {}),
        (Conflict(409, "changed"), "requeue", [2, 4], {}),
        (FAIL, "error", [2, 4], {}),
        (ReconcileError("Busy", "", retry_after=timedelta(seconds=9)), "error", [9, 4], {}),
        (KeyError("bug"), "error", [2, 4], {"reconcile_panics": 1}),
        (asyncio.CancelledError(), "error", [2, 4], {"reconcile_panics": 1}),
        (None, "error", [2, 4], {"reconcile_panics": 1}),
        (lambda *_: asyncio.Future(), "error", [5, 4], {"reconcile_timeouts": 1}),
        (TerminalError("Hopeless", ""), "error", [], {"terminal_reconcile_errors": 1}),
    ],
)
@on_virtual_time
async def test_the_outcome_decides_the_next_run_and_the_metrics(outcome, label, pauses, counters):
    reconcile = Recording(FAIL, outcome, FAIL)
    controller = Controller.for_(Thing).build(
        reconcile, backoff=SECONDS, timeout=timedelta(seconds=3)
    )
    async with managed(controller, thing("a", 1)) as api:
        await asyncio.sleep(1.5 if label != "error" or not callable(outcome) else 4.5)
        errors = 2 if label == "error" else 1
        assert metric(api, "controller_runtime_reconcile_errors_total") == errors
        count = metric(api, "controller_runtime_reconcile_total", result=label)
        assert count == (2 if label == "error" else 1)
        for name in ("reconcile_panics", "reconcile_timeouts", "terminal_reconcile_errors"):
            assert metric(api, f"controller_runtime_{name}_total") == counters.get(name, 0)
        await asyncio.sleep(20)
        assert [b - a for a, b in pairwise(reconcile.times)] == pytest.approx([1, *pauses])


@on_virtual_time
async def test_a_terminal_error_resets_the_backoff_and_an_event_runs_the_object_again():
    reconcile = Recording(FAIL, FAIL, TerminalError("Hopeless", ""), FAIL)
    controller = Controller.for_(Thing).build(reconcile, backoff=SECONDS)
    async with managed(controller, thing("a", 1)) as api:
        await asyncio.sleep(5)
        api.watch.send(line("MODIFIED", thing("a", 101)))
        await until(lambda: len(reconcile.times) == 5)
        assert reconcile.times[4] - reconcile.times[3] == pytest.approx(1)


@on_virtual_time
async def test_by_default_one_object_runs_at_a_time_and_changes_go_before_the_initial_list():
    async def slowly(*_):
        await asyncio.sleep(1)
        return Result.done()

    reconcile = Recording(Result.requeue(), *[slowly] * 5)
    controller = Controller.for_(Thing).build(reconcile)
    async with managed(controller, thing("a", 1), thing("b", 2), thing("c", 3)) as api:
        await asyncio.sleep(0.5)
        api.watch.send(line("ADDED", thing("d", 101)), line("ADDED", thing("e", 102)))
        await asyncio.sleep(6)
        assert reconcile.names == ["a", "b", "d", "e", "c", "a"]
        assert [round(time) for time in reconcile.times] == [0, 0, 1, 2, 3, 4]


@on_virtual_time
async def test_a_waiting_reconcile_frees_its_slot_but_keeps_its_key():
    answered, working, most = asyncio.Event(), set(), []

    async def wait(obj, ctx):
        async with ctx.waiting():
            await answered.wait()
        working.add(obj.key)
        most.append(len(working))
        await asyncio.sleep(0.1)
        working.remove(obj.key)
        return Result.done()

    reconcile = Recording(*[wait] * 20)
    things = [thing(str(number), number + 1) for number in range(20)]
    async with managed(Controller.for_(Thing).build(reconcile, workers=2), *things) as api:
        api.watch.send(line("MODIFIED", thing("0", 101)), line("ADDED", thing("quick", 102)))
        await asyncio.sleep(1)
        assert (reconcile.names.count("0"), reconcile.names.count("quick")) == (1, 1)
        assert metric(api, "controller_runtime_active_workers") == 0
        longest = metric(api, "workqueue_longest_running_processor_seconds", name="thing")
        assert longest == pytest.approx(1)
        answered.set()
        await until(lambda: len(most) == 20)
        assert max(most) == 2


@on_virtual_time
async def test_a_namespace_does_not_wait_for_all_of_anothers_reconciles_to_resume():
    answered, ended = asyncio.Event(), []

    async def wait(obj, ctx):
        async with ctx.waiting():
            await answered.wait()
        await asyncio.sleep(0.1)
        ended.append(obj.key.name)
        return Result.done()

    things = [thing(str(number), number + 1) for number in range(20)]
    other = thing("other", 101)
    other["metadata"]["namespace"] = "other"
    async with managed(Controller.for_(Thing).build(wait, workers=2), *things) as api:
        await asyncio.sleep(1)
        api.watch.send(line("ADDED", other))
        await asyncio.sleep(1)
        answered.set()
        await until(lambda: len(ended) == 21)
    assert ended.index("other") < 4


@on_virtual_time
async def test_a_cache_that_lags_holds_the_key_for_5_s_and_then_it_is_read_live():
    async def grow(obj, ctx):
        await ctx.client.patch(Thing, obj.key, {"spec": {"size": 1}})
        return Result.requeue()

    reconcile = Recording(grow, Result.done(requeue_after=timedelta(seconds=2)))
    async with managed(Controller.for_(Thing).build(reconcile), thing("a", 1)) as api:
        api.on("PATCH", thing("a", 101, size=1))
        api.on("GET", thing("a", 101, size=1))
        await until(lambda: len(reconcile.objects) == 2)
        assert (reconcile.times[1], reconcile.objects[1].spec.size) == (pytest.approx(5), 1)
        api.watch.send(line("MODIFIED", thing("a", 101, size=1)))
        await until(lambda: len(reconcile.objects) == 3)
        assert len(api.called("GET")) == 1


@pytest.mark.parametrize(
    "answer",
    [thing("a", 1), thing("other", 101, labels={"shard": "b"})],
    ids=["no-op", "outside the watch"],
)
@on_virtual_time
async def test_a_write_that_will_cause_no_event_is_not_waited_for(answer):
    async def write(obj, ctx):
        await ctx.client.patch(Thing, obj.key.sibling(answer["metadata"]["name"]), {})
        return Result.requeue()

    reconcile = Recording(write)
    controller = Controller.for_(Thing).build(reconcile)
    async with managed(controller, thing("a", 1), label_selector="shard!=b") as api:
        api.on("PATCH", answer)
        await until(lambda: len(reconcile.objects) == 2, within=1)


@on_virtual_time
async def test_a_raising_predicate_mapper_or_indexer_is_logged_and_others_proceed():
    index = Index(Thing, lambda one: [1 // one.spec.size])
    found = []

    async def look(_, ctx):
        found.extend(one.key.name for one in ctx.cache.lookup(index, 1))
        return Result.done()

    reconcile = Recording(look)
    controller = (
        Controller.for_(Thing, when=lambda change: 1 // change.new.spec.size > 1)
        .watches(Thing, enqueue=lambda one: [one.key] * (1 // one.spec.size))
        .indexed(index)
        .build(reconcile)
    )
    with capture_logs() as logs:
        async with managed(controller, thing("bad", 1), thing("good", 2, size=1)):
            await until(lambda: reconcile.names == ["bad", "good"])
    failures = {log["event"] for log in logs if log["log_level"] == "error"}
    assert failures == {"predicate failed", "mapper failed", "indexer failed"}
    assert found == ["good"]


@pytest.mark.parametrize(
    ("when", "passing"),
    [
        (generation_changed, ["generation", "both"]),
        (changed(lambda one: one.spec.size), ["size", "both"]),
        ([generation_changed, changed(lambda one: one.spec.size)], ["both"]),
        (
            any_of(generation_changed, changed(lambda t: t.spec.size)),
            ["generation", "size", "both"],
        ),
    ],
)
@on_virtual_time
async def test_predicates_filter_updates_and_a_list_of_them_must_all_pass(when, passing):
    reconcile = Recording()
    things = [thing(name, 1) for name in ("label", "generation", "size", "both")]
    async with managed(Controller.for_(Thing, when=when).build(reconcile), *things) as api:
        await until(lambda: len(reconcile.names) == 4)
        api.watch.send(
            line("MODIFIED", thing("label", 101, labels={"a": "b"})),
            line("MODIFIED", thing("generation", 102, generation=2)),
            line("MODIFIED", thing("size", 103, size=1)),
            line("MODIFIED", thing("both", 104, size=1, generation=2)),
        )
        await asyncio.sleep(1)
        assert reconcile.names[4:] == passing


@on_virtual_time
async def test_a_read_object_is_a_copy_and_an_unwatched_read_raises():
    checked = []

    async def meddle(obj, ctx):
        obj.spec.size = 9
        ctx.cache.get(Thing, obj.key).metadata.labels["x"] = "y"
        [fresh] = ctx.cache.list(Thing)
        assert (fresh.spec.size, fresh.metadata.labels) == (0, {})
        with pytest.raises(NotWatched, match="ConfigMap is not watched"):
            ctx.cache.get(ConfigMap, obj.key)
        with pytest.raises(NotWatched, match="only in namespace ns"):
            ctx.cache.get(Thing, Key("other", "a"))
        with pytest.raises(NotWatched, match="indexed"):
            ctx.cache.lookup(Index(Thing, lambda _: []), 1)
        checked.append(True)
        return Result.done()

    async with managed(Controller.for_(Thing).build(meddle), thing("a", 1), namespace="ns"):
        await until(lambda: checked, within=1)


@on_virtual_time
async def test_a_trigger_runs_a_key_and_a_deleted_object_is_reported_gone():
    trigger, gone, reconcile = Trigger(), [], Recording()
    controller = Controller.for_(Thing).triggered_by(trigger).on_gone(gone.append).build(reconcile)
    async with managed(controller, thing("a", 1)) as api:
        await until(lambda: reconcile.names == ["a"])
        trigger.fire(Key("ns", "a"))
        await until(lambda: reconcile.names == ["a", "a"])
        api.watch.send(line("DELETED", thing("a", 101)))
        await until(lambda: gone == [Key("ns", "a")])


@pytest.mark.parametrize(("takes", "stops_after", "finished"), [(10, 10, ["a"]), (99, 25, [])])
@on_virtual_time
async def test_shutdown_takes_no_new_key_and_gives_running_ones_25_s(takes, stops_after, finished):
    done = []

    async def work(obj, _):
        await asyncio.sleep(takes)
        done.append(obj.key.name)
        return Result.done()

    reconcile = Recording(work, work)
    async with managed(Controller.for_(Thing).build(reconcile), thing("a", 1), thing("b", 2)):
        await until(lambda: reconcile.names)
    assert (reconcile.names, done) == (["a"], finished)
    assert now() == pytest.approx(stops_after, abs=0.1)


def test_a_declaration_that_cannot_work_is_refused():
    with pytest.raises(ConfigurationError, match="does not watch it"):
        Controller.for_(Thing).indexed(Index(ConfigMap, lambda _: [])).build(Recording())
    with pytest.raises(ConfigurationError, match="at least one worker"):
        Controller.for_(Thing).build(Recording(), workers=0)


@on_virtual_time
async def test_the_variables_of_a_failed_reconcile_are_freed_without_a_collection():
    alive = WeakSet()

    async def fail(obj, ctx):
        alive.add(value := Large())
        failure = TerminalError("Hopeless", str(len(value)))
        raise failure  # The frame has the error, and the error's traceback has the frame.

    reconcile = Recording(fail)
    with no_collections():
        async with managed(Controller.for_(Thing).build(reconcile), thing("a", 1)) as api:
            await asyncio.sleep(10)
            assert metric(api, "controller_runtime_terminal_reconcile_errors_total") == 1
            assert not alive
