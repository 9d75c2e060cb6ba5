"""What `verify` checks, and its output."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from discovery_controller.cli.session import Session
from discovery_controller.cli.terminal import InputError, count
from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm.config.signing import PublicKey
from discovery_controller.ocm.descriptor.model import ComponentId, has_digest
from discovery_controller.ocm.errors import OcmError, VerificationError
from discovery_controller.ocm.graph.content import Content, UnsupportedAccessError
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.resources import ResourceFacts, resources_of
from discovery_controller.ocm.graph.verify import Fault, Verdict, path_to, verify_graph
from discovery_controller.ocm.reference import ComponentReference
from discovery_controller.ocm.repository import OcmCatalog
from discovery_controller.ocm.signing.digest import has_no_access
from discovery_controller.ocm.signing.verify import verify_signature

_LARGEST_BLOB = 1024 * MIB
_LARGEST_KEY = MIB
_CHECKS_AT_ONCE = 4


@dataclass(slots=True)
class Report:
    root: ComponentId
    verdict: Verdict
    has_key: bool
    resources: int | None = None
    """How many match their digest, if they were looked at."""
    unchecked: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        verdict = self.verdict
        return {
            "root": self.root._asdict(),
            "verified": not verdict.faults,
            "signatures": verdict.signatures,
            "references": verdict.references,
            "resources": self.resources,
            "unchecked": self.unchecked,
            "faults": [
                {"problem": f.problem, "path": list(map(str, f.path))} for f in verdict.faults
            ],
        }

    def lines(self) -> Iterator[str]:
        if not self.has_key:
            yield "no signature was checked, as no key was given: only digests were"
        for name in self.verdict.signatures:
            yield f"the signature {name} of {self.root} holds"
        yield f"digests hold for {count(self.verdict.references, 'reference')}"
        if self.resources is not None:
            yield f"digests hold for {count(self.resources, 'resource')}"
        yield from (f"not checked: {each}" for each in self.unchecked)
        yield from (f"FAILED: {fault}" for fault in self.verdict.faults)


async def check(
    session: Session,
    reference: ComponentReference,
    signature: str | None,
    key_file: Path | None,
    *,
    resources: bool,
) -> Report:
    pem = None if key_file is None else _read_key(key_file)
    graph, signing = await session.graph(reference), session.config.signing
    keys = []
    if pem is not None:
        keys = [
            PublicKey(name, pem) for name in ([signature] if signature else _made_by(graph, pem))
        ]
    elif signature:
        keys = [signing.key_for(signature)]
    given = {key.signature for key in keys}
    keys += [signing.key_for(name) for name in signing.verifiers if name not in given]
    report = Report(graph.root, verify_graph(graph, keys=keys), bool(keys))
    if resources:
        await _check_resources(session.catalog(reference.repository), graph, report)
    return report


def _read_key(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(_LARGEST_KEY + 1)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None


def _made_by(graph: Graph, pem: bytes) -> list[str]:
    """The signatures that the key verifies. If there is none, all, so that each says why not."""
    root = graph.nodes[graph.root].descriptor
    names = [each["name"] for each in root.document.get("signatures", ())]
    valid = []
    for name in names:
        with suppress(VerificationError):
            verify_signature(root, name, pem)
            valid.append(name)
    return valid or names or ["default"]


async def _check_resources(catalog: OcmCatalog, graph: Graph, report: Report) -> None:
    async def problem_of(found: tuple[ComponentId, ResourceFacts]) -> OcmError | None:
        id, resource = found
        if not has_digest(resource.document):
            return OcmError("it is unpinned, as it has no digest")
        if not resource.digest:
            return UnsupportedAccessError("its descriptor excludes it from the signature")
        try:
            content = Content(catalog, graph.nodes[id], resource.document, asyncio.to_thread)
            await content.resolve(limit=_LARGEST_BLOB)
        except OcmError as error:
            return error
        return None

    wanted = [
        (id, resource)
        for id in graph.ids
        for resource in resources_of(graph, id)
        if resource.document["access"] and not has_no_access(resource.document)
    ]
    problems = await map_concurrently(problem_of, wanted, limit=_CHECKS_AT_ONCE)
    report.resources = problems.count(None)
    for (id, resource), problem in zip(wanted, problems, strict=True):
        said = f"resource {resource.title} of {id}: {problem}"
        if isinstance(problem, UnsupportedAccessError):
            report.unchecked.append(said)
        elif problem is not None:
            report.verdict.faults.append(Fault(path_to(graph, id), said))
