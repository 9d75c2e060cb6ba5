"""One blocking HTTP exchange with a server on loopback. Proxy settings never apply."""

import ssl
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import NamedTuple

from discovery_controller.testing.ports import LOOPBACK


class Reply(NamedTuple):
    code: int
    body: bytes


def exchange(
    port: int,
    path: str,
    *,
    method: str = "GET",
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    tls: ssl.SSLContext | None = None,
    timeout: float = 60,
) -> Reply:
    connection = (
        HTTPSConnection(LOOPBACK, port, timeout=timeout, context=tls)
        if tls
        else HTTPConnection(LOOPBACK, port, timeout=timeout)
    )
    with closing(connection):
        try:
            connection.request(method, path, body, dict(headers or {}))
            response = connection.getresponse()
            return Reply(response.status, response.read())
        except HTTPException as error:
            raise ConnectionError(f"broken reply from port {port}: {error!r}") from error
