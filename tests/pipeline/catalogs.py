"""Graphs for the pipeline's tests, and a catalog that holds them in memory."""

import asyncio
import hashlib

import orjson

from discovery_controller.api import Query
from discovery_controller.ocm.repository import NotFoundError
from discovery_controller.ocm.repository_spec import OciSpec
from discovery_controller.pipeline import (
    ComponentId,
    Descriptor,
    Fetched,
    Request,
    default_pipeline,
)
from tests.ocm.scripted_registry import component

REGISTRY = OciSpec("registry.test", path="ocm")


def resource(name, version="1.0.0", *, type="ociImage", access=None, **fields):
    access = access or {"type": "ociArtifact", "imageReference": f"images.test/{name}:{version}"}
    element = {"name": name, "version": version, "type": type, "relation": "external"}
    return {**element, "access": access, **fields}


def labels(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def chain(length):
    names = [f"acme.org/link-{number}" for number in range(length)]
    return [component(name, references=names[at + 1 : at + 2]) for at, name in enumerate(names)]


def fan(width, **fields):
    leaves = [f"acme.org/leaf-{number}" for number in range(width)]
    root = component("acme.org/root", references=leaves)
    return [root, *(component(name, **fields) for name in leaves)]


def ladder(rungs):
    """Two components on each rung, each referring to both on the next: 2**rungs ways down."""
    pairs = [[f"acme.org/left-{rung}", f"acme.org/right-{rung}"] for rung in range(rungs)]
    below = [*pairs[1:], ["acme.org/bottom"]]
    return [
        component("acme.org/top", references=pairs[0]),
        *(
            component(name, references=to)
            for pair, to in zip(pairs, below, strict=True)
            for name in pair
        ),
        component("acme.org/bottom"),
    ]


class MemoryCatalog:
    """The first descriptor is the root. `homes` puts components into other repositories."""

    fingerprint = "in-memory"

    def __init__(self, documents, *, homes=None):
        self.nodes = {}
        self.fetches = []
        for document in documents:
            descriptor = Descriptor.from_document(document)
            digest = "sha256:" + hashlib.sha256(orjson.dumps(document)).hexdigest()
            home = (homes or {}).get(descriptor.id.name, REGISTRY)
            self.nodes[descriptor.id] = Fetched(descriptor, digest, home)
        self.root = next(iter(self.nodes))

    def repositories_for(self, id, *, from_base=False):
        return [self.nodes[id].repository if id in self.nodes else REGISTRY]

    def cached(self, id, *, not_before, from_base=False):
        return None

    async def fetch(self, id, *, not_before, from_base=False, admit=None):
        self.fetches.append(id)
        await asyncio.sleep(0)
        if id not in self.nodes:
            raise NotFoundError("no such version")
        return self.nodes[id]


def request_for(catalog, spec=None, *, root=None, tenant="", not_before=0.0):
    return Request(
        query=Query.model_validate(spec or {}),
        catalog=catalog,
        root=ComponentId(root, "1.0.0") if isinstance(root, str) else root or catalog.root,
        not_before=not_before,
        tenant=tenant,
    )


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


async def ask(documents, spec=None, *, pipeline=None, **options):
    catalog = MemoryCatalog(documents, **options)
    return await (pipeline or default_pipeline()).run(request_for(catalog, spec))
