"""The runtime's metrics, under controller-runtime's names so that its dashboards work."""

import asyncio
from collections.abc import Iterable

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)

# fmt: off
_RECONCILE_BUCKETS = (
    .005, .01, .025, .05, .1, .15, .2, .25, .3, .35, .4, .45, .5, .6, .7, .8, .9, 1, 1.25, 1.5,
    1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60,
)
_REQUEST_BUCKETS = (.005, .025, .1, .25, .5, 1, 2, 4, 8, 15, 30, 60)
_LAG_BUCKETS = (.005, .025, .05, .1, .25, .5, 1, 2.5, 10)
# fmt: on
_QUEUE_BUCKETS = tuple(float(f"1e{power}") for power in range(-8, 4))
_LAG_SAMPLE_SECONDS = 0.05


class Metrics:
    """Every metric family of one manager, on one registry."""

    def __init__(self, registry: CollectorRegistry | None = None) -> None:
        if registry is None:
            registry = CollectorRegistry()
            ProcessCollector(registry=registry)
        self.registry = registry

        def counter(name: str, help: str, *labels: str) -> Counter:
            return Counter(name, help, labels, registry=registry)

        def gauge(name: str, help: str, *labels: str) -> Gauge:
            return Gauge(name, help, labels, registry=registry)

        def histogram(name: str, help: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(name, help, labels, buckets=buckets, registry=registry)

        prefix, by = "controller_runtime_", "controller"
        self.reconciles = counter(f"{prefix}reconcile_total", "Reconciles by result.", by, "result")
        self.errors = counter(f"{prefix}reconcile_errors_total", "Failed reconciles.", by)
        self.terminal_errors = counter(
            f"{prefix}terminal_reconcile_errors_total", "Failures that are not retried.", by
        )
        self.panics = counter(f"{prefix}reconcile_panics_total", "Unexpected exceptions.", by)
        self.timeouts = counter(f"{prefix}reconcile_timeouts_total", "Reconciles cut off.", by)
        self.reconcile_time = histogram(
            f"{prefix}reconcile_time_seconds", "Duration of a reconcile.", _RECONCILE_BUCKETS, by
        )
        self.max_workers = gauge(f"{prefix}max_concurrent_reconciles", "Worker slots.", by)
        self.active_workers = gauge(f"{prefix}active_workers", "Worker slots in use.", by)

        queue = ("name", "controller")
        self.depth = gauge("workqueue_depth", "Keys that are due.", *queue, "priority")
        self.adds = counter("workqueue_adds_total", "Keys that became due.", *queue)
        self.retries = counter("workqueue_retries_total", "Keys added with a delay.", *queue)
        self.queue_time = histogram(
            "workqueue_queue_duration_seconds", "Wait of a due key.", _QUEUE_BUCKETS, *queue
        )
        self.work_time = histogram(
            "workqueue_work_duration_seconds", "Time a key is held.", _QUEUE_BUCKETS, *queue
        )
        self.unfinished = gauge(
            "workqueue_unfinished_work_seconds", "Total age of the runs in progress.", *queue
        )
        self.longest = gauge(
            "workqueue_longest_running_processor_seconds", "Age of the oldest run.", *queue
        )

        prefix = "rest_client_"
        self._request_series: dict[tuple[str, str, str], tuple[Counter, Histogram]] = {}
        self._requests = counter(f"{prefix}requests_total", "API calls.", "code", "method", "host")
        self._request_time = histogram(
            f"{prefix}request_duration_seconds", "API latency.", _REQUEST_BUCKETS, "verb", "host"
        )
        self.request_retries = counter(
            f"{prefix}request_retries_total", "API calls sent again.", "code", "verb", "host"
        )

        self.leading = gauge("leader_election_master_status", "1 on the leader.", "name")
        self.slow_renewals = counter(
            "leader_election_slowpath_total", "Renewals that had to read the Lease.", "name"
        )

        prefix = "discovery_controller_"
        self.watches_down = gauge(
            f"{prefix}watches_down", "Informers whose last list or watch failed.", "resource"
        )
        self.outcomes = counter(
            f"{prefix}outcomes_total",
            "Reconciles by their reason.",
            by,
            "reason",
        )
        self.dropped_events = counter(f"{prefix}events_dropped_total", "Events never sent.")
        self._tasks = gauge(f"{prefix}asyncio_tasks", "Tasks on the event loop.")
        self._lag = histogram(
            f"{prefix}event_loop_lag_seconds", "How late a timer fires.", _LAG_BUCKETS
        )

    def count_request(self, method: str, host: str, code: str, seconds: float) -> None:
        # Finding a series by its labels costs more than updating it.
        labels = code, method, host
        if (series := self._request_series.get(labels)) is None:
            series = self._requests.labels(*labels), self._request_time.labels(method, host)
            self._request_series[labels] = series
        series[0].inc()
        series[1].observe(seconds)

    async def sample_loop_lag(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            due = loop.time() + _LAG_SAMPLE_SECONDS
            await asyncio.sleep(_LAG_SAMPLE_SECONDS)
            self._lag.observe(max(0.0, loop.time() - due))

    def render(self) -> bytes:
        """The text format. Call it on the loop: some gauges read the loop's state."""
        self._tasks.set(len(asyncio.all_tasks()))
        return generate_latest(self)

    def collect(self) -> Iterable[Metric]:
        """The registry's families as Go prints them: no `_created` series, and `le="1"`."""
        for family in self.registry.collect():
            family.samples = [s for s in family.samples if s.name != f"{family.name}_created"]
            for sample in family.samples:
                if "le" in sample.labels:
                    sample.labels["le"] = sample.labels["le"].removesuffix(".0")
            yield family
