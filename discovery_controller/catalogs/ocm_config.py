"""Which Secrets and ConfigMaps configure an object: the ones it lists, or its parent's."""

from discovery_controller.api import Component, ConfigRef, Discovery, Repository
from discovery_controller.api.common import DELIVERY_API_VERSION, ConfiguredStatus
from discovery_controller.runtime import (
    Client,
    ControllerError,
    Key,
    Object,
    Permission,
    ReconcileError,
)
from discovery_controller.runtime.objects.resource import ObjectT

SOURCE_KINDS = ("Secret", "ConfigMap")
# Entries are not deduplicated, so objects that list each other would grow without end.
MAX_ENTRIES = 64

Configured = Repository | Component | Discovery


class _Holder(Object):
    """What we read of an OCM object that `ocmConfig` lists."""

    status: ConfiguredStatus | None = None


class _Repository(_Holder, api_version=DELIVERY_API_VERSION, kind="Repository"): ...


class _Component(_Holder, api_version=DELIVERY_API_VERSION, kind="Component"): ...


class _UpstreamResource(_Holder, api_version=DELIVERY_API_VERSION, kind="Resource"): ...


_HOLDERS = {kind.resource_type.kind: kind for kind in (_Repository, _Component, _UpstreamResource)}

INHERITANCE_PERMISSIONS = tuple(Permission.on(kind, "get") for kind in _HOLDERS.values())


def configuration_error(message: str) -> ReconcileError:
    return ReconcileError("GetConfigurationFailed", message)


def propagated(status: ConfiguredStatus) -> list[ConfigRef]:
    """The entries that an object with this status hands down."""
    return [entry for entry in status.effective_ocm_config or () if entry.policy == "Propagate"]


def permitted_key(entry: ConfigRef, namespace: str, *, cross_namespace: bool) -> Key:
    """Where an entry points, if an object in `namespace` may use it."""
    key = Key(entry.namespace or namespace, entry.name)
    if key.namespace != namespace and not cross_namespace:
        raise configuration_error(
            f"{entry.kind} {key} is in another namespace: copy it to {namespace}, "
            "or run the controller with --allow-cross-namespace-refs"
        )
    return key


def check_count(count: int) -> None:
    if count > MAX_ENTRIES:
        raise configuration_error(
            f"the configuration has more than the limit of {MAX_ENTRIES} sources: "
            "merge some, and check that no objects list each other in ocmConfig"
        )


async def read_listed(client: Client, kind: type[ObjectT], key: Key) -> ObjectT:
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
    parent: Repository | Component | None,
    *,
    cross_namespace: bool,
) -> list[ConfigRef]:
    if not obj.spec.ocm_config:
        return propagated(parent.status) if parent else []
    check_count(len(obj.spec.ocm_config))
    entries: list[ConfigRef] = []
    for entry in obj.spec.ocm_config:
        key = permitted_key(entry, obj.key.namespace, cross_namespace=cross_namespace)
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
        check_count(len(entries))
    return entries


async def _status_of(client: Client, kind: str, key: Key) -> ConfiguredStatus:
    if kind not in _HOLDERS:
        raise configuration_error(f"{kind} {key} cannot be a source of configuration")
    status = (await read_listed(client, _HOLDERS[kind], key)).status
    # Nothing watches this object for us, so an empty answer given too early would last.
    if status is None or not (status.effective_ocm_config or status.is_true("Ready")):
        raise configuration_error(f"{kind} {key} has not published its configuration yet")
    return status
