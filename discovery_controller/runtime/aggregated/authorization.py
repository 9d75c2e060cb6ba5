"""Authorization: asks the API server about every call, so a revoked right stops working at once."""

from discovery_controller.runtime.aggregated.replies import StatusError
from discovery_controller.runtime.aggregated.routes import Route, Routes
from discovery_controller.runtime.client.endpoint import collection_path
from discovery_controller.runtime.client.typed import Client
from discovery_controller.runtime.kinds.user import User
from discovery_controller.runtime.objects.resource import Key, ResourceType

REVIEW = ResourceType(
    "authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False
)


async def authorize(client: Client, user: User, api: Routes, route: Route, key: Key) -> None:
    spec = {
        "user": user.name,
        "uid": user.uid,
        "groups": user.groups,
        "extra": dict(user.extra),
        "resourceAttributes": {
            "group": api.group,
            "version": api.version,
            "namespace": key.namespace,
            "resource": route.parent.plural,
            "name": key.name,
            "subresource": route.subresource,
            "verb": route.verb,
        },
    }
    review = {"apiVersion": REVIEW.api_version, "kind": REVIEW.kind, "spec": spec}
    answer = await client.request("POST", collection_path(REVIEW, None), body=review)
    status = answer.get("status") or {}
    if status.get("allowed") is not True:
        scope = f'in the namespace "{key.namespace}"' if key.namespace else "at the cluster scope"
        why = f": {status['reason']}" if status.get("reason") else ""
        raise StatusError(
            403,
            f'User "{user.name}" cannot {route.verb} resource "{route.name}" '
            f'in API group "{api.group}" {scope}{why}',
        )
