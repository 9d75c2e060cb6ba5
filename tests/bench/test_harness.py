from contextlib import ExitStack, contextmanager

import pytest

from hack.bench.harness import Bench, BenchError, Row, at_least, at_most, counted
from hack.bench.report import table


def test_contenders_take_turns_and_get_their_medians():
    order = []

    def contender(name, *times):
        left = iter(times)
        return lambda: order.append(name) or {"time": next(left)}

    medians = Bench(3, ExitStack()).alternate(
        {"a": contender("a", 1, 90, 2), "b": contender("b", 7, 5, 6)}
    )

    assert medians == {"a": {"time": 2}, "b": {"time": 6}}
    assert "".join(order) == "abbaab"


def test_a_shared_part_starts_once_and_ends_with_the_suite():
    seen = []

    @contextmanager
    def server(_):
        seen.append("start")
        yield object()
        seen.append("stop")

    with ExitStack() as stack:
        bench = Bench(3, stack)
        assert bench.shared(server) is bench.shared(server)
        assert seen == ["start"]

    assert seen == ["start", "stop"]


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        (Row("CPU", 2, "s", at_most(0.25), "x", 8), "2 s | x: 8 s | 0.25x | ≤ 0.25x | met"),
        (Row("CPU", 3, "s", at_most(0.25), "x", 6), "0.5x | ≤ 0.25x | **MISSED**"),
        (Row("Time", 1, "s", at_least(10), "x", 12, speedup=True), "12x faster | ≥ 10x | met"),
        (Row("Time", 2, "s", at_least(10), "x", 12, speedup=True), "≥ 10x | **MISSED**"),
        (Row("Memory", 300, "MiB", at_most(256)), "300 MiB |  |  | ≤ 256 MiB | **MISSED**"),
        (Row("Memory", 60, "MiB", None, "x", 30), "2x |  | "),
    ],
)
def test_the_verdict_is_on_the_ratio_if_there_is_a_peer(row, cells):
    assert table({"Workload": [row]}).endswith(f"{cells} |")
    assert row.missed == ("MISSED" in cells)


def test_one_bad_count_in_three_runs_shows():
    runs = iter([{"writes": 1, "time": 1}, {"writes": 2, "time": 9}, {"writes": 1, "time": 2}])

    figures = Bench(3, ExitStack()).alternate({"a": runs.__next__}, counts=["writes"])

    assert figures == {"a": {"writes": 2, "time": 2}}


def test_a_counter_that_saw_too_little_is_an_error_and_no_result():
    assert counted("writes", 5, least=5) == 5
    with pytest.raises(BenchError, match="counted 0 writes, but the work takes at least 5"):
        counted("writes", 0, least=5)
