"""The second stage: the reference, component and resource selectors, in that order."""

from collections.abc import Sequence
from typing import Literal

from discovery_controller.api import Query
from discovery_controller.api import Selector as Clauses
from discovery_controller.cel import CelError, MissingError, Program, TimeLimitError, describe
from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.descriptor.model import ComponentId, identity_of, labels_of
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.pipeline.errors import SelectorError, SlowSelectorError
from discovery_controller.pipeline.expressions.bindings import (
    VisibleComponents,
    located,
    reference_identity,
    view_of,
)
from discovery_controller.pipeline.expressions.programs import Place, Programs
from discovery_controller.pipeline.results import Selected, Selection
from discovery_controller.pipeline.scheduler import Work

_Stage = Literal["reference", "component", "resource"]
_UNITS_PER_ELEMENT = 15
_PARSED_BYTES_PER_UNIT = 128


class CelSelector:
    def __init__(self, programs: Programs) -> None:
        self._programs = programs

    def check(self, query: Query, work: Work) -> None:
        self._filters(query, work)

    def select(self, graph: Graph, query: Query, work: Work) -> Selection:
        filters = self._filters(query, work)
        work.step(4 * len(graph.ids))
        left = [Selected(id, graph.nodes[id].descriptor) for id in graph.ids]
        counts: dict[_Stage, int] = {}
        if by_reference := filters.get("reference"):
            targets = by_reference.targets(graph, left)
            kept = graph.with_descendants(targets) if query.include_descendants else targets
            left = [selected for selected in left if selected.id in kept]
        counts["reference"] = len(left)
        if by_component := filters.get("component"):
            left = by_component.components(graph, left)
        counts["component"] = len(left)
        if by_resource := filters.get("resource"):
            left = by_resource.resources(graph, left)
        counts["resource"] = len(left)
        return Selection(
            graph=graph,
            components=left,
            after_reference_selector=counts["reference"],
            after_component_selector=counts["component"],
            emptied_by=next((stage for stage, count in counts.items() if not count), None),
        )

    def _filters(self, query: Query, work: Work) -> dict[_Stage, "_Filter"]:
        selectors: dict[_Stage, Clauses | None] = {
            "reference": query.reference_selector,
            "component": query.component_selector,
            "resource": query.resource_selector,
        }
        return {
            stage: _Filter(stage, clauses, self._compile(stage, clauses.expression, work), work)
            for stage, clauses in selectors.items()
            if clauses is not None and clauses.active
        }

    def _compile(self, stage: _Stage, source: str | None, work: Work) -> Program | None:
        place = Place.RESOURCE_SELECTOR if stage == "resource" else Place.SELECTOR
        try:
            return self._programs.get(place, source, work) if source else None
        except CelError as error:
            raise SelectorError(f"{stage} selector: {error}") from None


class _Filter:
    """One active selector."""

    def __init__(
        self, stage: _Stage, clauses: Clauses, program: Program | None, work: Work
    ) -> None:
        self._stage = stage
        self._identity = (clauses.match_identity or {}).items()
        self._labels = (clauses.match_labels or {}).items()
        self._program = program
        self._work = work
        variables = program.variables if program else frozenset()
        self._needs_view = bool(variables - {"identity"})
        self._needs_labels = bool(self._labels) or "labels" in variables

    def targets(self, graph: Graph, components: Sequence[Selected]) -> set[ComponentId]:
        found = set()
        for selected in components:
            references = selected.descriptor.references
            if not references:
                continue
            scope = VisibleComponents(graph, [selected], self._work)
            elements = self._component(selected)["componentReferences"]
            for reference, element in zip(references, elements, strict=True):
                if self._keeps(element, reference_identity(reference), selected.id, scope):
                    found.add(reference.target)
        return found

    def components(self, graph: Graph, components: Sequence[Selected]) -> list[Selected]:
        return [
            each
            for each in components
            if self._keeps(
                self._component(each) if self._needs_view or self._needs_labels else {},
                each.id._asdict(),
                each.id,
                VisibleComponents(graph, [each], self._work),
            )
        ]

    def resources(self, graph: Graph, components: Sequence[Selected]) -> list[Selected]:
        left = []
        for selected in components:
            scope = VisibleComponents(graph, [selected], self._work)
            resources = self._component(selected)["resources"] or ()
            kept = [
                index
                for index, resource in enumerate(resources)
                if self._keeps(resource, identity_of(resource), selected.id, scope)
            ]
            if kept:
                whole = len(kept) == len(resources)
                left.append(selected if whole else Selected(selected.id, selected.descriptor, kept))
        return left

    def _component(self, selected: Selected) -> Json:
        descriptor = selected.descriptor
        if not self._needs_view:
            self._work.step(descriptor.size / _PARSED_BYTES_PER_UNIT)
        document = view_of(descriptor, self._work) if self._needs_view else descriptor.document
        component: Json = document["component"]
        return component

    def _keeps(
        self, element: Json, identity: dict[str, str], owner: ComponentId, scope: VisibleComponents
    ) -> bool:
        labels = labels_of(element) if self._needs_labels else {}
        self._work.step(_UNITS_PER_ELEMENT + len(labels) + len(identity))
        if not (self._identity <= identity.items() and self._labels <= labels.items()):
            return False
        if self._program is None:
            return True
        bindings = {"identity": identity, "labels": labels, "resource": element}
        try:
            verdict = self._program.evaluate(bindings, budget=self._work.budget, context=scope)
        except MissingError:
            return False
        except CelError as error:
            problem = str(error)
            failure = SlowSelectorError if isinstance(error, TimeLimitError) else SelectorError
        else:
            if isinstance(verdict, bool):
                return verdict
            problem = (
                f"line 1, column 1: the expression must give a boolean, not {describe(verdict)}"
            )
            failure = SelectorError
        where = located(owner, self._stage, None if self._stage == "component" else element)
        raise failure(f"{self._stage} selector: {problem} {where}")
