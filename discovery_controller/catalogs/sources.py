"""Reads configuration out of Secrets and ConfigMaps: on demand, and never into a cache."""

from collections.abc import Sequence

from discovery_controller.api import ConfigRef
from discovery_controller.catalogs.ocm_config import (
    check_count,
    configuration_error,
    permitted_key,
    read_listed,
)
from discovery_controller.ocm.config import ConfigSource
from discovery_controller.runtime import Client, ConfigMap, Key, Secret

_OCM_KEY = ".ocmconfig"
_DOCKER_KEY = ".dockerconfigjson"
MAX_TOTAL_BYTES = 4 * 2**20


async def read_sources(
    client: Client, entries: Sequence[ConfigRef], namespace: str, *, cross_namespace: bool
) -> list[ConfigSource]:
    check_count(len(entries))
    sources = []
    size = 0
    for entry in entries:
        # Checked again here: an inherited entry comes from a status that others may write.
        key = permitted_key(entry, namespace, cross_namespace=cross_namespace)
        sources.append(await _read(client, entry.kind, key))
        size += len(sources[-1].data)
        if size > MAX_TOTAL_BYTES:
            raise configuration_error(
                f"the configuration's sources hold more than the limit of {MAX_TOTAL_BYTES} bytes"
            )
    return sources


async def _read(client: Client, kind: str, key: Key) -> ConfigSource:
    name = f"{kind} {key}"
    holder: Secret | ConfigMap
    if kind == "Secret":
        holder, keys = await read_listed(client, Secret, key), [_OCM_KEY, _DOCKER_KEY]
    elif kind == "ConfigMap":
        holder, keys = await read_listed(client, ConfigMap, key), [_OCM_KEY]
    else:
        raise configuration_error(f"{name} cannot be a source of configuration")
    for wanted in keys:
        data = holder.value(wanted)
        if data:
            return ConfigSource(name, data, "docker" if wanted == _DOCKER_KEY else "ocm")
        if data is not None:
            raise configuration_error(f"the key {wanted} of {name} is empty")
    raise configuration_error(f"{name} has no key {' or '.join(keys)}")
