"""Builders for the config files that tests load."""

import asyncio
import base64
import json

from discovery_controller.formats.yaml.documents import dump_yaml
from discovery_controller.ocm.config import ConfigSource, parse_config


def wrapped(*entries):
    return {"type": "generic.config.ocm.software/v1", "configurations": list(entries)}


def source(*entries):
    return ConfigSource("Secret team/ocm", dump_yaml(wrapped(*entries)).encode())


def load(*entries, allow_local_paths=False):
    return parse_config([source(*entries)], allow_local_paths=allow_local_paths)


def credentials_in(config, spec):
    return asyncio.run(config.find_credentials(spec))


def consumer(username, **identity):
    properties = {"username": username, "password": "hunter2"}
    return {
        "identity": {"type": "OCIRegistry", "hostname": "r.example"} | identity,
        "credentials": [{"type": "Credentials/v1", "properties": properties}],
    }


def consumers(*listed):
    return {"type": "credentials.config.ocm.software", "consumers": list(listed)}


def docker_repository(**fields):
    repository = {"type": "DockerConfig/v1", **fields}
    return {"type": "credentials.config.ocm.software", "repositories": [{"repository": repository}]}


def login(username, password="hunter2"):
    return {"auth": base64.b64encode(f"{username}:{password}".encode()).decode()}


def pull_secret(auths, **more):
    return ConfigSource("Secret team/pull", json.dumps({"auths": auths, **more}).encode(), "docker")


def registry(host):
    return {"type": "OCIRegistry", "baseUrl": host}


def patterns(*resolvers):
    return {"type": "resolvers.config.ocm.software/v1alpha1", "resolvers": list(resolvers)}


def pattern(glob, host, **fields):
    return {"repository": registry(host), "componentNamePattern": glob, **fields}


def fallbacks(*resolvers):
    return {"type": "ocm.config.ocm.software/v1", "resolvers": list(resolvers)}


def http(**fields):
    return {"type": "http.config.ocm.software/v1alpha1", **fields}
