import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from discovery_controller.runtime import ClusterConfig, ConnectionFailed
from discovery_controller.runtime.client.transport import ApiRequest, Transport
from discovery_controller.runtime.metrics import Metrics
from tests.runtime.scripted_api import DROP, HANG, refusal, scripted_api
from tests.runtime.virtual_time import now, on_virtual_time


def scraped(metrics, name, *labels):
    """The series of that name, by the values of these labels."""
    return {
        tuple(sample.labels[label] for label in labels): sample.value
        for family in text_string_to_metric_families(metrics.render().decode())
        for sample in family.samples
        if sample.name == f"rest_client_{name}"
    }


@on_virtual_time
async def test_every_attempt_is_counted_and_every_retry_by_its_cause():
    async with scripted_api() as api:
        transport = Transport(api.config, metrics := Metrics())
        later = {"Retry-After": "3"}
        api.on("POST", *(refusal(code, headers=later) for code in (429, 429, 503)), {})
        await transport.send(ApiRequest("POST", "/x", body=b"{}"))
        # aiohttp repeats a dropped GET once by itself.
        api.on("GET", DROP, DROP, {})
        await transport.send(ApiRequest("GET", "/x"))
        await transport.close()

    retries = scraped(metrics, "request_retries_total", "verb", "code")
    broken = retries.pop(("GET", "<error>"))
    assert retries == {("POST", "429"): 2, ("POST", "503"): 1}
    assert scraped(metrics, "requests_total", "method", "code") == {
        **retries,
        ("POST", "200"): 1,
        ("GET", "<error>"): broken,
        ("GET", "200"): 1,
    }
    assert scraped(metrics, "request_duration_seconds_count", "verb")["POST",] == 4
    # The pauses between attempts are not the server's latency.
    assert scraped(metrics, "request_duration_seconds_sum", "verb")["POST",] < 3
    for name in ("requests_total", "request_retries_total", "request_duration_seconds_count"):
        assert list(scraped(metrics, name, "host")) == [(api.url.removeprefix("http://"),)]


@on_virtual_time
async def test_a_request_without_an_answer_is_timed_in_client_gos_buckets():
    async with scripted_api() as api:
        transport = Transport(api.config, metrics := Metrics())
        api.on("GET", HANG)
        with pytest.raises(ConnectionFailed):
            await transport.send(ApiRequest("GET", "/x", timeout=3))
        await transport.close()

    assert scraped(metrics, "request_duration_seconds_bucket", "le") == {
        **{(bound,): 0 for bound in ("0.005", "0.025", "0.1", "0.25", "0.5", "1", "2")},
        **{(bound,): 1 for bound in ("4", "8", "15", "30", "60", "+Inf")},
    }
    assert scraped(metrics, "requests_total", "code") == {("<error>",): 1}
    assert scraped(metrics, "request_retries_total", "code") == {}


@on_virtual_time
async def test_connecting_times_out_after_30_s_even_without_a_total_timeout():
    with socket.create_server(("127.0.0.1", 0)) as never_greets:
        server = f"https://127.0.0.1:{never_greets.getsockname()[1]}"
        transport = Transport(ClusterConfig(server=server))
        with pytest.raises(ConnectionFailed, match="timed out"):
            await transport.send(ApiRequest("GET", "/x", timeout=None))
        assert 30 <= now() <= 31
        await transport.close()
