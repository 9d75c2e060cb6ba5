"""The third stage: descriptors as they are, or records made from them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from discovery_controller.api import Extract, Query
from discovery_controller.cel import COST_LIMIT, CelError, MissingError, Program, TimeLimitError
from discovery_controller.concurrency.lru import memory_of
from discovery_controller.formats.json_types import Json
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.pipeline.errors import (
    ExtractError,
    PayloadTooLargeError,
    SlowExtractError,
)
from discovery_controller.pipeline.expressions.bindings import (
    Lineage,
    VisibleComponents,
    located,
    view_of,
    views_for,
)
from discovery_controller.pipeline.expressions.error_location import locate_error
from discovery_controller.pipeline.expressions.programs import Place, Programs
from discovery_controller.pipeline.results import Payload, Selected, Selection
from discovery_controller.pipeline.scheduler import Work

_UNITS_PER_FIELD = 10
# The cost limit bounds each field, and a writer's limit applies only to whole records.
_MAX_RECORD_MEMORY = 64 * MIB
_JSON_KINDS = {
    dict: "an object",
    list: "a list",
    str: "a string",
    bool: "a boolean",
    type(None): "null",
}


class CelExtractor:
    def __init__(self, programs: Programs) -> None:
        self._programs = programs

    def check(self, query: Query, work: Work) -> None:
        if query.extract is None:
            return
        if query.extract.expression is None:
            self._fields(query.extract, work)
        else:
            self._compile("extract", Place.EXPRESSION, query.extract.expression, work)

    def extract(self, selection: Selection, query: Query, work: Work) -> Payload:
        extract = query.extract
        if extract is None:
            return Payload("components", (selected.document for selected in selection.components))
        if extract.expression is not None:
            program = self._compile("extract", Place.EXPRESSION, extract.expression, work)
            return Payload(
                "extracted", _evaluate_once(program, extract.expression, selection, work)
            )
        records = _Records(self._fields(extract, work), selection, work)
        per_resource = extract.by_resources is not None
        return Payload(
            "extracted", records.by_resources() if per_resource else records.by_components()
        )

    def _fields(self, extract: Extract, work: Work) -> dict[str, Program]:
        place = Place.BY_COMPONENTS if extract.by_resources is None else Place.BY_RESOURCES
        sources = extract.by_resources or extract.by_components or {}
        return {
            name: self._compile(_title(name), place, sources[name], work)
            for name in sorted(sources)
        }

    def _compile(self, title: str, place: Place, source: str, work: Work) -> Program:
        work.step(_UNITS_PER_FIELD)
        try:
            return self._programs.get(place, source, work)
        except CelError as error:
            raise ExtractError(f"{title}: {error}") from None


class _Records:
    def __init__(self, fields: Mapping[str, Program], selection: Selection, work: Work) -> None:
        self._fields = fields
        self._selection = selection
        self._work = work
        self._lineage = Lineage(selection.graph, work)
        self._used = {name for program in fields.values() for name in program.variables}

    def by_components(self) -> Iterator[Json]:
        for selected in self._selection.components:
            yield self._record(selected, *self._bind(selected))

    def by_resources(self) -> Iterator[Json]:
        for selected in self._selection.components:
            if selected.resources:
                bindings, scope = self._bind(selected)
                for resource in bindings["component"]["resources"]:
                    bindings["resource"] = resource
                    yield self._record(selected, bindings, scope)

    def _bind(self, selected: Selected) -> tuple[dict[str, Any], VisibleComponents]:
        bindings = {"component": _view(selected, self._work)["component"]}
        try:
            if "referencePath" in self._used:
                bindings["referencePath"] = self._lineage.reference_path(selected.id)
        except CelError as error:
            raise ExtractError(f"extract: {error.message} {located(selected.id)}") from None
        if "parents" in self._used:
            bindings["parents"] = self._lineage.parents(selected.id)
        return bindings, VisibleComponents(self._selection.graph, [selected], self._work)

    def _record(
        self, selected: Selected, bindings: dict[str, Any], scope: VisibleComponents
    ) -> Json:
        self._work.step(_UNITS_PER_FIELD * len(self._fields))
        budget = self._work.budget
        record: Json = {}
        weighed = memory = 0
        weigh_at = budget.spent + COST_LIMIT
        for name, program in self._fields.items():
            try:
                record[name] = program.evaluate_json(bindings, budget=budget, context=scope)
            except MissingError:
                continue
            except CelError as error:
                where = located(selected.id, element=bindings.get("resource"))
                raise _failure(_title(name), error, where) from None
            if budget.spent > weigh_at:
                memory += memory_of(list(islice(record.values(), weighed, None)))
                weighed, weigh_at = len(record), budget.spent + COST_LIMIT
                if memory > _MAX_RECORD_MEMORY:
                    raise PayloadTooLargeError(
                        f"one record is over the limit of {format_size(_MAX_RECORD_MEMORY)} in "
                        f"memory {located(selected.id, element=bindings.get('resource'))}"
                    )
        return record


def _evaluate_once(
    program: Program, source: str, selection: Selection, work: Work
) -> Sequence[Json]:
    if not selection.components:
        return []
    views = views_for(source, selection, work)
    scope = VisibleComponents(selection.graph, selection.components, work, views)
    try:
        result = program.evaluate_json({"components": views}, budget=work.budget, context=scope)
    except CelError as error:
        where = locate_error(program, error, views, scope, work)
        raise _failure("extract", error, where) from None
    problem = "extract: the expression must give a list of objects"
    if not isinstance(result, list):
        raise ExtractError(f"{problem}, not {_kind_of(result)}")
    for index, item in enumerate(result):
        if not isinstance(item, dict):
            raise ExtractError(f"{problem}, but item {index} is {_kind_of(item)}")
    return result


def _failure(title: str, error: CelError, where: str) -> ExtractError:
    kind = SlowExtractError if isinstance(error, TimeLimitError) else ExtractError
    return kind(f"{title}: {error} {where}".rstrip())


def _view(selected: Selected, work: Work) -> Json:
    work.step(_UNITS_PER_FIELD)
    return selected.trim(view_of(selected.descriptor, work))


def _title(field: str) -> str:
    return f'extract field "{field[:200]}"'


def _kind_of(value: object) -> str:
    return _JSON_KINDS.get(type(value), "a number")
