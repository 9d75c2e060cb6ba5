"""An aggregated API server on loopback, of the kind that metrics servers are."""

import json
import ssl
import tempfile
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from discovery_controller.runtime.server.certificates import issue
from discovery_controller.testing.ports import LOOPBACK


@contextmanager
def aggregated_api(api_version, service, namespace, verbs=("get", "list"), hidden=None):
    """Serves one cluster-scoped `View` named `seen`. Yields the port and the CA.

    While the event `hidden` is set, every path answers 404.
    """
    resource = {"name": "views", "singularName": "", "kind": "View", "namespaced": False}
    view = {"apiVersion": api_version, "kind": "View", "metadata": {"name": "seen"}}
    root = f"/apis/{api_version}"
    documents = {
        root: {
            "apiVersion": "v1",
            "kind": "APIResourceList",
            "groupVersion": api_version,
            "resources": [resource | {"verbs": list(verbs)}],
        },
        f"{root}/views": {"kind": "ViewList", "metadata": {}, "items": [view]},
        f"{root}/views/seen": view,
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            document = documents.get(self.path.partition("?")[0])
            if hidden and hidden.is_set():
                document = None
            body = json.dumps(document or {}).encode()
            self.send_response(200 if document else 404)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    issued = issue(f"{service}.{namespace}.svc", datetime.now(UTC), timedelta(days=1))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as directory:
        (pair := Path(directory) / "pair.pem").write_bytes(issued.certificate + issued.key)
        context.load_cert_chain(pair)
    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port, issued.ca
        finally:
            server.shutdown()
