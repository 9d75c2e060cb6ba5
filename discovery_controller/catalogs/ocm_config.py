"""Finds and reads the Secrets and ConfigMaps that configure an object.

An object uses the ones that it lists, or else the ones that its parent propagates. They are read
when they are needed and never cached.
"""

from collections.abc import Sequence

from discovery_controller.api import Component, ConfigRef, Deployer, Discovery, Repository, Resource
from discovery_controller.api.common import DELIVERY_API_VERSION, ConfiguredStatus
from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm.config import ConfigSource
from discovery_controller.runtime import (
    Client,
    ConfigMap,
    ControllerError,
    Key,
    Object,
    Permission,
    ReconcileError,
    Secret,
)
from discovery_controller.runtime.objects.resource import ObjectT

SOURCE_KINDS = ("Secret", "ConfigMap")
# Entries are not deduplicated, so objects that list each other would grow without end.
MAX_ENTRIES = 64
MAX_TOTAL_BYTES = 4 * MIB

_OCM_KEY = ".ocmconfig"
_DOCKER_KEY = ".dockerconfigjson"

Parent = Repository | Component | Resource
Configured = Parent | Discovery | Deployer


class _Holder(Object):
    """What we read of an OCM object that `ocmConfig` lists."""

    status: ConfiguredStatus | None = None


class _Repository(_Holder, api_version=DELIVERY_API_VERSION, kind="Repository"): ...


class _Component(_Holder, api_version=DELIVERY_API_VERSION, kind="Component"): ...


class _Resource(_Holder, api_version=DELIVERY_API_VERSION, kind="Resource"): ...


_HOLDERS = {kind.resource_type.kind: kind for kind in (_Repository, _Component, _Resource)}

INHERITANCE_PERMISSIONS = tuple(Permission.on(kind, "get") for kind in _HOLDERS.values())


def configuration_error(message: str) -> ReconcileError:
    return ReconcileError("GetConfigurationFailed", message)


def propagated(status: ConfiguredStatus) -> list[ConfigRef]:
    """The entries that the children of an object with this status inherit."""
    return [entry for entry in status.effective_ocm_config or () if entry.policy == "Propagate"]


def _permitted_key(entry: ConfigRef, namespace: str, *, cross_namespace: bool) -> Key:
    """Where an entry points, if an object in `namespace` may use it."""
    key = Key(entry.namespace or namespace, entry.name)
    if key.namespace != namespace and not cross_namespace:
        raise configuration_error(
            f"{entry.kind} {key} is in another namespace: copy it to {namespace}, "
            "or run the controller with --allow-cross-namespace-refs"
        )
    return key


def _check_count(count: int) -> None:
    if count > MAX_ENTRIES:
        raise configuration_error(
            f"the configuration has more than the limit of {MAX_ENTRIES} sources: "
            "merge some, and check that no objects list each other in ocmConfig"
        )


async def _read_listed(client: Client, kind: type[ObjectT], key: Key) -> ObjectT:
    name = f"{kind.resource_type.kind} {key}"
    try:
        found = await client.find(kind, key)
    except ControllerError as error:
        raise configuration_error(f"{name} cannot be read: {error}") from error
    if found is None:
        raise configuration_error(f"{name} is not found")
    return found


async def effective_config(
    client: Client,
    obj: Configured,
    parent: Parent | None,
    *,
    cross_namespace: bool,
) -> list[ConfigRef]:
    if obj.spec is None or not obj.spec.ocm_config:
        return propagated(parent.status) if parent else []
    _check_count(len(obj.spec.ocm_config))
    entries: list[ConfigRef] = []
    for entry in obj.spec.ocm_config:
        # A Deployer has no namespace, and counts as being in its Resource's.
        key = _permitted_key(entry, (parent or obj).key.namespace, cross_namespace=cross_namespace)
        if entry.kind in SOURCE_KINDS:
            entries.append(
                entry.model_copy(update={"api_version": "v1", "namespace": key.namespace})
            )
            continue
        if (entry.kind, key) == (obj.resource_type.kind, obj.key):
            raise configuration_error(f"{entry.kind} {key} lists itself in ocmConfig")
        if parent is not None and (entry.kind, key) == (parent.resource_type.kind, parent.key):
            status: ConfiguredStatus = parent.status
        else:
            status = await _status_of(client, entry.kind, key)
        entries += [
            handed.model_copy(
                update={"policy": entry.policy, "namespace": handed.namespace or key.namespace}
            )
            for handed in propagated(status)
        ]
        _check_count(len(entries))
    return entries


async def _status_of(client: Client, kind: str, key: Key) -> ConfiguredStatus:
    if kind not in _HOLDERS:
        raise configuration_error(f"{kind} {key} cannot be a source of configuration")
    status = (await _read_listed(client, _HOLDERS[kind], key)).status
    # This object is not watched, so nothing would correct an empty list that was read too early.
    if status is None or not (status.effective_ocm_config or status.is_true("Ready")):
        raise configuration_error(f"{kind} {key} has not published its configuration yet")
    return status


async def read_sources(
    client: Client, entries: Sequence[ConfigRef], namespace: str, *, cross_namespace: bool
) -> list[ConfigSource]:
    _check_count(len(entries))
    sources = []
    size = 0
    for entry in entries:
        # An inherited entry comes from a status that others may write, so check it again.
        key = _permitted_key(entry, namespace, cross_namespace=cross_namespace)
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
        holder, keys = await _read_listed(client, Secret, key), [_OCM_KEY, _DOCKER_KEY]
    elif kind == "ConfigMap":
        holder, keys = await _read_listed(client, ConfigMap, key), [_OCM_KEY]
    else:
        raise configuration_error(f"{name} cannot be a source of configuration")
    for wanted in keys:
        data = holder.value(wanted)
        if data:
            return ConfigSource(name, data, "docker" if wanted == _DOCKER_KEY else "ocm")
        if data is not None:
            raise configuration_error(f"the key {wanted} of {name} is empty")
    raise configuration_error(f"{name} has no key {' or '.join(keys)}")
