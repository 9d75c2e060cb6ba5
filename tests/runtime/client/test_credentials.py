import asyncio
import base64
import codecs
import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from discovery_controller.runtime import ApiError, Client, ClusterConfig, ConfigurationError
from tests.runtime.scripted_api import refusal, scripted_api
from tests.runtime.virtual_time import on_virtual_time

KUBECONFIG = """\
current-context: one
contexts:
- name: one
  context: {cluster: c, user: u, namespace: café}
clusters:
- name: c
  cluster: {server: "https://127.0.0.1:1", certificate-authority: ca.pem, tls-server-name: api}
users:
- name: u
  user: {tokenFile: token, as: jane, as-groups: [devs]}
"""


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def authorizations(api):
    return [call.headers.get("Authorization") for call in api.calls]


@pytest.mark.parametrize(
    "saved",
    [
        KUBECONFIG.encode(),
        codecs.BOM_UTF8 + KUBECONFIG.replace("\n", "\r\n").encode(),
        KUBECONFIG.encode("utf-16"),
    ],
    ids=["clean", "BOM and CRLF", "UTF-16"],
)
def test_a_kubeconfig_is_read_with_paths_relative_to_it(tmp_path, saved):
    assert ClusterConfig.load(written(tmp_path / "config", saved)) == ClusterConfig(
        server="https://127.0.0.1:1",
        namespace="café",
        certificate_authority=tmp_path / "ca.pem",
        tls_server_name="api",
        token_file=tmp_path / "token",
        impersonate_user="jane",
        impersonate_groups=("devs",),
    )


def test_listed_kubeconfigs_merge_and_the_first_wins(tmp_path):
    first = "{current-context: two, contexts: [{name: two, context: {cluster: c}}]}"
    paths = [
        tmp_path / "absent",
        written(tmp_path / "a", first),
        written(tmp_path / "b", KUBECONFIG),
    ]
    environ = {"KUBECONFIG": ":".join(map(str, paths))}
    assert ClusterConfig.load(environ=environ).namespace == "default"
    assert ClusterConfig.load(environ=environ, context="one").namespace == "café"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("current-context: one", "current-context: two", "no context named 'two'"),
        ("current-context: one", "", "no current-context"),
        ("cluster: c,", "cluster: d,", "no cluster named 'd'"),
        ("server:", "sever:", "has no server"),
        ("as: jane", "as-uid: x", "as-uid is not supported"),
        ("as: jane", "client-key-data: a", "client-key-data is not base64"),
        ("as: jane", "exec: {}, exec: {args: []}", "exec needs a command"),
        ("as: jane", "client-key-data: é", "client-key-data is not base64"),
        ("as: jane", "client-key-data: '<pasted here>'", "client-key-data is not base64"),
        ("as-groups: [devs]", "as-groups: devs", "as-groups must be a list"),
        ("as: jane", "auth-provider: oidc", "auth-provider must be a mapping"),
        ("as: jane", "exec: {command: x, args: get-token}", "args must be a list"),
        ("as: jane", "exec: {command: x, env: [A=s3cret]}", "needs a name and a value"),
        ("127.0.0.1:1", "u:s3cret@127.0.0.1:port", "server is not an http or https URL"),
        ("127.0.0.1:1", "u:s3cret@127.0.0.1:1", "server may not hold a user or password"),
        ("tls-server-name: api", "proxy-url: 'socks5://u:s3cret@[::1]'", "proxy-url is not an"),
        ("as: jane", "token: 's3cret", "not valid YAML"),
    ],
)
def test_a_faulty_kubeconfig_is_named_with_its_fault(tmp_path, old, new, message):
    with pytest.raises(ConfigurationError, match=message) as raised:
        ClusterConfig.load(written(tmp_path / "config", KUBECONFIG.replace(old, new)))
    assert str(tmp_path) in str(raised.value)
    assert "s3cret" not in str(raised.value)


def test_a_pod_uses_its_service_account(tmp_path):
    written(tmp_path / "namespace", "system\n")
    environ = {"KUBERNETES_SERVICE_HOST": "::1", "KUBERNETES_SERVICE_PORT": "443"}
    config = ClusterConfig.in_cluster(environ=environ, directory=tmp_path)
    assert (config.server, config.namespace) == ("https://[::1]:443", "system")
    assert config.token_file == tmp_path / "token"


