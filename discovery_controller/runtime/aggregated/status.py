"""Failures as the Status objects that kubectl and every client library understand."""

import math
from datetime import timedelta

import orjson
from aiohttp import web

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.errors import ControllerError

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    409: "Conflict",
    410: "Expired",
    413: "RequestEntityTooLarge",
    422: "Invalid",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}
_LONGEST_MESSAGE = 8192


class StatusError(ControllerError):
    """Raised by a handler to refuse a call. The caller reads `message`.

    `reason` defaults to the one that Kubernetes uses for `code`. `retry_after` becomes the header
    Retry-After, on which Kubernetes' clients repeat a call that failed with 429 or 5xx.
    """

    code: int
    message: str
    reason: str
    retry_after: timedelta | None

    def __init__(
        self,
        code: int,
        message: str,
        *,
        reason: str | None = None,
        retry_after: timedelta | None = None,
    ) -> None:
        if not 400 <= code <= 599:
            raise ValueError(f"{code} is not the HTTP status of a failure")
        super().__init__(message)
        self.code = code
        self.message = message
        self.reason = reason or _REASONS.get(code, "")
        self.retry_after = retry_after


def status_response(error: StatusError) -> web.Response:
    status: Json = {
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        # A message may quote the request, which need not be valid Unicode.
        "message": error.message[:_LONGEST_MESSAGE].encode(errors="replace").decode(),
        "reason": error.reason,
        "code": error.code,
    }
    headers = {}
    if error.retry_after is not None:
        seconds = max(1, math.ceil(error.retry_after.total_seconds()))
        status["details"] = {"retryAfterSeconds": seconds}
        headers["Retry-After"] = str(seconds)
    return web.Response(
        status=error.code,
        body=orjson.dumps(status),
        headers=headers,
        content_type="application/json",
    )
