from dataclasses import dataclass, field, replace

import pytest
from prometheus_client import CollectorRegistry

from discovery_controller.pipeline import (
    Payload,
    PayloadLimit,
    PayloadTooLargeError,
    PipelineLoadError,
    StageError,
    default_pipeline,
    load_pipeline,
)
from tests.pipeline.catalogs import ask, chain


class Faulty:
    """Any of the four stages, raising from one method."""

    limit = None

    def __init__(self, method, error):
        self.method, self.error = method, error

    def check(self, query, work):
        if self.method == "check":
            raise self.error

    def select(self, *arguments):
        raise self.error

    def extract(self, *arguments):
        return Payload("extracted", map(self.select, [1]))

    async def resolve(self, *arguments):
        raise self.error

    write = resolve


@dataclass
class Recorder:
    limit: PayloadLimit | None = None
    written: list = field(default_factory=list)

    async def write(self, request, outcome):
        self.written.append(outcome)


async def test_a_loaded_function_swaps_stages():
    pipeline = load_pipeline("tests.pipeline.plugins:reversed_names")

    outcome = await ask(chain(2), pipeline=pipeline)

    assert outcome.items == [{"id": "acme.org/link-1:1.0.0"}, {"id": "acme.org/link-0:1.0.0"}]


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("tests.pipeline.plugins", "module:function"),
        ("no_such_module:stages", "cannot import no_such_module"),
        ("tests.pipeline.plugins:absent", "has no function absent"),
        ("tests.pipeline.plugins:forgetful", "returned NoneType, not a Pipeline"),
        ("tests.pipeline.plugins:broken", "RuntimeError: no licence"),
    ],
)
def test_a_function_that_gives_no_pipeline_is_explained(name, problem):
    with pytest.raises(PipelineLoadError, match=problem):
        load_pipeline(name)


@pytest.mark.parametrize(
    ("stage", "method", "reason", "retry"),
    [
        ("resolver", "resolve", "ResolutionFailed", True),
        ("selector", "check", "SelectorFailed", False),
        ("selector", "select", "SelectorFailed", False),
        ("extractor", "check", "ExtractFailed", False),
        ("extractor", "extract", "ExtractFailed", False),
        ("writer", "write", "WriteFailed", True),
    ],
)
async def test_a_bug_in_a_stage_becomes_that_stages_failure(stage, method, reason, retry):
    pipeline = replace(default_pipeline(), **{stage: Faulty(method, KeyError("oops"))})

    with pytest.raises(StageError, match="unexpected KeyError: 'oops'") as caught:
        await ask(chain(1), pipeline=pipeline)

    assert (caught.value.reason, caught.value.retry) == (reason, retry)
    assert (caught.value.graph_hash is None) == (method in ("resolve", "check"))


async def test_a_stage_can_fail_with_a_reason_of_its_own():
    class PolicyError(StageError):
        reason = "PolicyViolated"

    pipeline = replace(default_pipeline(), selector=Faulty("select", PolicyError("unsigned")))

    with pytest.raises(PolicyError, match=r"^unsigned$"):
        await ask(chain(1), pipeline=pipeline)


async def test_a_plugged_in_writer_still_writes_when_the_caller_adds_its_own():
    plugged, own = Recorder(), Recorder()
    pipeline = replace(default_pipeline(), writer=plugged).writing_to(own)

    outcome = await ask(chain(1), pipeline=pipeline)

    assert plugged.written == own.written == [outcome]


async def test_no_writer_sees_a_result_that_is_too_large_for_one():
    plugged, own = Recorder(PayloadLimit(10**6)), Recorder(PayloadLimit(10))

    with pytest.raises(PayloadTooLargeError):
        await ask(chain(1), pipeline=replace(default_pipeline(), writer=plugged).writing_to(own))

    assert plugged.written == own.written == []


async def test_a_pipeline_built_from_scratch_is_still_measured():
    registry = CollectorRegistry()
    pipeline = load_pipeline("tests.pipeline.plugins:from_scratch", metrics=registry)

    assert (await ask(chain(1), pipeline=pipeline)).items == [{"id": "acme.org/link-0:1.0.0"}]
    metric = "discovery_controller_pipeline_stage_duration_seconds_count"
    assert registry.get_sample_value(metric, {"stage": "extract"}) == 1


async def test_stages_are_timed_and_their_failures_counted():
    registry = CollectorRegistry()
    pipeline = default_pipeline(metrics=registry)

    await ask(chain(1), pipeline=pipeline)
    with pytest.raises(StageError):
        await ask(chain(1), {"extract": {"byComponents": {"a": "1 / 0"}}}, pipeline=pipeline)

    def by_stage(name):
        stages = ("compile", "resolve", "select", "extract", "write")
        metric = f"discovery_controller_pipeline_stage_{name}"
        return [registry.get_sample_value(metric, {"stage": stage}) for stage in stages]

    assert by_stage("duration_seconds_count") == [2, 2, 2, 2, 1]
    assert by_stage("failures_total") == [0, 0, 0, 1, 0]
