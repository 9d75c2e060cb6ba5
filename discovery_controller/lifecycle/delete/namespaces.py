"""Whether deleting a Namespace would destroy anything."""

import re
from contextlib import aclosing

from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.lifecycle.cluster.reader import CONCURRENCY, Cluster
from discovery_controller.lifecycle.delete.foreign_instances import instance_of
from discovery_controller.lifecycle.errors import cause_of
from discovery_controller.lifecycle.identity import RBAC, SECRET, Identity
from discovery_controller.lifecycle.ownership import annotations_of, is_terminating, labels_of
from discovery_controller.runtime import ApiError, Json, Key, ResourceType

_IGNORED_TYPES = {("", "Event"), ("events.k8s.io", "Event"), ("coordination.k8s.io", "Lease")}
# OpenShift makes a pull Secret and a token for each of its accounts.
_OPENSHIFT_SECRET = re.compile(r"(default|builder|deployer)-(dockercfg|token)-\w{5}")
# What Kubernetes, Istio and OpenShift put into every namespace, by kind.
_INJECTED_NAMES = {
    "ServiceAccount": ("default", "builder", "deployer"),
    "ConfigMap": (
        "kube-root-ca.crt",
        "istio-ca-root-cert",
        "istio-ca-crl",
        "openshift-service-ca.crt",
    ),
    "RoleBinding": ("system:image-pullers", "system:image-builders", "system:deployers"),
}
# trust-manager and OLM label the copies that they keep in every namespace.
_INJECTED_LABELS = ("trust.cert-manager.io/bundle", "olm.copiedFrom")
_LONGEST_OWNER_CHAIN = 16


async def reason_to_keep(cluster: Cluster, namespace: str) -> str | None:
    contents = _Contents(cluster.afresh(), namespace)
    try:
        held = await map_concurrently(
            contents.first_held, await contents.types(), limit=CONCURRENCY
        )
    except ApiError as error:
        return f"cannot be listed in full: {cause_of(error)}"
    names = [str(identity) for identity in held if identity]
    return f"holds other objects, such as {', '.join(names[:3])}" if names else None


class _Contents:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._lasting_owners: dict[str, bool] = {}

    async def types(self) -> list[ResourceType]:
        """Those that the namespace controller would empty."""
        groups = await self._cluster.groups()
        versions = [(group, version) for group in groups for version in groups[group]]
        types: dict[tuple[str, str], ResourceType] = {}
        for kinds in await map_concurrently(
            lambda each: self._cluster.kinds(*each), versions, limit=CONCURRENCY
        ):
            for kind, each in kinds.items():
                if each.type.namespaced and each.stores_objects:
                    types.setdefault((each.type.group, kind), each.type)
        return [type_ for name, type_ in types.items() if name not in _IGNORED_TYPES]

    async def first_held(self, type_: ResourceType) -> Identity | None:
        async with aclosing(self._cluster.pages(type_, self._namespace)) as pages:
            async for page in pages:
                for item in page:
                    identity = instance_of(type_, item).identity
                    if not _is_injected(identity, item) and await self._lasts(item):
                        return identity
        return None

    async def _lasts(self, item: Json, depth: int = 0) -> bool:
        """Whether the object is safe from the garbage collector."""
        if is_terminating(item):
            return False
        owners = item["metadata"].get("ownerReferences")
        if not owners or depth > _LONGEST_OWNER_CHAIN:
            return True
        for owner in owners:
            if owner["uid"] not in self._lasting_owners:
                self._lasting_owners[owner["uid"]] = await self._owner_lasts(owner, depth)
            if self._lasting_owners[owner["uid"]]:
                return True
        return False

    async def _owner_lasts(self, reference: Json, depth: int) -> bool:
        group, _, version = reference["apiVersion"].rpartition("/")
        type_ = await self._cluster.type_of(group, reference["kind"], version)
        if type_ is None:
            return True  # The garbage collector cannot look it up either, and so does nothing.
        key = Key(self._namespace if type_.namespaced else "", reference["name"])
        live = await self._cluster.find(type_, key, metadata_only=True)
        if live is None or live["metadata"].get("uid") != reference["uid"]:
            return False
        return await self._lasts(live, depth + 1)


def _is_injected(identity: Identity, item: Json) -> bool:
    if identity.type == ("", "Endpoints"):
        # They go with their Service, though they do not name it as an owner.
        return labels_of(item).get("endpoints.kubernetes.io/managed-by") == "endpoint-controller"
    if identity.type == SECRET and _OPENSHIFT_SECRET.fullmatch(identity.name):
        return any("service-account" in name for name in annotations_of(item))
    if identity.group in ("", RBAC) and identity.name in _INJECTED_NAMES.get(identity.kind, ()):
        return True
    return any(label in labels_of(item) for label in _INJECTED_LABELS)
