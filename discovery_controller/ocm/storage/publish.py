"""Writes component versions to a registry or a transport archive, for the demo and for tests."""

import gzip
from collections.abc import Iterable
from pathlib import Path

import aiohttp
import orjson
from yarl import URL

from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.concurrency.threads import ThreadRunner
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.repository_spec import OciSpec, parse_oci_spec
from discovery_controller.ocm.storage import layout
from discovery_controller.ocm.storage.artifact import (
    Artifact,
    Layer,
    Publishable,
    build_artifacts,
    pack_tar,
)
from discovery_controller.ocm.storage.local.ctf import INDEX_FILE, blob_file
from discovery_controller.ocm.storage.oci.auth import basic_authorization
from discovery_controller.ocm.storage.oci.tls import TrustStore

_UPLOADERS = 8


class PublishError(OcmError):
    """A registry did not take a component version."""


async def publish(
    base_url: str,
    descriptors: Iterable[Publishable],
    *,
    blobs: Iterable[bytes] = (),
    layer: Layer = "json",
    username: str | None = None,
    password: str = "",
    ca_file: Path | None = None,
) -> None:
    """Push to an open registry or one with Basic authentication. Existing tags are replaced."""
    spec = parse_oci_spec(base_url)
    thread = ThreadRunner("publish", 1)
    artifacts = await thread.run("", _latest_artifacts, descriptors, blobs, layer)
    tls = await TrustStore(ca_file).context() if ca_file else True
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls), timeout=aiohttp.ClientTimeout(total=120)
    ) as session:
        login = None if username is None else basic_authorization(username, password)
        await map_concurrently(_Uploader(session, spec, login).push, artifacts, limit=_UPLOADERS)


def write_ctf(
    path: Path | str,
    descriptors: Iterable[Publishable],
    *,
    blobs: Iterable[bytes] = (),
    layer: Layer = "json",
) -> None:
    """Write an archive that holds just these versions: by suffix a tar or tgz, else a directory."""
    path = Path(path)
    files: dict[str, bytes] = {}
    index = []
    for artifact in _latest_artifacts(descriptors, blobs, layer):
        digest = layout.digest_of(artifact.manifest)
        for key, data in {**artifact.blobs, digest: artifact.manifest}.items():
            files[blob_file(key)] = data
        index.append(
            {
                "repository": layout.NAME_PREFIX + artifact.id.name,
                "tag": artifact.tag,
                "digest": digest,
                "mediaType": layout.IMAGE_MANIFEST,
            }
        )
    # The index is written last, so that a reader never sees an entry without its blobs.
    files[INDEX_FILE] = orjson.dumps({"schemaVersion": 1, "artifacts": index})

    if path.name.endswith((".tgz", ".tar.gz")):
        _replace(path, gzip.compress(pack_tar(files), compresslevel=6, mtime=0))
    elif path.name.endswith(".tar"):
        _replace(path, pack_tar(files))
    else:
        for name, data in files.items():
            _replace(path / name, data)


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(data)
    partial.replace(path)


def _latest_artifacts(
    descriptors: Iterable[Publishable], blobs: Iterable[bytes], layer: Layer
) -> list[Artifact]:
    """Of a version that is given twice the later one counts, as if they were pushed in order."""
    built = build_artifacts(descriptors, blobs=blobs, layer=layer)
    return list({artifact.id: artifact for artifact in built}.values())


class _Uploader:
    def __init__(self, session: aiohttp.ClientSession, spec: OciSpec, login: str | None) -> None:
        self._session = session
        self._spec = spec
        self._origin = URL(spec.origin)
        self._login = login

    async def push(self, artifact: Artifact) -> None:
        try:
            await self._push(artifact)
        except (aiohttp.ClientError, TimeoutError, PublishError) as error:
            cause = str(error) or "timed out"
            raise PublishError(f"cannot push {artifact.id} to {self._spec}: {cause}") from None

    async def _push(self, artifact: Artifact) -> None:
        name = f"{self._spec.prefix}/{layout.NAME_PREFIX}{artifact.id.name}".lstrip("/")
        repository = self._origin / "v2" / name
        for digest, data in artifact.blobs.items():
            uploads = repository / "blobs/uploads/"
            started = await self._send("POST", uploads)
            location = uploads.join(URL(started.headers.get("Location", ""), encoded=True))
            separator = "&" if location.raw_query_string else "?"
            target = URL(f"{location}{separator}digest={digest}", encoded=True)
            await self._send("PUT", target, "application/octet-stream", data)
        await self._send(
            "PUT", repository / "manifests" / artifact.tag, layout.IMAGE_MANIFEST, artifact.manifest
        )

    async def _send(
        self, method: str, url: URL, content_type: str | None = None, data: bytes | None = None
    ) -> aiohttp.ClientResponse:
        headers = {"Content-Type": content_type} if content_type else {}
        if self._login and url.origin() == self._origin:
            headers["Authorization"] = self._login
        async with self._session.request(method, url, headers=headers, data=data) as response:
            await response.read()
        if response.status >= 300:
            raise PublishError(f"{method} {url.path}: HTTP {response.status}")
        return response
