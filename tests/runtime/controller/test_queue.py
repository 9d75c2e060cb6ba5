import asyncio
import random
from datetime import timedelta

import pytest
from prometheus_client import CollectorRegistry

from discovery_controller.runtime import Backoff, ConfigurationError, Key
from discovery_controller.runtime.controller.backoff import TokenBuckets
from discovery_controller.runtime.controller.queue import BACKGROUND, CHANGE, WorkQueue
from discovery_controller.runtime.metrics import Metrics
from tests.runtime.virtual_time import now, on_virtual_time

A, B, C = (Key("ns", name) for name in "abc")


def new_queue(registry=None, **backoff):
    return WorkQueue("q", Backoff(**backoff), Metrics(registry or CollectorRegistry()))


def drain(queue):
    keys = []
    while queue.depth:
        keys.append(queue.take()[0])
        queue.done(keys[-1])
    return keys


async def seconds_to_next(queue):
    started = now()
    await queue.wait()
    drain(queue)
    return now() - started


@on_virtual_time
async def test_a_key_is_queued_once():
    queue = new_queue()
    for key in (A, B, A, A):
        queue.add(key)
    assert drain(queue) == [A, B]


@on_virtual_time
async def test_adds_during_a_run_cause_exactly_one_more_after_it():
    queue = new_queue()
    queue.add(A)
    queue.take()
    queue.add(A)
    queue.add(A)
    assert queue.depth == 0
    queue.done(A)
    assert drain(queue) == [A]


@on_virtual_time
async def test_merging_keeps_the_earliest_time_and_the_highest_priority():
    queue = new_queue()
    queue.add(A, delay=30, priority=BACKGROUND)
    queue.add(A, delay=10, priority=BACKGROUND)
    queue.add(A, delay=20, priority=CHANGE)
    await queue.wait()
    assert (now(), queue.take()) == (10, (A, CHANGE))
    queue.done(A)
    await asyncio.sleep(60)
    assert queue.depth == 0


@on_virtual_time
async def test_an_event_cuts_a_backoff_short():
    queue = new_queue(base=timedelta(minutes=1))
    queue.retry(A)
    queue.add(A)
    assert await seconds_to_next(queue) == 0


@on_virtual_time
async def test_changes_overtake_the_initial_list_and_order_is_otherwise_kept():
    queue = new_queue()
    for key in (A, B):
        queue.add(key, priority=BACKGROUND)
    queue.add(C)
    queue.add(B)
    assert drain(queue) == [C, B, A]


@on_virtual_time
async def test_backoff_doubles_from_5_ms_to_its_cap_and_resets():
    queue = new_queue()
    delays = []
    for _ in range(20):
        queue.retry(A)
        delays.append(await seconds_to_next(queue))
    assert delays == pytest.approx([0.005 * 2**n for n in range(18)] + [1000, 1000])
    queue.forget(A)
    queue.retry(A)
    assert await seconds_to_next(queue) == pytest.approx(0.005)


def test_backoff_does_not_overflow():
    assert Backoff(cap=timedelta(minutes=5)).seconds_after(5000) == 300


@pytest.mark.parametrize("options", [{"base": timedelta(0)}, {"rate": 0}, {"burst": 0}])
def test_a_backoff_that_cannot_work_is_refused(options):
    with pytest.raises(ConfigurationError):
        Backoff(**options)


@on_virtual_time
async def test_a_retry_waits_at_least_as_long_as_it_was_asked_to():
    queue = new_queue()
    queue.retry(A, at_least=42)
    assert await seconds_to_next(queue) == 42


@pytest.mark.parametrize(("rate", "due"), [(10, [100, 110, 150]), (None, [150, 150, 150])])
@on_virtual_time
async def test_retries_past_the_burst_are_spread_by_the_bucket(rate, due):
    queue = new_queue(rate=rate)
    for number in range(150):
        queue.retry(Key("ns", str(number)))
    seen = []
    for pause in (0.01, 1, 4):
        await asyncio.sleep(pause)
        seen.append(queue.depth)
    assert seen == due


@on_virtual_time
async def test_one_namespace_does_not_use_up_the_retries_of_another():
    queue = new_queue(per_namespace=True)
    for number in range(500):
        queue.retry(Key("noisy", str(number)))
    queue.retry(A)
    await asyncio.sleep(0.01)
    assert A in drain(queue)


@pytest.mark.parametrize("event_during_run", [True, False])
@on_virtual_time
async def test_retries_that_merge_with_events_take_no_token(event_during_run):
    queue = new_queue()
    queue.add(A)
    for _ in range(1000):
        queue.take()
        if event_during_run:
            queue.add(A)
        queue.retry(A)
        queue.done(A)
        queue.add(A)
    drain(queue)
    queue.retry(B)
    assert await seconds_to_next(queue) == pytest.approx(0.005)


@on_virtual_time
async def test_depth_counts_a_delayed_key_only_once_it_is_due():
    registry = CollectorRegistry()
    queue = new_queue(registry)

    def depth():
        labels = {"name": "q", "controller": "q", "priority": "0"}
        return registry.get_sample_value("workqueue_depth", labels)

    queue.add(A, delay=5)
    readings = [depth()]
    queue.add(A)
    readings.append(depth())
    drain(queue)
    await asyncio.sleep(10)
    assert [*readings, depth()] == [0, 1, 0]


def test_full_buckets_are_forgotten():
    buckets = TokenBuckets(rate=10, burst=100)
    for second in range(10_000):
        buckets.reserve(second, now=second)
    assert len(buckets) < 50


@pytest.mark.parametrize("seed", range(20))
@on_virtual_time
async def test_random_operations_agree_with_a_plain_model(seed):
    chance = random.Random(seed)
    queue = new_queue(rate=None, base=timedelta(seconds=1), cap=timedelta(seconds=8))
    keys = [Key("ns", str(number)) for number in range(6)]
    wanted, held, failures = {}, set(), {}

    def model_add(key, priority, delay):
        due, old_priority = wanted.get(key, (now() + delay, priority))
        wanted[key] = (min(due, now() + delay), max(priority, old_priority))

    for _ in range(400):
        key, priority = chance.choice(keys), chance.choice([CHANGE, BACKGROUND])
        runnable = {k: p for k, (due, p) in wanted.items() if due <= now() and k not in held}
        assert queue.depth == len(runnable)
        assert queue.known_keys == {*wanted, *held, *failures}
        match chance.choice(["add", "add", "take", "take", "succeed", "fail", "sleep"]):
            case "add":
                delay = chance.choice([0, 0, 1, 5])
                queue.add(key, priority=priority, delay=delay)
                model_add(key, priority, delay)
            case "take" if runnable:
                taken, its_priority = queue.take()
                assert its_priority == runnable[taken] == max(runnable.values())
                del wanted[taken]
                held.add(taken)
            case "succeed" | "fail" as ending if key in held:
                if ending == "succeed":
                    queue.forget(key)
                    failures.pop(key, None)
                else:
                    queue.retry(key, priority=priority)
                    model_add(key, priority, min(2 ** failures.get(key, 0), 8))
                    failures[key] = failures.get(key, 0) + 1
                queue.done(key)
                held.remove(key)
            case "sleep":
                await asyncio.sleep(chance.choice([1, 3]))
                await asyncio.sleep(0)


@on_virtual_time
async def test_namespaces_take_turns_within_a_priority():
    queue, other, late = new_queue(), Key("other", "a"), Key("other", "b")
    for key in (A, B, C, other):
        queue.add(key)
    queue.add(late, priority=BACKGROUND)
    assert drain(queue) == [A, other, B, C, late]
