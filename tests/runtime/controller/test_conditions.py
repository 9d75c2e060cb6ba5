from datetime import UTC, datetime

import pytest

from discovery_controller.runtime import (
    ReconcileError,
    Result,
    Status,
    TerminalError,
    report_kstatus,
    set_condition,
)

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def test_the_transition_time_moves_only_with_the_status():
    status = Status()
    set_condition(status, "Ready", False, "One", generation=1)
    status.conditions[0].last_transition_time = LONG_AGO
    set_condition(status, "Ready", False, "Two", "other words", generation=2)
    [ready] = status.conditions
    assert (ready.reason, ready.observed_generation) == ("Two", 2)
    assert ready.last_transition_time == LONG_AGO
    set_condition(status, "Ready", None, "Two", generation=2)
    [ready] = status.conditions
    assert ready.status == "Unknown" and ready.last_transition_time > LONG_AGO


def test_a_message_is_cut_to_what_the_server_takes():
    status = Status()
    set_condition(status, "Ready", False, "Long", "\ud800" + "é" * 40_000, generation=1)
    assert 32_760 < len(status.conditions[0].message.encode()) <= 32_768


OUTCOMES = [
    (Result.done(), {"Ready": "True"}),
    (Result.waiting("Later"), {"Ready": "False", "Reconciling": "True"}),
    (ReconcileError("Broken", ""), {"Ready": "False", "Reconciling": "True"}),
    (TerminalError("Hopeless", ""), {"Ready": "False", "Stalled": "True"}),
]


@pytest.mark.parametrize("earlier", [outcome for outcome, _ in OUTCOMES])
@pytest.mark.parametrize(("outcome", "expected"), OUTCOMES)
def test_each_outcome_leaves_exactly_the_conditions_that_kstatus_needs(earlier, outcome, expected):
    status = Status()
    assert status.observed_generation == -1
    report_kstatus(status, 1, earlier)
    report_kstatus(status, 2, outcome)
    assert {found.type: found.status for found in status.conditions} == expected
    assert {found.reason for found in status.conditions} == {outcome.reason}
    assert status.observed_generation == 2
