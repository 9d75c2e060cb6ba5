"""The catalog and the objects of a chaos run, and the edits that are made to them."""

import asyncio
import random
from contextlib import suppress
from typing import Any

from discovery_controller.ocm.descriptor.model import Descriptor
from discovery_controller.ocm.signing.digest import descriptor_digest
from discovery_controller.ocm.storage.publish import publish
from discovery_controller.testing import ControlPlane, RequestError

Json = dict[str, Any]

API_VERSION = "delivery.ocm.software/v1alpha1"
KINDS = ("Discovery", "Component", "Repository")
NAMESPACES = ("north", "south")
SHARDS = ("replicated", "survivor")
DISCOVERIES = 200

_PRODUCTS, _SERVICES, _SERVICE_VERSIONS, _FIRST_RELEASES = 4, 12, 3, 3
_QUERIES: tuple[Json, ...] = (
    {},
    {"componentSelector": {"expression": "semverCheck(identity.version, '>=1.1.0')"}},
    {"referenceSelector": {"matchIdentity": {"name": "part-0"}}, "includeDescendants": True},
    {"extract": {"byResources": {"image": "resource.access.imageReference", "none": "null"}}},
    {"extract": {"byComponents": {"version": "component.version", "depth": "size(referencePath)"}}},
    {"extract": {"expression": "[{'total': size(components)}]"}},
    {"resourceSelector": {"matchIdentity": {"name": "nothing"}}},
    {"componentSelector": {"expression": "identity.version"}},
    {"extract": {"byComponents": {"count": "size(component.sources)"}}},
)


def _descriptor(name: str, version: str, parts: list[Descriptor], *, digests: bool) -> Descriptor:
    references = []
    for number, part in enumerate(parts):
        reference: Json = {"name": f"part-{number}", "componentName": part.id.name}
        reference["version"] = part.id.version
        if digests:
            reference["digest"] = descriptor_digest(part).to_json()
        references.append(reference)
    image = {"name": "image", "version": version, "type": "ociImage", "relation": "external"}
    access = {"type": "ociArtifact", "imageReference": f"images.example/{name}:{version}"}
    component = {"name": name, "version": version, "provider": "chaos"}
    parts_of = {"resources": [{**image, "access": access}], "componentReferences": references}
    return Descriptor.from_document(
        {"meta": {"schemaVersion": "v2"}, "component": component | parts_of}
    )


def _object(kind: str, namespace: str, name: str, shard: str, spec: Json) -> Json:
    metadata = {"namespace": namespace, "name": name, "labels": {"shard": shard}}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


class Workload:
    """Publishes straight to the registry; the controller reads it at `faulty_url`."""

    def __init__(self, plane: ControlPlane, registry_url: str, faulty_url: str, seed: int) -> None:
        self.edits = 0
        self._plane = plane
        self._registry_url = registry_url
        self._faulty_url = faulty_url
        self._chance = random.Random(seed)
        self._releases = [0] * _PRODUCTS
        self._passing: list[Json] = []
        base = _descriptor("chaos.example/base", "1.0.0", [], digests=True)
        self._services = [
            _descriptor(f"chaos.example/service-{number}", f"1.{minor}.0", [base], digests=True)
            for number in range(_SERVICES)
            for minor in range(_SERVICE_VERSIONS)
        ]
        asyncio.run(publish(registry_url, [base, *self._services]))

    def create(self) -> None:
        for product in range(_PRODUCTS):
            for _ in range(_FIRST_RELEASES):
                self._release(product)
        for namespace in NAMESPACES:
            self._plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
            self._plane.apply(self._repository(namespace, "catalog"))
            self._plane.apply(self._component(namespace, product) for product in range(_PRODUCTS))
        self._plane.apply(map(self._discovery, range(DISCOVERIES)))

    def edit(self) -> None:
        """One random change. It is lost if the API server is down, as a user's would be."""
        chance = self._chance
        number, product = chance.randrange(DISCOVERIES), chance.randrange(_PRODUCTS)
        namespace = chance.choice(NAMESPACES)
        weights = {"query": 80, "re-create": 8, "root": 4, "release": 1, "come and go": 7}
        with suppress(OSError, RequestError):
            match chance.choices(list(weights), list(weights.values()))[0]:
                case "query":
                    self._plane.apply(self._discovery(number))
                case "re-create":
                    self._plane.delete(discovery := self._discovery(number))
                    self._plane.apply(discovery)
                case "root":
                    self._plane.apply(self._component(namespace, product))
                case "release":
                    self._release(product)
                case "come and go":
                    self._come_or_go(namespace)
            self.edits += 1

    def finish(self) -> None:
        """Complete the edits that an outage cut in two."""
        while self._passing:
            self._plane.delete(self._passing.pop())
        for number in range(DISCOVERIES):
            discovery = self._discovery(number)
            name, namespace = (discovery["metadata"][key] for key in ("name", "namespace"))
            if self._plane.get(API_VERSION, "Discovery", name, namespace=namespace) is None:
                self._plane.apply(discovery)

    def version_wanted(self, component: Json) -> str:
        semver: str = component["spec"]["semver"]
        product = int(component["spec"]["component"].rpartition("-")[2])
        return f"1.{self._releases[product] - 1}.0" if semver.startswith(">") else semver

    def _release(self, product: int) -> None:
        # Half of the products have a whole digest chain, and so take the digest skip.
        root = _descriptor(
            f"chaos.example/product-{product}",
            f"1.{self._releases[product]}.0",
            self._chance.sample(self._services, 6),
            digests=product % 2 == 0,
        )
        asyncio.run(publish(self._registry_url, [root]))
        self._releases[product] += 1

    def _come_or_go(self, namespace: str) -> None:
        """Short-lived chains, deleted in any order, keep the finalizers busy."""
        if len(self._passing) > 6:
            self._chance.shuffle(self._passing)
            self._plane.delete(self._passing[-1])
            self._passing.pop()
            return
        name = f"passing-{self._chance.getrandbits(32):x}"
        component = self._component(namespace, 0)
        component["metadata"]["name"] = component["spec"]["repositoryRef"]["name"] = name
        spec = {"componentRef": {"name": name}}
        discovery = _object("Discovery", namespace, name, self._chance.choice(SHARDS), spec)
        chain = [self._repository(namespace, name), component, discovery]
        self._passing += chain
        self._plane.apply(chain)

    def _repository(self, namespace: str, name: str) -> Json:
        spec = {"type": "OCIRegistry", "baseUrl": self._faulty_url}
        shard = SHARDS[NAMESPACES.index(namespace)]
        return _object(
            "Repository", namespace, name, shard, {"repositorySpec": spec, "interval": "1m"}
        )

    def _component(self, namespace: str, product: int) -> Json:
        pinned = f"1.{self._chance.randrange(self._releases[product])}.0"
        spec = {
            "repositoryRef": {"name": "catalog"},
            "component": f"chaos.example/product-{product}",
            "semver": self._chance.choice([pinned, ">=1.0.0"]),
            "downgradePolicy": "Allow",
            "interval": "5s",
        }
        return _object("Component", namespace, f"product-{product}", SHARDS[product // 2], spec)

    def _discovery(self, number: int) -> Json:
        root = {"componentRef": {"name": f"product-{self._chance.randrange(_PRODUCTS)}"}}
        namespace, shard = NAMESPACES[number % 2], SHARDS[number // 2 % 2]
        spec = root | self._chance.choice(_QUERIES)
        return _object("Discovery", namespace, f"query-{number}", shard, spec)
