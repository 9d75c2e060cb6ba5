import json
import ssl

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from discovery_controller.runtime import Client, ClusterConfig, ConnectionFailed
from discovery_controller.testing.certificates import Authority


async def test_tls_server_name_is_sent_and_the_certificate_must_have_it(tmp_path):
    authority, asked_for = Authority(tmp_path, "ca"), []
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*authority.server())
    tls.sni_callback = lambda _connection, name, _context: asked_for.append(name)

    async def answer(_):
        return web.json_response({"ok": True})

    async def call(name):
        cluster = {
            "server": f"https://127.0.0.1:{server.port}",
            "certificate-authority": str(authority.certificate),
            "tls-server-name": name,
        }
        kubeconfig = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        async with Client(ClusterConfig.load(tmp_path / "kubeconfig")) as client:
            return await client.request("GET", "/version")

    server = RawTestServer(answer, host="127.0.0.1")
    await server.start_server(ssl=tls)
    try:
        assert await call(None) == await call("localhost") == {"ok": True}
        # The name is only compared, never resolved.
        with pytest.raises(ConnectionFailed, match=r"not valid for 'other\.invalid'"):
            await call("other.invalid")
    finally:
        await server.close()
    assert asked_for == [None, "localhost", "other.invalid"]
