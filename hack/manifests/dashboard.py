"""The Grafana dashboard: its panels, and the JSON that lays them out."""

from itertools import count
from typing import NamedTuple

from discovery_controller.runtime import Json

_SCOPE = 'job="discovery-controller", namespace=~"$namespace", pod=~"$pod"'
_DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
_GRID_WIDTH, _PANEL_WIDTH, _PANEL_HEIGHT = 24, 8, 8


class Panel(NamedTuple):
    title: str
    unit: str
    queries: dict[str, str]
    """PromQL by legend."""


def _by(function: str, metric: str, label: str) -> dict[str, str]:
    return {"{{" + label + "}}": f"{function} by ({label}) ({metric}{{{_SCOPE}}})"}


def _rate(metric: str, *labels: str) -> dict[str, str]:
    legend = " ".join("{{" + label + "}}" for label in labels)
    return {legend: f"sum by ({', '.join(labels)}) (rate({metric}{{{_SCOPE}}}[$__rate_interval]))"}


def _quantiles(histogram: str, label: str, *percentiles: int) -> dict[str, str]:
    [buckets] = _rate(f"{histogram}_bucket", "le", label).values()
    return {
        "{{"
        + label
        + "}} "
        + f"p{percentile}": f"histogram_quantile({percentile / 100}, {buckets})"
        for percentile in percentiles
    }


def _suffixed(suffix: str, queries: dict[str, str]) -> dict[str, str]:
    return {f"{legend} {suffix}": query for legend, query in queries.items()}


def _or_other(queries: dict[str, str]) -> dict[str, str]:
    """Calls that were not routed, such as the API server's probes, have no `resource`."""
    relabel = 'label_replace({}, "resource", "other", "resource", "")'
    return {legend: relabel.format(query) for legend, query in queries.items()}


_OURS = "discovery_controller"
_RUNTIME = "controller_runtime"
_CACHE = f"{_OURS}_descriptor_cache"

_ROWS = {
    "Reconciles": [
        Panel(
            "Latency", "s", _quantiles(f"{_RUNTIME}_reconcile_time_seconds", "controller", 50, 99)
        ),
        Panel("By result", "ops", _rate(f"{_RUNTIME}_reconcile_total", "controller", "result")),
        Panel("By reason", "ops", _rate(f"{_OURS}_outcomes_total", "controller", "reason")),
        Panel("Queue depth", "short", _by("sum", "workqueue_depth", "controller")),
        Panel(
            "Wait in the queue",
            "s",
            _quantiles("workqueue_queue_duration_seconds", "controller", 99),
        ),
        Panel(
            "Workers",
            "short",
            _suffixed("busy", _by("sum", f"{_RUNTIME}_active_workers", "controller"))
            | _suffixed("limit", _by("max", f"{_RUNTIME}_max_concurrent_reconciles", "controller")),
        ),
    ],
    "Queries": [
        Panel(
            "Stage duration",
            "s",
            _quantiles(f"{_OURS}_pipeline_stage_duration_seconds", "stage", 50, 99),
        ),
        Panel("Stage failures", "ops", _rate(f"{_OURS}_pipeline_stage_failures_total", "stage")),
        Panel(
            "CEL cost units a second",
            "short",
            _rate(f"{_OURS}_pipeline_cel_cost_units_total", "pod"),
        ),
    ],
    "Registries and the descriptor cache": [
        Panel("Requests", "reqps", _rate(f"{_OURS}_registry_requests_total", "kind", "code")),
        Panel(
            "Request duration",
            "s",
            _quantiles(f"{_OURS}_registry_request_duration_seconds", "kind", 50, 99),
        ),
        Panel(
            "Back pressure",
            "short",
            _suffixed("waiting requests", _by("sum", f"{_OURS}_registry_requests_waiting", "pod"))
            | _suffixed("throttled hosts", _by("sum", f"{_OURS}_registry_throttled_hosts", "pod")),
        ),
        Panel(
            "Refused connections",
            "ops",
            _rate(f"{_OURS}_registry_refused_connections_total", "rule"),
        ),
        Panel("Cache lookups", "ops", _rate(f"{_CACHE}_lookups_total", "result")),
        Panel(
            "Cache size",
            "bytes",
            _by("max", f"{_CACHE}_bytes", "pod")
            | _suffixed("limit", _by("max", f"{_CACHE}_limit_bytes", "pod")),
        ),
    ],
    "Installations, if they are on": [
        Panel("By state", "short", _by("sum", f"{_OURS}_installations", "state")),
    ],
    "Aggregated API, if it is on": [
        Panel(
            "Calls",
            "reqps",
            _or_other(_rate(f"{_OURS}_aggregated_requests_total", "resource", "code")),
        ),
        Panel(
            "Call duration",
            "s",
            _or_other(
                _quantiles(f"{_OURS}_aggregated_request_duration_seconds", "resource", 50, 99)
            ),
        ),
        Panel(
            "Results kept for paging",
            "bytes",
            _by("max", f"{_OURS}_aggregated_results_bytes", "pod"),
        ),
    ],
    "Replicas": [
        Panel("Leader", "bool", _by("max", "leader_election_master_status", "pod")),
        Panel("API requests", "reqps", _rate("rest_client_requests_total", "method", "code")),
        Panel("Watches down", "short", _by("sum", f"{_OURS}_watches_down", "resource")),
        Panel("CPU cores", "short", _rate("process_cpu_seconds_total", "pod")),
        Panel("Resident memory", "bytes", _by("max", "process_resident_memory_bytes", "pod")),
        Panel(
            "Memory budget",
            "bytes",
            {
                f"{{{{pod}}}} {part}": query
                for part in ("capacity", "used", "cached")
                for query in _by("max", f"{_OURS}_memory_{part}_bytes", "pod").values()
            },
        ),
        Panel(
            "Jobs waiting for memory", "short", _by("max", f"{_OURS}_memory_jobs_waiting", "pod")
        ),
        Panel("Event loop lag", "s", _quantiles(f"{_OURS}_event_loop_lag_seconds", "pod", 99)),
    ],
}


