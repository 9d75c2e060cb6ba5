"""Our answers, in the form in which the Go program gives its own."""

import base64
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from discovery_controller import cel
from discovery_controller.cel import values
from discovery_controller.cel.library.time_text import go_duration
from discovery_controller.ocm.semver import Constraint, SemverError, Version

_OUTCOMES = {
    cel.CompileError: "refused",
    cel.MissingError: "missing",
    cel.EvaluationError: "error",
    cel.CostError: "cost",
}


@dataclass(frozen=True)
class Answer:
    """Two answers agree if they are equal."""

    outcome: str
    value: Any = None
    cost: int = field(default=0, compare=False)
    message: str = field(default="", compare=False)


class Runner:
    def __init__(self, bindings: Mapping[str, Any]) -> None:
        strings = cel.map_of(cel.STRING, cel.STRING)
        self._environment = cel.Environment(
            {name: strings if name == "identity" else cel.DYN for name in bindings}
        )
        self._bindings = cel.from_json(dict(bindings))

    def evaluate(self, expression: str) -> Answer:
        budget = cel.Budget()
        try:
            value = self._environment.compile(expression).evaluate(self._bindings, budget=budget)
        except cel.CelError as error:
            return Answer(_OUTCOMES[type(error)], cost=budget.spent, message=str(error))
        return Answer("value", tagged(value), budget.spent)


def tagged(value: Any) -> Any:
    match value:
        case None | bool() | str():
            return value
        case int():
            return {cel.type_name(value): str(value)}
        case float() if math.isnan(value):
            return {"double": "nan"}
        case float():
            return {"double": f"{int.from_bytes(struct.pack('>d', value)):x}"}
        case bytes():
            return {"bytes": base64.b64encode(value).decode()}
        case values.Duration():
            return {"duration": go_duration(value)}
        case values.Timestamp():
            return {"timestamp": list(divmod(value.nanoseconds, values.SECOND))}
        case values.Optional():
            return {"optional": [] if value is values.NONE else [tagged(value.value)]}
        case cel.Type():
            return {"type": value.name}
        case dict():
            pairs = [[tagged(values.plain_key(key)), tagged(item)] for key, item in value.items()]
            return in_order({"map": pairs})
    return [tagged(item) for item in value]


def in_order(tag: dict[str, Any]) -> dict[str, Any]:
    return {"map": sorted(tag["map"], key=repr)} if "map" in tag else tag


def semver_answer(question: Mapping[str, str]) -> Answer:
    try:
        version = Version.parse(question["version"])
        if "constraint" in question:
            return Answer("value", Constraint.parse(question["constraint"]).matches(version))
        other = Version.parse(question["other"])
    except SemverError as error:
        return Answer("error", message=str(error))
    return Answer("value", (version > other) - (version < other))
