"""An OCI registry on loopback that a test can watch, slow down, break and lock.

async with ScriptedRegistry() as registry:      # or `with`, to serve from a thread
    registry.add(component("acme.org/app", "1.0.0"))
    registry.fail(503, times=2, path="/blobs/")
    ...
    assert registry.count("manifest") == 1
"""

import asyncio
import base64
import secrets
import threading
import time
from dataclasses import dataclass

from aiohttp import web

from discovery_controller.ocm.storage.artifact import build_artifacts
from discovery_controller.ocm.storage.layout import IMAGE_MANIFEST, NAME_PREFIX, digest_of


def component(name, version="1.0.0", *, references=(), **fields):
    """A v2 descriptor. References are (name, version) pairs, or names for version 1.0.0."""
    targets = [(each, "1.0.0") if isinstance(each, str) else each for each in references]
    return {
        "meta": {"schemaVersion": "v2"},
        "component": {
            "name": name,
            "version": version,
            "provider": "acme",
            "repositoryContexts": [],
            "resources": [],
            "sources": [],
            "componentReferences": [
                {"name": f"ref-{number}", "componentName": target, "version": at}
                for number, (target, at) in enumerate(targets)
            ],
            **fields,
        },
    }


def basic(username, password):
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


@dataclass
class Seen:
    kind: str  # manifest, blob, tags, token or ping
    method: str
    target: str  # The path and query as sent.
    headers: dict
    form: dict
    at: float
    status: int | None = None


@dataclass
class Rule:
    path: str
    times: float
    answer: object