def dashboard() -> Json:
    source = {"name": "datasource", "type": "datasource", "query": "prometheus"}
    variables = [
        _variable("namespace", 'job="discovery-controller"'),
        _variable("pod", 'job="discovery-controller", namespace=~"$namespace"'),
    ]
    return {
        "uid": "discovery-controller",
        "title": "discovery-controller",
        "tags": ["kubernetes", "ocm"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-3h", "to": "now"},
        "templating": {"list": [source, *variables]},
        "panels": _layout(),
    }


def _variable(label: str, scope: str) -> Json:
    return {
        "name": label,
        "type": "query",
        "datasource": _DATASOURCE,
        "query": f"label_values(up{{{scope}}}, {label})",
        "refresh": 2,
        "multi": True,
        "includeAll": True,
        # Also matches series without the label, as they are outside Kubernetes.
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }


def _layout() -> list[Json]:
    laid_out: list[Json] = []
    ids, top = count(1), 0
    for title, panels in _ROWS.items():
        heading = {"x": 0, "y": top, "w": _GRID_WIDTH, "h": 1}
        laid_out.append({"id": next(ids), "type": "row", "title": title, "gridPos": heading})
        for index, panel in enumerate(panels):
            line, left = divmod(index * _PANEL_WIDTH, _GRID_WIDTH)
            y = top + 1 + line * _PANEL_HEIGHT
            position = {"x": left, "y": y, "w": _PANEL_WIDTH, "h": _PANEL_HEIGHT}
            laid_out.append({"id": next(ids), **_time_series(panel), "gridPos": position})
        top = laid_out[-1]["gridPos"]["y"] + _PANEL_HEIGHT
    return laid_out


def _time_series(panel: Panel) -> Json:
    return {
        "type": "timeseries",
        "title": panel.title,
        "datasource": _DATASOURCE,
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
        "targets": [
            {"refId": chr(ord("A") + index), "expr": query, "legendFormat": legend}
            for index, (legend, query) in enumerate(panel.queries.items())
        ],
    }
