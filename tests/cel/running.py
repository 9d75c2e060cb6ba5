"""Evaluates an expression over the oracle's small set of descriptors."""

import pytest

from discovery_controller import cel
from hack.oracle.answers import Runner
from hack.oracle.catalog import small_bindings

BINDINGS = cel.from_json(small_bindings())
ENVIRONMENT = cel.Environment(
    {**dict.fromkeys(BINDINGS, cel.DYN), "identity": cel.map_of(cel.STRING, cel.STRING)}
)
RUNNER = Runner(small_bindings())
FAILURES = ("refused", "missing", "error")


def run(source, **options):
    return ENVIRONMENT.compile(source).evaluate_json(BINDINGS, **options)


def failure(source):
    with pytest.raises(cel.CelError) as caught:
        run(source)
    return caught.value


def assert_gives(source, expected):
    """`expected` is one of FAILURES, or an expression for the value, whose types count too."""
    answer = RUNNER.evaluate(source)
    if expected in FAILURES:
        assert answer.outcome == expected, answer
    else:
        assert answer.outcome == "value", answer
        assert answer == RUNNER.evaluate(expected)
