"""Kubeconfigs that work with kubectl."""

import base64
import json
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from discovery_controller.runtime import ClusterConfig, ConfigurationError
from discovery_controller.runtime.client.plugins import AuthProvider, run_plugin

ECHO = """
import json, os, sys
print("open the login page", file=sys.stderr)
print(json.dumps({"status": {"token": os.environ["KUBERNETES_EXEC_INFO"]}}))
"""
PLUGIN = {"command": sys.executable, "args": ["-Ic", ECHO], "provideClusterInfo": True}


def load(directory, user, server="https://127.0.0.1:1", **cluster):
    kubeconfig = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "u", "user": user}] if user else [],
    }
    (directory / "config").write_text(json.dumps(kubeconfig))
    return ClusterConfig.load(directory / "config")


async def test_a_plugin_gets_the_clusters_extension_and_its_user_sees_what_it_says(
    tmp_path, capsys
):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"shoot": "a"}}
    config = load(tmp_path, {"exec": PLUGIN}, extensions=[extension], **{"tls-server-name": "api"})

    given = json.loads((await run_plugin(config, config.exec_plugin))["token"])["spec"]["cluster"]

    assert given == {"server": config.server, "tls-server-name": "api", "config": {"shoot": "a"}}
    assert "open the login page" in capsys.readouterr().err


def test_a_token_keeps_the_plugin_from_running(tmp_path):
    config = load(tmp_path, {"exec": PLUGIN, "token": "t"})
    assert (config.token, config.exec_plugin) == ("t", None)


@pytest.mark.parametrize("user", [None, {"username": "a", "password": "b"}, {"token": "t"}])
def test_behind_kubectl_proxy_no_user_is_needed_and_no_credential_is_sent(tmp_path, user):
    assert load(tmp_path, user, "http://127.0.0.1:1") == ClusterConfig(server="http://127.0.0.1:1")


def test_a_missing_kubeconfig_is_an_error_that_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(ConfigurationError, match="kube"):
        ClusterConfig.load(environ={})


async def test_a_public_oidc_client_renews_twice_with_its_one_refresh_token():
    expired = "e30." + base64.urlsafe_b64encode(b'{"exp": 1}').decode() + ".c2ln"
    asked = []

    async def issuer(request):
        if request.method == "GET":
            return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})
        asked.append((dict(await request.post()), request.headers.get("Authorization")))
        return web.json_response({"id_token": expired})

    async with RawTestServer(issuer, host="127.0.0.1") as server:
        settings = {
            "client-id": "cli",
            "refresh-token": "r",
            "idp-issuer-url": str(server.make_url("")),
        }
        provider = AuthProvider("https://127.0.0.1:1", {"name": "oidc", "config": settings})
        assert await provider.token() == await provider.token() == expired

    form = {"grant_type": "refresh_token", "refresh_token": "r", "client_id": "cli"}
    assert asked == [(form, None)] * 2
