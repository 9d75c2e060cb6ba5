"""A product in a real registry, and upstream's four kinds for it in one namespace."""

import asyncio
import hashlib

from discovery_controller.api.common import DELIVERY_API_VERSION
from discovery_controller.ocm.descriptor.model import Descriptor
from discovery_controller.ocm.signing.digest import descriptor_digest
from discovery_controller.ocm.storage.publish import publish
from e2e.installation.objects import make
from e2e.installation.site import Site, as_text
from tests.ocm.signing.test_signatures import signed

FLAGS = (
    "--controllers=repository,component,resource,discovery,refresh,deployer",
    "--deployer-service-account=discovery-system/deployer",
)


def blob_resource(name, version, blob, *, type="blob"):
    digest = hashlib.sha256(blob).hexdigest()
    return {
        "name": name,
        "version": version,
        "type": type,
        "relation": "local",
        "access": {
            "type": "localBlob",
            "localReference": f"sha256:{digest}",
            "mediaType": "text/x",
        },
        "digest": {
            "hashAlgorithm": "SHA-256",
            "normalisationAlgorithm": "genericBlobDigest/v1",
            "value": digest,
        },
    }


def chain(name, version, resources, path=()):
    """A signed root, and a component for each step of `path`. The last has the resources."""
    versions, content = [], {"resources": resources}
    for depth in range(len(path), -1, -1):
        own = "/".join((name, *path[:depth]))
        versions.append(signed(name=own, version=version, **content))
        digest = descriptor_digest(Descriptor.from_document(versions[-1])).to_json()
        step = {"componentName": own, "version": version, "digest": digest}
        content = {"componentReferences": [{"name": path[depth - 1], **step}]} if depth else {}
    return versions


class Product(Site):
    def __init__(self, plane, registry):
        super().__init__(plane)
        self.url = f"{registry.url}/{self.namespace}"

    def push(self, descriptors, *blobs):
        asyncio.run(publish(self.url, descriptors, blobs=blobs))

    def release(self, version, *objects):
        """Objects that name no namespace would go to `default`, which all tests share."""
        for obj in objects:
            obj["metadata"].setdefault("namespace", self.namespace)
        blob = as_text(objects).encode()
        self.push(chain("acme.org/app", version, [blob_resource("it", version, blob)]), blob)

    def ocm(self, kind, name, **spec):
        return self.apply(make(DELIVERY_API_VERSION, kind, name, spec=spec))

    def component(self, name="acme.org/app", **spec):
        base = {"type": "OCIRegistry", "baseUrl": self.url}
        self.ocm("Repository", "catalog", repositorySpec=base, interval="1h")
        spec = {"component": name, "semver": ">=1.0.0", "interval": "1s", **spec}
        return self.ocm("Component", "app", repositoryRef={"name": "catalog"}, **spec)

    def resource(self, identity=None, path=(), **spec):
        wanted = {
            "resource": identity or {"name": "it"},
            "referencePath": [{"name": n} for n in path],
        }
        spec |= {"componentRef": {"name": "app"}, "resource": {"byReference": wanted}}
        return self.ocm("Resource", "it", **spec)

    def deployer(self, **spec):
        ref = {"name": "it", "namespace": self.namespace}
        return self.ocm("Deployer", self.namespace, resourceRef=ref, **spec)

    def deploy(self, *objects):
        self.release("1.0.0", *objects)
        self.reaches(self.component(), "Succeeded")
        self.reaches(self.resource(), "Succeeded")
        return self.deployer()
