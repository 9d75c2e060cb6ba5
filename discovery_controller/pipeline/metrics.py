"""Where queries spend their time, and how they fail."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from discovery_controller.pipeline.scheduler import Scheduler

_PREFIX = "discovery_controller_pipeline"
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)
_STAGES = ("compile", "resolve", "select", "extract", "write")


class PipelineMetrics:
    def __init__(self, registry: CollectorRegistry | None, workers: Scheduler) -> None:
        duration = Histogram(
            f"{_PREFIX}_stage_duration_seconds",
            "Time from the start of a stage to its end or its failure.",
            ["stage"],
            buckets=_SECONDS,
            registry=registry,
        )
        failures = Counter(
            f"{_PREFIX}_stage_failures", "Queries that failed.", ["stage"], registry=registry
        )
        self.duration = {stage: duration.labels(stage) for stage in _STAGES}
        self.failures = {stage: failures.labels(stage) for stage in _STAGES}
        self.cost = Counter(
            f"{_PREFIX}_cel_cost_units", "Cost of the CEL that was evaluated.", registry=registry
        )
        Gauge(
            f"{_PREFIX}_queries_running", "Queries that hold a worker thread.", registry=registry
        ).set_function(lambda: workers.running)
        Gauge(
            f"{_PREFIX}_queries_waiting",
            "Queries that wait for a worker thread.",
            registry=registry,
        ).set_function(lambda: workers.waiting)
