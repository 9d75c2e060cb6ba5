"""Metrics of registry traffic and of the descriptor cache.

Tenants choose hosts and components, so neither is ever a label.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from discovery_controller.concurrency.lru import LruCache
from discovery_controller.ocm.storage.oci.rate_limit import HostPace

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Metric

_REGISTRY = "discovery_controller_registry"
_CACHE = "discovery_controller_descriptor_cache"
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_EXACT_CODES = frozenset({200, 400, 401, 403, 404, 405, 408, 429, 500, 502, 503, 504})


def code_label(status: int) -> str:
    """Rare statuses share a label, since a registry can answer with any number."""
    return str(status) if status in _EXACT_CODES else f"{min(max(status // 100, 1), 5)}xx"


class _Discarded:
    """Replaces a metric that nothing collects, so that commands need not import Prometheus."""

    def __init__(self, *_: object, **__: object) -> None: ...
    def inc(self, amount: float = 1) -> None: ...
    def observe(self, amount: float) -> None: ...
    def labels(self, *_: str) -> Self:
        return self


class AccessMetrics:
    def __init__(self, registry: "CollectorRegistry | None") -> None:
        if TYPE_CHECKING or registry is not None:
            from prometheus_client import Counter, Histogram
        else:
            Counter = Histogram = _Discarded

        self.requests = Counter(
            f"{_REGISTRY}_requests",
            "HTTP requests to registries and their token services.",
            ["kind", "code"],
            registry=registry,
        )
        self.duration = Histogram(
            f"{_REGISTRY}_request_duration_seconds",
            "Time from sending a registry request to its last byte or its failure.",
            ["kind"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.received = Counter(
            f"{_REGISTRY}_received_bytes", "Bytes of response bodies read.", registry=registry
        )
        self.retries = Counter(
            f"{_REGISTRY}_retries", "Registry requests that were sent again.", registry=registry
        )
        self.refusals = Counter(
            f"{_REGISTRY}_refused_connections",
            "Connections that a guard refused.",
            ["rule"],
            registry=registry,
        )
        lookups = Counter(
            f"{_CACHE}_lookups",
            "Descriptor lookups: hit (no request), merged (joined a running fetch), "
            "revalidated (tag checked, content unchanged) or miss (downloaded).",
            ["result"],
            registry=registry,
        )
        self.hits = lookups.labels("hit")
        self.merged = lookups.labels("merged")
        self.revalidated = lookups.labels("revalidated")
        self.misses = lookups.labels("miss")
        for rule in ("link_local", "loopback", "not_allowed"):
            self.refusals.labels(rule)
        self.requests.labels("manifest", "200")


class StateCollector:
    """Reads the cache and the hosts when scraped, which keeps gauges off the request path."""

    def __init__(self, cache: LruCache[Any], hosts: Callable[[], Iterable[HostPace]]) -> None:
        self._cache = cache
        self._hosts = hosts

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        cache, hosts = self._cache, list(self._hosts())
        yield GaugeMetricFamily(f"{_CACHE}_bytes", "Memory that the cache holds.", cache.used)
        yield GaugeMetricFamily(f"{_CACHE}_limit_bytes", "The bound on that memory.", cache.limit)
        yield GaugeMetricFamily(f"{_CACHE}_entries", "Entries in the cache.", len(cache))
        yield CounterMetricFamily(
            f"{_CACHE}_evictions", "Entries dropped to make room.", cache.evictions
        )
        yield GaugeMetricFamily(
            f"{_REGISTRY}_requests_in_flight",
            "Registry requests under way.",
            sum(host.slots.in_use for host in hosts),
        )
        yield GaugeMetricFamily(
            f"{_REGISTRY}_requests_waiting",
            "Registry requests that wait for a free slot of their host.",
            sum(host.slots.waiting for host in hosts),
        )
        yield GaugeMetricFamily(
            f"{_REGISTRY}_throttled_hosts",
            "Hosts whose concurrency is lowered after a 429.",
            sum(host.throttled for host in hosts),
        )