class ScriptedRegistry:
    def __init__(self, *, tls=None, delay=0.0):
        self.delay = delay
        self.page_size = None
        self.manifests = {}  # repository -> tag or digest -> bytes
        self.blobs = {}  # digest -> bytes
        self.requests = []
        self.in_flight = self.most_in_flight = 0
        self.realm = None  # Overrides the token service that challenges name.
        self.tokens = {}  # token -> the scopes it grants; None grants all
        self._tls = tls
        self._rules = []
        self._scheme = self._refresh_token = None
        self._users = {}

    # Content

    def add(self, *descriptors, prefix="", blobs=(), layer="json"):
        """Store component versions without any request. Returns the last one's artifact."""
        for artifact in build_artifacts(descriptors, blobs=blobs, layer=layer):
            self.blobs.update(artifact.blobs)
            self.put_manifest(artifact.id.name, artifact.tag, artifact.manifest, prefix=prefix)
        return artifact

    def put_manifest(self, name, tag, data, *, prefix=""):
        repository = f"{prefix}/{NAME_PREFIX}{name}".lstrip("/")
        self.manifests.setdefault(repository, {}).update({tag: data, digest_of(data): data})

    # Script

    def on(self, answer, *, path="", times=float("inf")):
        """Let `await answer(request)` handle paths that contain `path`; None means as usual."""
        self._rules.append(Rule(path, times, answer))

    def fail(self, status, *, headers=None, body="", **when):
        async def answer(request):
            return web.Response(status=status, headers=headers, text=body)

        self.on(answer, **when)

    def hang(self, **when):
        """Accept requests and answer none of them until `heal`."""
        released = self._released

        async def answer(request):
            await released.wait()

        self.on(answer, **when)

    def redirect(self, origin, *, query="", **when):
        async def answer(request):
            return web.Response(status=307, headers={"Location": origin + request.path + query})

        self.on(answer, **when)

    def heal(self):
        """Forget every rule, and answer the requests that hang."""
        self._rules = []
        released, self._released = self._released, asyncio.Event()
        self._loop.call_soon_threadsafe(released.set)

    def demand_basic(self, users):
        self._scheme, self._users = "Basic", users

    def demand_bearer(self, users=None, *, refresh_token=None):
        """Demand a token for each repository. With no users, anybody is given one."""
        self._scheme, self._users, self._refresh_token = "Bearer", users, refresh_token

    def count(self, *kinds):
        return sum(not kinds or seen.kind in kinds for seen in self.requests)

    # Serving

    @property
    def host(self):
        return f"127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://{self.host}"

    async def __aenter__(self):
        self._loop, self._released = asyncio.get_running_loop(), asyncio.Event()
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *exception):
        self._released.set()
        await self._runner.cleanup()

    def __enter__(self):
        loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=loop.run_forever, daemon=True)
        self._thread.start()
        return asyncio.run_coroutine_threadsafe(self.__aenter__(), loop).result()

    def __exit__(self, *exception):
        asyncio.run_coroutine_threadsafe(self.__aexit__(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _handle(self, request):
        kind, repository, reference = _route(request.path)
        form = dict(await request.post()) if request.method == "POST" else {}
        seen = Seen(
            kind, request.method, request.raw_path, dict(request.headers), form, time.monotonic()
        )
        self.requests.append(seen)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.delay)
            response = await self._scripted(request)
            if response is None and kind == "token":
                response = self._issue_token(request, form)
            if response is None:
                response = self._challenge(request, repository)
            if response is None:
                response = self._serve(request, kind, repository, reference)
            seen.status = response.status
            return response
        finally:
            self.in_flight -= 1

    async def _scripted(self, request):
        for rule in self._rules:
            if rule.times > 0 and rule.path in request.path:
                rule.times -= 1
                return await rule.answer(request)
        return None

    def _is_user(self, request):
        given = request.headers.get("Authorization")
        return any(given == basic(*user) for user in self._users.items())

    def _challenge(self, request, repository):
        if self._scheme is None or (self._scheme == "Basic" and self._is_user(request)):
            return None
        header = 'Basic realm="scripted"'
        if self._scheme == "Bearer":
            scope = f"repository:{repository}:pull"
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            granted = self.tokens.get(token, ())
            if granted is None or scope in granted:
                return None
            realm = self.realm or f"{self.url}/token"
            header = f'Bearer realm="{realm}",service="scripted",scope="{scope}"'
        return web.Response(status=401, headers={"WWW-Authenticate": header})

    def _issue_token(self, request, form):
        if request.method == "POST":
            if self._refresh_token is None:
                return web.Response(status=405)
            allowed, scopes = form["refresh_token"] == self._refresh_token, form["scope"].split()
        else:
            allowed = self._users is None or self._is_user(request)
            scopes = request.query.getall("scope", [])
        if not allowed:
            return web.Response(status=401)
        token = f"token-{secrets.token_hex(12)}"
        self.tokens[token] = scopes
        field = "access_token" if request.method == "POST" else "token"
        return web.json_response({field: token, "expires_in": 300})

    def _serve(self, request, kind, repository, reference):
        stored = self.manifests.get(repository)
        if kind == "ping":
            return web.json_response({})
        if kind == "blob" and reference in self.blobs:
            return web.Response(body=self.blobs[reference])
        if kind == "tags" and stored is not None:
            return self._tag_page(request, [tag for tag in stored if ":" not in tag])
        accepted = IMAGE_MANIFEST in request.headers.get("Accept", "")
        if kind == "manifest" and accepted and reference in (stored or ()):
            data = stored[reference]
            headers = {"Content-Type": IMAGE_MANIFEST, "Docker-Content-Digest": digest_of(data)}
            return web.Response(body=data, headers=headers)
        return web.Response(status=404)

    def _tag_page(self, request, tags):
        tags = sorted(tag for tag in tags if tag > request.query.get("last", ""))
        page = tags[: self.page_size]
        more = len(page) < len(tags)
        headers = {"Link": f'<{request.path}?last={page[-1]}>; rel="next"'} if more else {}
        return web.json_response({"tags": page or None}, headers=headers)


def _route(path):
    for kind, marker in (("manifest", "/manifests/"), ("blob", "/blobs/"), ("tags", "/tags/")):
        repository, found, reference = path.rpartition(marker)
        if found:
            return kind, repository.removeprefix("/v2/"), reference
    return ("token" if path.startswith("/token") else "ping"), "", ""
