"""The least that Python can do: one watch and some patches, with no models, retries or metrics."""

import asyncio
import base64
import os
import ssl
import sys
from pathlib import Path
from typing import Any

import aiohttp
import orjson
import uvloop

_API = "/apis/bench.example/v1"
_PATCH_HEADERS = {
    "Content-Type": "application/merge-patch+json",
    "Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
}


async def write(session: aiohttp.ClientSession, stale: asyncio.Queue[dict[str, Any]]) -> None:
    while True:
        metadata = await stale.get()
        path = f"{_API}/namespaces/{metadata['namespace']}/widgets/{metadata['name']}/status"
        body = orjson.dumps({"status": {"observedGeneration": metadata["generation"]}})
        async with session.patch(path, data=body, headers=_PATCH_HEADERS) as response:
            await response.read()


async def watch(session: aiohttp.ClientSession, stale: asyncio.Queue[dict[str, Any]]) -> None:
    cache = {}
    # With no version, the server may refuse the watch while its cache lags etcd.
    async with session.get(f"{_API}/widgets?watch=1&resourceVersion=0") as response:
        async for line in response.content:
            event = orjson.loads(line)
            if event["type"] == "ERROR":
                sys.exit(f"the API server ended the watch: {line!r}")
            widget = event["object"]
            metadata = widget["metadata"]
            cache[metadata["namespace"], metadata["name"]] = line
            if widget.get("status", {}).get("observedGeneration") != metadata["generation"]:
                stale.put_nowait(metadata)


async def main(kubeconfig: dict[str, Any], workers: int) -> None:
    cluster, user = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]
    authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
    stale: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    async with aiohttp.ClientSession(
        cluster["server"],
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=authority)),
        headers={"Authorization": f"Bearer {user['token']}"},
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    ) as session:
        await asyncio.gather(
            watch(session, stale), *(write(session, stale) for _ in range(workers))
        )


if __name__ == "__main__":
    uvloop.run(main(orjson.loads(Path(os.environ["KUBECONFIG"]).read_bytes()), int(sys.argv[1])))
