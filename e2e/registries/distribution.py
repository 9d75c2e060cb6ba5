"""Debian's docker-registry (the reference implementation) with TLS, and a token service for it."""

import base64
import json
import os
import shutil
import ssl
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from discovery_controller.testing.ports import LOOPBACK, reserved_port
from discovery_controller.testing.process import Process
from tests.ocm.scripted_registry import basic

USER, PASSWORD = "alice", "correct-horse"
REFRESH_TOKEN = "battery-staple"
_PASSWORD_BCRYPT = "$2b$04$kO3ehttssP78UYrxJvWxhuWxFnU/adqCv5gvurFo8EO39QyVWbrPe"
_SERVICE = "distribution"


class Served(NamedTuple):
    port: int
    url: str


def program():
    found = shutil.which("docker-registry")
    if found is None:
        reason = "docker-registry is not installed (apt-get install docker-registry)"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return found


@contextmanager
def distribution(directory, authority, auth):
    """Instances with the same directory serve the same content."""
    pair = authority.server()
    with reserved_port() as port:
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(directory / "storage")}},
            "http": {
                "addr": f"{LOOPBACK}:{port}",
                "secret": "test",
                "tls": {"certificate": str(pair.certificate), "key": str(pair.key)},
            },
            "auth": auth,
        }
        config_file = directory / f"{port}.yaml"
        config_file.write_text(json.dumps(config))
        command = [program(), "serve", config_file]
        # Without this, version 3 sends traces to a collector that is not ours.
        quiet = {"OTEL_TRACES_EXPORTER": "none"}
        with Process(command, log_file=directory / f"{port}.log", env=quiet) as process:
            process.wait_until(lambda: "listening on" in process.log())
            yield Served(port, f"https://{LOOPBACK}:{port}")


def password_auth(directory):
    (directory / "htpasswd").write_text(f"{USER}:{_PASSWORD_BCRYPT}\n")
    return {"htpasswd": {"realm": "test", "path": str(directory / "htpasswd")}}


@contextmanager
def token_auth(authority):
    """Runs a token service that gives USER what is asked for, and anybody else nothing."""
    pair = authority.server()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            known = self.headers["Authorization"] == basic(USER, PASSWORD)
            scopes = parse_qs(urlsplit(self.path).query)["scope"]
            self.answer("token", scopes if known else [])

        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            known = form["refresh_token"] == [REFRESH_TOKEN]
            self.answer("access_token", form["scope"][0].split() if known else [])

        def answer(self, field, scopes):
            body = json.dumps({field: _signed_token(pair, scopes)}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pair)
    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield {
                "token": {
                    "realm": f"https://{LOOPBACK}:{server.server_port}/token",
                    "service": _SERVICE,
                    "issuer": _SERVICE,
                    "rootcertbundle": str(authority.certificate),
                }
            }
        finally:
            server.shutdown()


def _signed_token(pair, scopes):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    certificate = ssl.PEM_cert_to_DER_cert(pair.certificate.read_text())
    header = {"typ": "JWT", "alg": "ES256", "x5c": [base64.b64encode(certificate).decode()]}
    now = int(time.time())
    claims = {
        "iss": _SERVICE,
        "aud": _SERVICE,
        "sub": USER,
        "jti": str(uuid.uuid4()),
        "iat": now,
        "nbf": now - 60,
        "exp": now + 600,
        "access": [
            {"type": kind, "name": name, "actions": actions.split(",")}
            for kind, name, actions in (scope.split(":") for scope in scopes)
        ],
    }
    signed = b".".join(encode(json.dumps(part).encode()) for part in (header, claims))
    key = serialization.load_pem_private_key(pair.key.read_bytes(), None)
    numbers = utils.decode_dss_signature(key.sign(signed, ec.ECDSA(hashes.SHA256())))
    signature = b"".join(number.to_bytes(32, "big") for number in numbers)
    return (signed + b"." + encode(signature)).decode()
