"""What a tenant's chart or kustomization reaches: no canary file, and no listener."""

from contextlib import nullcontext
from pathlib import Path

import aiohttp
import pytest
from yarl import URL

from discovery_controller.lifecycle import ManifestError
from discovery_controller.lifecycle.cluster.reader import Cluster
from discovery_controller.rendering import confine
from discovery_controller.rendering.lookups import LookupServer
from discovery_controller.rendering.sandbox import Sandbox
from discovery_controller.testing.programs import path_with
from e2e.rendering.reaching import CANARY, attempts, outcome_of
from e2e.rendering.sources import web_server


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    monkeypatch.setenv("PATH", path_with("helm", "kustomize")["PATH"])
    monkeypatch.setenv("CANARY", CANARY)


@pytest.mark.parametrize("name", attempts("", ""))
async def test_nothing_is_reached(name, tmp_path):
    with web_server(tmp_path) as (url, asked):
        outcome = await outcome_of(name, tmp_path, url)
    assert CANARY not in outcome
    assert asked == []
    assert attempts(tmp_path, url)[name].expected in outcome


@pytest.mark.parametrize("name", [n for n, each in attempts("", "").items() if each.needs_sandbox])
async def test_without_the_sandbox_it_would_be(name, tmp_path):
    with web_server(tmp_path) as (url, asked):
        outcome = await outcome_of(name, tmp_path, url, confined=False)
    assert CANARY in outcome or asked


async def test_a_kernel_without_a_sandbox_is_refused_unless_the_operator_opts_out(
    tmp_path, monkeypatch
):
    script = tmp_path / "confine.py"
    text = Path(confine.__file__).read_text()
    script.write_text(text.replace("_RESTRICT_SELF = 444,", "_RESTRICT_SELF = 9999,"))
    assert await Sandbox().probe() is None
    monkeypatch.setattr(confine, "__file__", str(script))
    assert "no Landlock" in await Sandbox().probe()
    with pytest.raises(ManifestError, match="--allow-unsandboxed-rendering"):
        await Sandbox().run("kustomize", ["version"], tmp_path)
    assert await Sandbox(optional=True).run("kustomize", ["version"], tmp_path)


async def test_output_is_bounded(tmp_path):
    with pytest.raises(ManifestError, match="wrote more than the limit of 64 MiB"):
        await Sandbox().run("yes", [], tmp_path)


async def test_the_lookup_server_passes_on_only_plain_reads_with_its_credential(client):
    server = LookupServer(Cluster(client, nullcontext), {})
    async with server.serving(), aiohttp.ClientSession() as session:

        async def code(url, method="GET"):
            async with session.request(method, URL(url, encoded=True)) as answer:
                return answer.status

        default = "/api/v1/namespaces/default"
        assert await code(server.url + default) == 200
        assert await code(server.url + default, "DELETE") == 403
        assert await code(f"http://127.0.0.1:{server.port}/wrong{default}") == 403
        for path in ("/pods/a/log", "/services/a%2Fproxy", "/pods/../../../../../metrics"):
            assert await code(server.url + default + path) == 403
