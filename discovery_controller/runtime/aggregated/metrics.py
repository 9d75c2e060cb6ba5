"""The metrics that a manager's aggregated APIs share."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from discovery_controller.runtime.manager.manager import Manager, one_for

_PREFIX = "discovery_controller_aggregated_"
_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60)


class ServerMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.requests = Counter(
            f"{_PREFIX}requests_total",
            "Calls by subresource and HTTP status; 499 if the caller hung up first.",
            ("resource", "code"),
            registry=registry,
        )
        self.duration = Histogram(
            f"{_PREFIX}request_duration_seconds",
            "Duration of a call, with its wait and its streaming.",
            ("resource",),
            buckets=_BUCKETS,
            registry=registry,
        )
        self.in_flight = Gauge(
            f"{_PREFIX}requests_in_flight", "Calls that run or wait.", registry=registry
        )
        self.expiry = Gauge(
            f"{_PREFIX}certificate_expiry_timestamp_seconds",
            "When the certificate in use expires; 0 while there is none.",
            ("api_service",),
            registry=registry,
        )
        self.sync_errors = Counter(
            f"{_PREFIX}sync_errors_total",
            "Failures to bring the certificates, the caBundle or the front proxy's CA up to date.",
            ("api_service",),
            registry=registry,
        )

    @classmethod
    def of(cls, manager: Manager) -> "ServerMetrics":
        return one_for(manager, cls, lambda: cls(manager.registry))
