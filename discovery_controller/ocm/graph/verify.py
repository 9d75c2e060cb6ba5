"""Checks a whole graph: the root's signatures, and each descriptor against its references."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from discovery_controller.formats.json_types import Json
from discovery_controller.formats.text import shown
from discovery_controller.ocm.config.signing import PublicKey
from discovery_controller.ocm.descriptor.model import ComponentId, Descriptor
from discovery_controller.ocm.errors import DigestError, VerificationError
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.walk import describe_path
from discovery_controller.ocm.signing.digest import matches_digest
from discovery_controller.ocm.signing.verify import uncovered_resources, verify_signature

# Descriptors never change and are shared, so each is hashed once for all who verify it.
_matched: WeakKeyDictionary[Descriptor, set[tuple[str, ...]]] = WeakKeyDictionary()


class Fault(NamedTuple):
    path: Sequence[ComponentId]
    """From the root to the component at fault."""
    problem: str

    def __str__(self) -> str:
        way = f" (path: {describe_path(self.path)})" if len(self.path) > 1 else ""
        return f"{self.problem}{way}"


@dataclass(slots=True)
class Verdict:
    signatures: list[str] = field(default_factory=list)
    """The root's signatures that hold."""
    references: int = 0
    """The references whose digest matches their target."""
    faults: list[Fault] = field(default_factory=list)


def path_to(graph: Graph, id: ComponentId) -> list[ComponentId]:
    return [graph.root, *(reference.target for reference in graph.reference_path(id))]


def verify_graph(
    graph: Graph,
    *,
    keys: Sequence[PublicKey] = (),
    pin: Json | None = None,
    step: Callable[[float], None] = lambda units: None,
    most_faults: int = 1000,
) -> Verdict:
    """Takes CPU time and makes no request. `pin` is a digest that the root must have.

    With keys, every resource needs a digest too, or the signature would not cover its content.
    """
    verdict, root = Verdict(), graph.nodes[graph.root].descriptor

    def fault(id: ComponentId, problem: str, *further: ComponentId) -> None:
        if len(verdict.faults) < most_faults:
            verdict.faults.append(Fault([*path_to(graph, id), *further], problem))

    if pin is not None and (problem := _mismatch(root, pin, "its Component", step)):
        fault(graph.root, problem)
    for key in keys:
        step(root.size)
        try:
            verify_signature(root, key.signature, key.pem)
            verdict.signatures.append(key.signature)
        except VerificationError as error:
            fault(graph.root, str(error))
    for id in (graph.root, *graph.reached_by):
        for reference in graph.references(id):
            target = reference.target
            step(20)
            if not reference.has_digest:
                fault(id, f"{target} is unpinned: the reference to it has no digest", target)
            elif problem := _mismatch(
                graph.nodes[target].descriptor, reference.document["digest"], str(id), step
            ):
                fault(id, problem, target)
            else:
                verdict.references += 1
        if keys and id != graph.root:
            for problem in uncovered_resources(graph.nodes[id].descriptor):
                fault(id, f"{id}: {problem}")
    return verdict


def _mismatch(
    descriptor: Descriptor, digest: Json, pinned_by: str, step: Callable[[float], None]
) -> str | None:
    claim = digest["hashAlgorithm"], digest["normalisationAlgorithm"], digest["value"]
    matched = _matched.setdefault(descriptor, set())
    if claim not in matched:
        step(descriptor.size)
        try:
            if not matches_digest(descriptor, digest):
                value = shown(digest["value"], 128)
                return f"digest mismatch: {descriptor.id} is not what {pinned_by} pins as {value}"
        except DigestError as error:
            return f"{descriptor.id} cannot be checked: {error}"
        matched.add(claim)
    return None
