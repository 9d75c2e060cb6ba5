"""Which component and resource an expression over all of them failed on."""

from collections.abc import Iterator, Sequence
from typing import Any

from discovery_controller.cel import COST_LIMIT, CelError, EvaluationError, Program
from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.pipeline.expressions.bindings import VisibleComponents, located
from discovery_controller.pipeline.scheduler import Work

_ELEMENTS = {"resources": "resource", "componentReferences": "reference", "sources": "source"}
# Naming two places shows both sides of a join.
_MOST_NAMED = 2
_MOST_MEMBERS = 32

# A component, and the kind and content of one of its elements if the value lies in one.
_Place = tuple[ComponentId, str, Json | None]


def locate_error(
    program: Program, error: CelError, views: Sequence[Json], scope: VisibleComponents, work: Work
) -> str:
    """Return a suffix for the error's message, or nothing if no descriptor caused the error."""
    if not isinstance(error, EvaluationError):
        return ""
    places = _holders(error.subjects, views, work) or _by_trial(program, error, views, scope, work)
    return " and ".join(located(*place) for place in places[:_MOST_NAMED])


def _holders(subjects: Sequence[object], views: Sequence[Json], work: Work) -> list[_Place]:
    """Evaluation copies nothing, so a value is found in its descriptor by identity."""
    wanted: dict[int, list[_Place]] = {
        id(value): []
        for value in _with_members(subjects)
        # Python has one object for all uses of null, a bool or a very short string.
        if isinstance(value, dict | list) or (isinstance(value, str) and len(value) > 1)
    }
    for view in views if wanted else ():
        for value, place in _walk(view):
            work.step(2)
            if (found := wanted.get(id(value))) is not None and len(found) < 2:
                found.append(place)
    by_component: dict[ComponentId, _Place] = {}
    for found in wanted.values():
        # A value that occurs twice, such as a string that the parser shared, identifies no place.
        if len(found) == 1:
            (place,) = found
            if by_component.setdefault(place[0], place)[2] is None:
                by_component[place[0]] = place
    return list(by_component.values())


def _with_members(subjects: Sequence[object]) -> Iterator[object]:
    """A record that the expression built is in no descriptor, but its fields may be."""
    for subject in subjects:
        yield subject
        if isinstance(subject, dict) and len(subject) <= _MOST_MEMBERS:
            yield from (value for value in subject.values() if not isinstance(value, list))


def _walk(view: Json) -> Iterator[tuple[object, _Place]]:
    owner, component = _owner(view), view["component"]
    elements: dict[int, _Place] = {
        id(element): (owner, kind, element)
        for field, kind in _ELEMENTS.items()
        for element in component[field] or ()
    }
    waiting: list[tuple[Any, _Place]] = [(view, (owner, "", None))]
    while waiting:
        value, place = waiting.pop()
        place = elements.get(id(value), place)
        yield value, place
        if isinstance(value, dict | list):
            members = value.values() if isinstance(value, dict) else value
            waiting += [(member, place) for member in members]


def _by_trial(
    program: Program, error: CelError, views: Sequence[Json], scope: VisibleComponents, work: Work
) -> list[_Place]:
    """Find the first component that causes the same error when it is evaluated alone."""

    def fails_alike(components: list[Json]) -> bool:
        work.step()
        try:
            program.evaluate_json({"components": components}, budget=work.budget, context=scope)
        except CelError as other:
            return (other.offset, other.message) == (error.offset, error.message)
        return False

    give_up_at = min(work.budget.spent + COST_LIMIT, work.budget.total)
    if fails_alike([]):
        return []
    for view in views:
        if work.budget.spent > give_up_at:
            break
        if fails_alike([view]):
            return [(_owner(view), "", None)]
    return []


def _owner(view: Json) -> ComponentId:
    return ComponentId(view["component"]["name"], view["component"]["version"])
