"""Gets credentials as kubectl does: from an exec plugin, or from an `auth-provider` entry."""

import asyncio
import base64
import importlib
import os
import ssl
import sys
import time
from contextlib import suppress
from urllib.parse import quote_plus

import aiohttp
import orjson
from yarl import URL

from discovery_controller.formats.json_types import Json
from discovery_controller.proxy import proxy_for
from discovery_controller.runtime.client.config import ClusterConfig, bytes_of
from discovery_controller.runtime.errors import ConfigurationError

_TIMEOUT_SECONDS = 30.0
# A plugin that has said something may be waiting for its user to log in.
_LOGIN_SECONDS = 900.0
# Credentials are loaded again each minute, and a token must last until then.
_SHORTEST_TOKEN_SECONDS = 70.0


async def _request_for(config: ClusterConfig, plugin: Json, interactive: bool) -> Json:
    spec: Json = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        authority = await asyncio.to_thread(bytes_of, config.certificate_authority)
        cluster = {
            "server": config.server,
            "tls-server-name": config.tls_server_name,
            "insecure-skip-tls-verify": config.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(authority or b"").decode(),
            "proxy-url": config.proxy_url,
        }
        spec["cluster"] = {k: v for k, v in cluster.items() if v} | {"config": plugin.get("config")}
    return {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}


async def run_plugin(config: ClusterConfig, plugin: Json) -> Json:
    """The status of the ExecCredential that the plugin prints."""
    name = f"the credential plugin {plugin['command']}"
    interactive = plugin.get("interactiveMode") != "Never" and os.isatty(0)
    try:
        request = await _request_for(config, plugin, interactive)
        process = await asyncio.create_subprocess_exec(
            plugin["command"],
            *map(str, plugin.get("args") or ()),
            env={
                **os.environ,
                **{str(entry["name"]): str(entry["value"]) for entry in plugin.get("env") or ()},
                "KUBERNETES_EXEC_INFO": orjson.dumps(request).decode(),
            },
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        hint = plugin.get("installHint", "")
        raise ConfigurationError(f"cannot run {name}: {error.strerror}. {hint}".strip()) from error
    assert process.stdout and process.stderr
    said, started = b"", asyncio.get_running_loop().time()
    output = asyncio.create_task(process.stdout.read())
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS) as deadline:
            while chunk := await process.stderr.read(2**16):
                deadline.reschedule(started + _LOGIN_SECONDS)
                print(chunk.decode(errors="replace"), end="", file=sys.stderr, flush=True)
                said = (said + chunk)[-500:]
            await asyncio.gather(output, process.wait())
    except TimeoutError:
        seconds = _LOGIN_SECONDS if said else _TIMEOUT_SECONDS
        raise ConfigurationError(f"{name} took over {seconds:g} s") from None
    finally:
        output.cancel()
        if process.returncode is None:
            process.kill()
    if process.returncode != 0:
        complaint = said.decode(errors="replace").strip()
        raise ConfigurationError(f"{name} exited with {process.returncode}: {complaint}")
    try:
        return dict(orjson.loads(output.result())["status"])
    except (ValueError, KeyError, TypeError):
        # No cause is chained: it could quote the output, which may hold a token.
        raise ConfigurationError(f"{name} did not print an ExecCredential") from None


class AuthProvider:
    """Renewed tokens are kept in memory, and never written to the kubeconfig."""

    def __init__(self, server: str, provider: Json) -> None:
        self._server = server
        self._name = provider.get("name")
        self._settings: Json = dict(provider.get("config") or {})

    async def token(self) -> str:
        try:
            if self._name != "oidc":
                return await self._from_kubernetes_asyncio()
            left = _seconds_left(self._settings.get("id-token"))
            if left <= (_SHORTEST_TOKEN_SECONDS if self._settings.get("refresh-token") else 0):
                await self._renew()
            return str(self._settings["id-token"])
        except Exception as error:
            cause = getattr(error, "status", None) or type(error).__name__
            raise ConfigurationError(
                f"the auth-provider {self._name!r} gave no token ({cause}): log in again, or use "
                "an exec plugin"
            ) from None

    async def _renew(self) -> None:
        settings = self._settings
        form = {"grant_type": "refresh_token", "refresh_token": settings["refresh-token"]}
        form["client_id"] = settings["client-id"]
        ways: list[Json] = [{"data": form}]
        if secret := settings.get("client-secret"):
            # Providers differ in where they take the secret, so Go's library tries both places.
            pair = f"{quote_plus(form['client_id'])}:{quote_plus(secret)}"
            header = {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
            ways = [{"data": form, "headers": header}, {"data": form | {"client_secret": secret}}]
        issuer = URL(settings["idp-issuer-url"].rstrip("/") + "/.well-known/openid-configuration")
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=await asyncio.to_thread(self._tls)),
            timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS),
        ) as session:
            async with session.get(issuer, proxy=proxy_for(issuer), raise_for_status=True) as found:
                endpoint = URL((await found.json(content_type=None))["token_endpoint"])
            for way in ways:
                async with session.post(endpoint, proxy=proxy_for(endpoint), **way) as answer:
                    if answer.ok:
                        issued = await answer.json(content_type=None)
                        break
            answer.raise_for_status()
        settings["id-token"] = issued["id_token"]
        settings["refresh-token"] = issued.get("refresh_token") or settings["refresh-token"]

    def _tls(self) -> ssl.SSLContext:
        data = base64.b64decode(self._settings.get("idp-certificate-authority-data") or "")
        file = self._settings.get("idp-certificate-authority") or None
        return ssl.create_default_context(cafile=file, cadata=data.decode() or None)

    async def _from_kubernetes_asyncio(self) -> str:
        # Importing it takes a second, too long for the loop.
        name = "kubernetes_asyncio.config.kube_config"
        module = await asyncio.to_thread(importlib.import_module, name)
        loaded, provider = module.Configuration(), {"name": self._name, "config": self._settings}
        await module.KubeConfigLoader(
            {
                "current-context": "only",
                "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
                "clusters": [{"name": "only", "cluster": {"server": self._server}}],
                "users": [{"name": "only", "user": {"auth-provider": provider}}],
            }
        ).load_and_set(loaded)
        return str(loaded.api_key["BearerToken"]).removeprefix("Bearer ")


def _seconds_left(token: object) -> float:
    with suppress(ValueError, LookupError, TypeError):
        claims = orjson.loads(base64.urlsafe_b64decode(str(token).split(".")[1] + "=="))
        return float(claims["exp"]) - time.time()
    return 0
