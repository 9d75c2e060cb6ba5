"""The objects that register the aggregated API, from what its server declares."""

from discovery_controller import serving
from discovery_controller.cli.run.assembly import assemble
from discovery_controller.cli.run.command import parse_flags
from discovery_controller.runtime import Json, Key, Permission, policy_rules
from discovery_controller.runtime.aggregated import AggregatedApi
from hack.manifests import rbac

_SERVICE = Key(rbac.NAMESPACE, f"{rbac.NAME}-subresources")
_SERVICE_PORT = 443


def _declared() -> tuple[AggregatedApi, list[Permission]]:
    """The API, and the rights that its handlers add to those of the controllers."""
    manager = assemble(parse_flags())
    of_controllers = len(manager.permissions())
    serving.setup(manager, "127.0.0.1:8443")
    return manager.require(AggregatedApi), manager.permissions()[of_controllers:]


def _user_permissions(api: AggregatedApi) -> dict[str, list[Permission]]:
    # A query stores nothing, but costs as much as a Discovery does.
    reads = [each for each in api.permissions() if each.verbs == ("get",)]
    return {"view": reads, "edit": [each for each in api.permissions() if each not in reads]}


def api_service() -> Json:
    api, _ = _declared()
    return rbac.WORKLOAD.labelled(api.api_service(_SERVICE, port=_SERVICE_PORT))


def grants() -> list[Json]:
    api, handlers = _declared()
    server = api.grants(_SERVICE, account=_SERVICE.sibling(rbac.NAME))
    return [
        *map(rbac.WORKLOAD.labelled, server),
        *rbac.grant(f"{_SERVICE.name}-handlers", handlers),
    ]


def user_roles() -> list[Json]:
    api, _ = _declared()
    return rbac.user_roles(_SERVICE.name, _user_permissions(api))


def for_chart() -> Json:
    """The chart puts its release's names in place of `__NAMESPACE__` and the like."""
    api, handlers = _declared()
    service = Key("__NAMESPACE__", "__SERVICE__")
    return {
        "rules": policy_rules(handlers),
        "users": {level: policy_rules(each) for level, each in _user_permissions(api).items()},
        "objects": [
            *api.grants(service, account=service.sibling("__ACCOUNT__")),
            api.api_service(service, port=_SERVICE_PORT),
        ],
    }
