"""Roles, from the rights that the reconcilers declare and from the kinds that we serve."""

from collections.abc import Iterable
from importlib.metadata import distribution

from discovery_controller.cli.run.assembly import assemble
from discovery_controller.cli.run.command import parse_flags
from discovery_controller.runtime import Json, Key, Manager, Permission, policy_rules
from discovery_controller.runtime.objects.rbac import READ_VERBS, rule_for
from discovery_controller.runtime.objects.rbac import grant as grant_rules
from discovery_controller.runtime.operator.manifests import Workload
from hack.generate_crds import kinds

NAME = "discovery-controller"
NAMESPACE = "discovery-system"
WORKLOAD = Workload(NAME, NAMESPACE)
grant = WORKLOAD.grant
_GROUP = "rbac.authorization.k8s.io"
_WRITE_VERBS = ("create", "update", "patch", "delete", "deletecollection")


def our_controllers() -> list[str]:
    declared = distribution(NAME).entry_points.select(group="discovery_controller.reconcilers")
    return sorted(declared.names)


def needs_of(*flags: str) -> list[Permission]:
    """What `discovery-controller run FLAGS` needs wherever it watches."""
    return assemble(
        parse_flags(f"--deployer-service-account={NAMESPACE}/deployer", *flags)
    ).permissions()


def role(name: str, permissions: Iterable[Permission], *, namespace: str | None = None) -> Json:
    return {
        "apiVersion": f"{_GROUP}/v1",
        "kind": "Role" if namespace else "ClusterRole",
        "metadata": metadata(name, namespace),
        "rules": policy_rules(permissions),
    }


def default_grants() -> list[Json]:
    return WORKLOAD.grants(needs_of())


def installation_grants() -> list[Json]:
    return grant(f"{NAME}-installation", needs_of("--controllers=installation"))


def deployer_grants() -> list[Json]:
    rule = rule_for(Permission("", "serviceaccounts", ("impersonate",)), "deployer")
    acting = map(
        WORKLOAD.labelled,
        grant_rules(Key(NAMESPACE, f"{NAME}-as-deployer"), [rule], WORKLOAD.account),
    )
    return [*grant(f"{NAME}-deployer", needs_of("--controllers=deployer")), *acting]


def user_permissions() -> dict[str, list[Permission]]:
    """What Kubernetes' view and edit roles gain. Neither may write a status.

    Deployers are left out: whoever writes one has the rights of the Deployers' account.
    """
    namespaced = [kind for kind in kinds() if kind.resource_type.namespaced]
    return {
        "view": [
            Permission.on(kind, *verbs, subresource=subresource)
            for kind in namespaced
            for subresource, verbs in ((None, READ_VERBS), ("status", ("get",)))
        ],
        "edit": [Permission.on(kind, *READ_VERBS, *_WRITE_VERBS) for kind in namespaced],
    }


def user_roles(prefix: str, permissions: dict[str, list[Permission]]) -> list[Json]:
    """Kubernetes itself folds view into edit, and edit into admin."""
    roles = []
    for level, granted in permissions.items():
        roles.append(aggregated := role(f"{prefix}-{level}", granted))
        aggregated["metadata"]["labels"][f"{_GROUP}/aggregate-to-{level}"] = "true"
    return roles


def chart_rules() -> Json:
    """The pieces from which the chart puts a release's roles together."""
    return {
        "controllers": {
            name: policy_rules(needs_of(f"--controllers={name}")) for name in our_controllers()
        },
        "users": {level: policy_rules(granted) for level, granted in user_permissions().items()},
        "election": policy_rules(Manager.election_permissions()),
    }


def metadata(name: str, namespace: str | None) -> Json:
    scope = {"namespace": namespace} if namespace else {}
    return {"name": name, **scope, "labels": {"app.kubernetes.io/name": NAME}}
