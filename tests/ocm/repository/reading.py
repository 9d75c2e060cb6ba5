"""Short ways to configure a catalog and read from it."""

import json
import time

import pytest

from discovery_controller.ocm.config import ConfigSource, parse_config
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.repository import RepositoryError
from discovery_controller.ocm.repository_spec import CtfSpec, parse_oci_spec

APP = "acme.org/app"
EVER = float("-inf")


def ocmconfig(*entries):
    return json.dumps({"type": "generic.config.ocm.software/v1", "configurations": entries})


def login(server, *, identity=None, **properties):
    consumer = {
        "identity": {
            "type": "OCIRegistry",
            "hostname": "127.0.0.1",
            "port": str(server.port),
            **(identity or {}),
        },
        "credentials": [{"type": "Credentials/v1", "properties": properties}],
    }
    return {"type": "credentials.config.ocm.software/v1", "consumers": [consumer]}


def http(**settings):
    return {"type": "http.config.ocm.software/v1alpha1", **settings}


def resolver(pattern, url):
    rule = {"repository": {"type": "OCIRegistry", "baseUrl": url}, "componentNamePattern": pattern}
    return {"type": "resolvers.config.ocm.software/v1alpha1", "resolvers": [rule]}


QUICK_RETRIES = http(retry={"minWait": "1ms", "maxWait": "2ms"})
NO_RETRIES = http(retry={"maxRetries": -1})


def open_url(repositories, url, *entries, tenant=""):
    source = ConfigSource("test config", ocmconfig(*entries).encode())
    config = parse_config([source], allow_local_paths=False)
    return repositories.open(parse_oci_spec(url), config, tenant=tenant)


def open_path(repositories, path):
    return repositories.open(CtfSpec(str(path)))


async def fetch(catalog, name=APP, version="1.0.0", *, fresh=False, **options):
    not_before = time.monotonic() if fresh else EVER
    return await catalog.fetch(ComponentId(name, version), not_before=not_before, **options)


async def failure(awaitable):
    with pytest.raises(RepositoryError) as caught:
        await awaitable
    return caught.value