@on_virtual_time
async def test_a_token_file_is_read_again_each_minute_and_once_on_401(tmp_path):
    token = written(tmp_path / "token", "one\n")
    async with (
        scripted_api() as api,
        Client(ClusterConfig(server=api.url, token_file=token)) as client,
    ):
        api.on("GET", {}, {}, {}, refusal(401), {}, refusal(401), refusal(401))
        await client.request("GET", "/")
        written(token, "two")
        await client.request("GET", "/")
        await asyncio.sleep(61)
        await client.request("GET", "/")
        written(token, "three")
        await client.request("GET", "/")
        with pytest.raises(ApiError, match="401"):
            await client.request("GET", "/")
        sent = [value.removeprefix("Bearer ") for value in authorizations(api)]
        assert sent == ["one", "one", "two", "two", "three", "three", "three"]


@pytest.mark.parametrize("saved", [codecs.BOM_UTF8 + b"one\r\n", "one".encode("utf-16"), None])
async def test_a_token_is_read_as_people_save_it(tmp_path, saved):
    given = {"token_file": written(tmp_path / "token", saved)} if saved else {"token": "one\n"}
    async with scripted_api() as api, Client(ClusterConfig(server=api.url, **given)) as client:
        api.on("GET", {})
        await client.request("GET", "/")
        assert authorizations(api) == ["Bearer one"]


async def test_a_token_of_two_lines_is_refused_without_being_quoted():
    async with Client(ClusterConfig(server="http://127.0.0.1:1", token="s3cret\nmore")) as client:
        with pytest.raises(ConfigurationError, match=r"the token is not one line of ASCII$"):
            await client.request("GET", "/")


def plugin(tmp_path, expires_in):
    """Issues token-1, token-2 and so on, and is very talkative on stderr."""
    expiry = (datetime.now(UTC) + expires_in).strftime("%Y-%m-%dT%H:%M:%SZ")
    code = f"""
import json, os, sys
assert json.loads(os.environ["KUBERNETES_EXEC_INFO"])["kind"] == "ExecCredential"
with open(os.environ["COUNTER"], "a") as runs:
    runs.write("x")
    token = f"token-{{runs.tell()}}"
sys.stderr.write("." * 1_000_000)
print(json.dumps({{"status": {{"token": token, "expirationTimestamp": "{expiry}"}}}}))
"""
    counter = {"name": "COUNTER", "value": str(tmp_path / "runs")}
    return {"command": sys.executable, "args": ["-Ic", code], "env": [counter]}


@pytest.mark.parametrize(("hours", "second_token"), [(1, "token-1"), (-1, "token-2")])
async def test_a_plugin_runs_again_only_when_its_token_has_expired(tmp_path, hours, second_token):
    async with scripted_api() as api:
        api.default["GET"] = dict
        config = ClusterConfig(server=api.url, exec_plugin=plugin(tmp_path, timedelta(hours=hours)))
        async with Client(config) as client:
            await client.request("GET", "/")
            await client.request("GET", "/")
        assert authorizations(api) == ["Bearer token-1", f"Bearer {second_token}"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["/nonexistent/plugin"], "cannot run the credential plugin"),
        ([sys.executable, "-Ic", "exit('log in first')"], "exited with 1: log in first"),
        ([sys.executable, "-Ic", "print('s3cret')"], "did not print an ExecCredential$"),
    ],
)
async def test_a_failing_plugin_is_reported(command, message):
    exec_plugin = {"command": command[0], "args": command[1:]}
    async with Client(
        ClusterConfig(server="http://127.0.0.1:1", exec_plugin=exec_plugin)
    ) as client:
        with pytest.raises(ConfigurationError, match=message):
            await client.request("GET", "/")


async def test_an_oidc_auth_provider_supplies_its_token():
    claims = base64.urlsafe_b64encode(json.dumps({"exp": 4_000_000_000}).encode()).decode()
    token = f"e30.{claims.rstrip('=')}.c2ln"
    provider = {"name": "oidc", "config": {"id-token": token}}
    async with scripted_api() as api:
        api.on("GET", {})
        async with Client(ClusterConfig(server=api.url, auth_provider=provider)) as client:
            await client.request("GET", "/")
        assert authorizations(api) == [f"Bearer {token}"]


async def test_a_proxy_url_carries_the_requests():
    async with scripted_api() as proxy:
        proxy.on("GET", {"through": "proxy"})
        async with Client(
            ClusterConfig(server="http://127.0.0.1:1", proxy_url=proxy.url)
        ) as client:
            assert await client.request("GET", "/version") == {"through": "proxy"}
        assert proxy.calls[0].headers["Host"] == "127.0.0.1:1"
