"""Publishes a packaged chart as each kind of source."""

import asyncio
import base64
import functools
import gzip
import json
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from discovery_controller.api.common import DELIVERY_API_VERSION
from discovery_controller.ocm.storage.artifact import pack_tar
from discovery_controller.ocm.storage.layout import IMAGE_MANIFEST, digest_of
from discovery_controller.ocm.storage.publish import publish
from discovery_controller.testing import eventually
from e2e.harness.archives import push_artifact
from e2e.harness.manifests import helm
from e2e.installation.objects import crd, make
from e2e.upstream.product import blob_resource, chain
from tests.lifecycle.archives import tgz

CHART = Path(__file__).with_name("chart")
FLUX = "source.toolkit.fluxcd.io"
_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


def small_chart(template, **files):
    meta = "apiVersion: v2\nname: small\nversion: 1.0.0\n"
    return tgz({"Chart.yaml": meta, "templates/it.yaml": template, **files})


def in_config_map(site, archive, name="source"):
    data = {"source.tgz": base64.b64encode(archive).decode()}
    site.apply(make("v1", "ConfigMap", name, binaryData=data))
    return {"configMapRef": {"name": name}}


@contextmanager
def web_server(folder, login=None):
    """Gives its URL, and the paths that were asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if login and "/private/" in self.path and self.headers["Authorization"] != login:
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="charts"')
                self.end_headers()
            else:
                super().do_GET()

        def log_message(self, *arguments):
            pass

    handler = functools.partial(Handler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


class Publisher:
    """Each public method publishes the chart that `package` made last, and gives `spec.source`."""

    def __init__(self, site, registry, folder, url):
        self._site, self._registry, self._folder, self._url = site, registry, folder, url
        self._name = f"{site.namespace}/shop"

    def package(self, version):
        helm("package", CHART, f"--version={version}", f"--destination={self._folder}")
        self.version, self.file = version, self._folder / f"shop-{version}.tgz"
        self._data = self.file.read_bytes()

    def config_map(self):
        return in_config_map(self._site, self._data)

    def secret(self):
        data = {"chart": base64.b64encode(self._data).decode()}
        self._site.apply(make("v1", "Secret", "source", data=data))
        return {"secretRef": {"name": "source"}}

    def oci(self):
        helm(
            "push", self.file, f"oci://{self._registry.host}/{self._site.namespace}", "--plain-http"
        )
        return {"oci": {"url": f"{self._registry.url}/{self._name}", "semver": "1.x"}}

    def helm_repository(self):
        helm("repo", "index", self._folder)
        return {"helmRepository": {"url": self._url, "chart": "shop", "version": "^1"}}

    def flux(self, digest=None):
        self._site.plane.install_crds(crd(FLUX, "HelmChart"))
        artifact = {"url": f"{self._url}/{self.file.name}", "revision": self.version}
        status = {"artifact": artifact | {"digest": digest or digest_of(self._data)}}
        self._site.apply(make(f"{FLUX}/v1", "HelmChart", "shop", status=status))
        return {"fluxRef": {"kind": "HelmChart", "name": "shop"}}

    def ocm_oci_access(self):
        address = f"{self._registry.host}/{self._name}:{self.version}"
        return self._component({"type": "ociArtifact", "imageReference": address}, self._push())

    def ocm_relative_access(self):
        access = {"type": "relativeOciReference", "reference": f"{self._name}:{self.version}"}
        return self._component(access, self._push())

    def ocm_helm_access(self):
        self.helm_repository()
        access = {"type": "helm", "helmRepository": self._url, "helmChart": f"shop:{self.version}"}
        return self._component(access, self._data)

    def ocm_blob_of_the_current_tools(self):
        """They store the chart's own manifest in the component's repository."""
        manifest = self._push(f"{self._site.namespace}/component-descriptors/acme.org/app", "chart")
        access = {"type": "localBlob", "localReference": digest_of(manifest)}
        return self._component(access | {"mediaType": IMAGE_MANIFEST}, manifest, manifest)

    def ocm_blob_of_the_first_tools(self):
        """They pack an OCI layout into one blob."""
        manifest, blobs = self._artifact()
        files = {f"blobs/{digest.replace(':', '.')}": data for digest, data in blobs.items()}
        index = {"manifests": [{"digest": digest_of(manifest)}]}
        blob = gzip.compress(pack_tar({"index.json": json.dumps(index).encode(), **files}))
        access = {"type": "localBlob", "localReference": digest_of(blob)}
        access["mediaType"] = "application/vnd.oci.image.manifest.v1+tar+gzip"
        return self._component(access, manifest, blob, normalisation="ociArtifactDigest/v1")

    def _artifact(self):
        config = {"mediaType": "application/vnd.cncf.helm.config.v1+json", "size": 2}
        layer = {"mediaType": _LAYER, "size": len(self._data), "digest": digest_of(self._data)}
        parts = {"config": config | {"digest": digest_of(b"{}")}, "layers": [layer]}
        manifest = json.dumps({"schemaVersion": 2, "mediaType": IMAGE_MANIFEST, **parts}).encode()
        return manifest, {digest_of(data): data for data in (b"{}", self._data, manifest)}

    def _push(self, name=None, tag=None):
        manifest, blobs = self._artifact()
        tag = tag or self.version
        push_artifact(self._registry, name or self._name, tag, digest_of(manifest), blobs)
        return manifest

    def _component(self, access, hashed, *blobs, normalisation="genericBlobDigest/v1", more=()):
        site, url = self._site, f"{self._registry.url}/{self._site.namespace}"
        resource = blob_resource("chart", self.version, hashed, type="helmChart") | {
            "access": access
        }
        resource["digest"]["normalisationAlgorithm"] = normalisation
        asyncio.run(
            publish(url, chain("acme.org/app", self.version, [resource, *more]), blobs=blobs)
        )
        spec = {"repositorySpec": {"type": "OCIRegistry", "baseUrl": url}, "interval": "1h"}
        site.apply(make(DELIVERY_API_VERSION, "Repository", "catalog", spec=spec))
        spec = {"repositoryRef": {"name": "catalog"}, "component": "acme.org/app", "interval": "1h"}
        spec["semver"] = self.version
        component = site.apply(make(DELIVERY_API_VERSION, "Component", "app", spec=spec))
        eventually(lambda: site.reaches(component, "Succeeded"))
        return {"ocm": {"componentRef": {"name": "app"}, "resource": {"name": "chart"}}}

    def with_image(self):
        """The chart as a plain local blob, beside an image of its version."""
        access = {"type": "relativeOciReference", "reference": f"images/shop:{self.version}"}
        image = blob_resource("image", self.version, b"", type="ociImage") | {"access": access}
        blob = blob_resource("chart", self.version, self._data)["access"]
        return self._component(blob, self._data, self._data, more=[image])
