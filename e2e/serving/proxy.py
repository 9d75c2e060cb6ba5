"""Registers an aggregated API on a control plane with no nodes, and calls it both ways."""

import base64
import json
import ssl
from contextlib import contextmanager
from typing import NamedTuple

from discovery_controller.testing import eventually
from discovery_controller.testing.errors import RequestError
from discovery_controller.testing.http import exchange
from discovery_controller.testing.ports import LOOPBACK
from e2e.harness.cluster import loopback_service

ADMIN = {"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}


class Answer(NamedTuple):
    code: int
    body: object


def _answer(reply):
    try:
        return Answer(reply.code, json.loads(reply.body))
    except ValueError:
        return Answer(reply.code, reply.body.decode())


def _encoded(body):
    return body if isinstance(body, bytes | None) else json.dumps(body).encode()


def client_tls(pair=None):
    """Does not check the server, whose certificate is for a Service's name."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if pair is not None:
        context.load_cert_chain(*pair)
    return context


def front_proxy_tls(plane):
    """With the certificate that this control plane's API server shows."""
    return client_tls([plane.directory / f"front-proxy-ca-1.{end}" for end in ("crt", "key")])


def direct(port, path, body=None, *, tls, headers=ADMIN, method=None):
    """A call straight to one replica."""
    method = method or ("GET" if body is None else "POST")
    return _answer(
        exchange(port, path, method=method, body=_encoded(body), headers=headers, tls=tls)
    )


def served_certificate(port):
    return ssl.get_server_certificate((LOOPBACK, port)).encode()


class Registration:
    def __init__(self, plane, api_service):
        self.plane = plane
        self.api_service = api_service
        spec = api_service["spec"]
        self.root = f"/apis/{spec['group']}/{spec['version']}"
        self.service = spec["service"]

    def call(self, path, body=None, *, method=None):
        """A call through the API server, as its administrator."""
        reply = exchange(
            self.plane.port,
            self.root + path,
            method=method or ("GET" if body is None else "POST"),
            body=_encoded(body),
            headers={"Authorization": f"Bearer {self.plane.token}"},
            tls=ssl.create_default_context(cafile=self.plane.ca_file),
        )
        return _answer(reply)

    def answers(self):
        """`Available=True` alone would not show that the certificate is accepted."""
        return self.call("").code == 200 and any(
            (found["type"], found["status"]) == ("Available", "True")
            for found in self.stored()["status"].get("conditions", ())
        )

    def stored(self):
        name = self.api_service["metadata"]["name"]
        return self.plane.get(self.api_service["apiVersion"], "APIService", name)

    def ca_bundle(self):
        return base64.b64decode(self.stored()["spec"].get("caBundle", ""))

    def secret(self):
        name = f"{self.service['name']}-certificates"
        return self.plane.get("v1", "Secret", name, namespace=self.service["namespace"])

    def route_to(self, port):
        self.plane.apply(_route(self.service, port))


def _route(target, port):
    return loopback_service(target["namespace"], target["name"], port, service_port=target["port"])


@contextmanager
def registered(plane, api_service):
    """Always removes the APIService: while a dead one exists, no namespace can be deleted."""
    target = api_service["spec"]["service"]
    route = _route(target, target["port"])
    registration = Registration(plane, api_service)

    def forgotten():
        try:
            plane.request("GET", registration.root)
        except RequestError as error:
            return error.code == 404
        return False

    try:
        plane.apply([*route, api_service])
        yield registration
    finally:
        for created in filter(None, (api_service, *route, registration.secret())):
            plane.delete(created)
        eventually(forgotten)


def grant(plane, namespace, user, *rules):
    metadata = {"name": user, "namespace": namespace}
    rbac = "rbac.authorization.k8s.io"
    role = {"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": rules}
    binding = {
        "apiVersion": f"{rbac}/v1",
        "kind": "RoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": user},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": user}],
    }
    plane.apply([role, binding])
