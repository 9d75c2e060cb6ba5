"""The pipeline's last stage in a cluster: puts the result into the Discovery's status."""

import orjson

from discovery_controller.api.cached import PAYLOAD_FIELDS, CachedDiscoveryStatus, StoredPayload
from discovery_controller.concurrency.budget import charge
from discovery_controller.pipeline import Outcome, PayloadLimit, PayloadTooLargeError, Request
from discovery_controller.runtime import Context, Key

MAX_PAYLOAD_BYTES = 2**20
# The API server stores each of these characters as a six-byte escape, and etcd refuses 1.5 MiB.
_ESCAPED = (b"<", b">", b"&")
_MAX_STORED_BYTES = 1_400_000
# Until it is stored, a result is in memory as objects, as text, and in the request.
_COPIES = 6
_RESULT_PATH = (
    "/apis/subresources.discovery-controller.dev/v1alpha1/namespaces/{}/discoveries/{}/result"
)


class StatusPayloadWriter:
    """Adds the payload to the reconcile's one status write, unless it is already stored."""

    def __init__(self, key: Key, ctx: Context[CachedDiscoveryStatus]) -> None:
        self._ctx = ctx
        self.limit = PayloadLimit(
            MAX_PAYLOAD_BYTES,
            advice="narrow the query, or read the whole result from the result subresource "
            f"if it is enabled (kubectl get --raw {_RESULT_PATH.format(*key)})",
        )

    def is_stored(self, outcome: Outcome) -> bool:
        return _payload_of(outcome) == self._ctx.status.stored_payload

    async def write(self, request: Request, outcome: Outcome) -> None:
        ctx = self._ctx
        if self.is_stored(outcome):
            return
        charge(_COPIES * outcome.size)
        encoded = orjson.dumps(outcome.items)
        stored_size = len(encoded) + 5 * sum(map(encoded.count, _ESCAPED))
        if stored_size > _MAX_STORED_BYTES:
            raise PayloadTooLargeError(
                f"with <, > and & escaped the result takes {stored_size} bytes, over the "
                f"{_MAX_STORED_BYTES} that the API server can store: {self.limit.advice}"
            )
        for field in PAYLOAD_FIELDS:
            if field == outcome.field:
                ctx.set_status_field(field, orjson.Fragment(encoded))
            else:
                ctx.remove_status_field(field)
        ctx.status.stored_payload = _payload_of(outcome)


def _payload_of(outcome: Outcome) -> StoredPayload:
    return StoredPayload(field=outcome.field, sha256=outcome.payload_hash)
