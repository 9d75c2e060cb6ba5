"""Syntax tree to closures. Names become slots, and each node picks the narrowest closure that fits.

The compiler also adds up the weight of the nodes that always run together, so that the meter is
touched once for each branch or round of a loop and not once for each node.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from discovery_controller.cel import access, calls, containers, logic, loops, syntax
from discovery_controller.cel.access import Code, Step
from discovery_controller.cel.containers import Element
from discovery_controller.cel.errors import EvaluationError, MissingError
from discovery_controller.cel.functions import Dispatch, Function
from discovery_controller.cel.library.time_text import parse_duration, parse_timestamp
from discovery_controller.cel.logic import Branch
from discovery_controller.cel.meter import COMPARED_CHARACTER, Budget, Meter
from discovery_controller.cel.syntax import Node
from discovery_controller.cel.types import TYPES_BY_NAME
from discovery_controller.cel.values import ABSENT, Optional, Value, collapsed, describe

# No weight is above cel-go's for the same node, except where cel-go counts nothing.
_CONSTANT = 0.25
_VARIABLE = 0.5
_STEP = 0.5
_CALL = 1.0
_LIST = 4.0
_MAP = 8.0

_COMPILING_A_NODE = 20
_MAX_QUOTED = 120
_TIME_LITERALS = {"timestamp": parse_timestamp, "duration": parse_duration}
_RESULT_OVER_NULL = {"all": "true", "exists": "false", "exists_one": "false"}


@dataclass(frozen=True, slots=True)
class Compiled:
    code: Code
    weight: float
    slot_count: int
    inputs: Mapping[str, int]  # the slot of each variable that is used


class Compiler:
    """For one expression. `chosen` has the calls that the checker tied to one overload."""

    def __init__(
        self,
        source: str,
        variables: Collection[str],
        functions: Mapping[str, list[Function]],
        chosen: Mapping[Node, Function],
        budget: Budget,
    ) -> None:
        self._budget = budget
        self._chosen = chosen
        self._slot_count = 0
        self._inputs: dict[str, int] = {}
        self._source = source
        self._variables = variables
        self._globals = {*variables, *TYPES_BY_NAME}
        self._functions = functions
        self._tables: dict[Function | tuple[str, bool], Dispatch] = {}
        # A slot, or for a variable of cel.bind the code that fills and reads one.
        self._locals: dict[str, int | Code] = {}
        self._constants: dict[Code, Value] = {}
        self._slots: dict[Code, int] = {}
        self._weight = 0.0

    def compile(self, tree: Node) -> Compiled:
        code, weight, _ = self._branch(tree)
        return Compiled(code, weight, self._slot_count, self._inputs)

    def _branch(self, node: Node) -> Branch:
        outer, self._weight = self._weight, 0.0
        code = self._compile(node)
        weight, self._weight = self._weight, outer
        return Branch(code, weight, node.start)

    def _compile(self, node: Node) -> Code:
        self._budget.spend(_COMPILING_A_NODE)
        match node:
            case syntax.Literal():
                return self._constant(node.value)
            case syntax.Name():
                return self._name(node) or _unbound(node)
            case syntax.Select() | syntax.Index() | syntax.Has():
                return self._name(node) or self._path(node)
            case syntax.Call():
                return self._call(node)
            case syntax.Logic():
                self._weight += _CONSTANT
                terms = []
                for term in node.terms:
                    terms.append(self._branch(term))
                return logic.chain(node.operator == "||", terms)
            case syntax.Conditional():
                self._weight += _CONSTANT
                condition = self._compile(node.condition)
                branches = self._branch(node.if_true), self._branch(node.if_false)
                return logic.conditional(condition, node.condition.start, *branches)
            case syntax.ListLiteral():
                return self._list(node)
            case syntax.MapLiteral():
                return self._map(node)
            case syntax.Loop():
                return self._loop(node)
            case syntax.Bind():
                return self._bind(node)
        raise TypeError(type(node))

    def _constant(self, value: Value) -> Code:
        def constant(meter: Meter) -> Value:
            return value

        self._weight += _CONSTANT + (len(value) * COMPARED_CHARACTER if type(value) is str else 0)
        self._constants[constant] = value
        return constant

    def _new_slot(self) -> int:
        self._slot_count += 1
        return self._slot_count - 1

    def _variable(self, place: int | Code) -> Code:
        self._weight += _VARIABLE
        if not isinstance(place, int):
            return place

        def variable(meter: Meter) -> Value:
            value = meter.slots[place]
            return collapsed(value) if type(value) is Optional else value

        self._slots[variable] = place
        return variable

    def _name(self, node: Node) -> Code | None:
        if isinstance(node, syntax.Name) and node.name in self._locals:
            return self._variable(self._locals[node.name])
        name = syntax.resolve_global(node, self._globals, self._locals)
        if name is None:
            return None
        if name not in self._variables:
            return self._constant(TYPES_BY_NAME[name])
        if name not in self._inputs:
            self._inputs[name] = self._new_slot()
        return self._variable(self._inputs[name])

    def _path(self, whole: syntax.Select | syntax.Index | syntax.Has) -> Code:
        node: Node = whole.select if isinstance(whole, syntax.Has) else whole
        steps = []
        base = None
        while base is None and isinstance(node, syntax.Select | syntax.Index):
            self._weight += _STEP
            if isinstance(node, syntax.Select):
                self._weight += len(node.name) * COMPARED_CHARACTER
                steps.append(Step(node.at, node.optional, node.name))
            else:
                code = self._compile(node.index)
                key = self._constants.get(code, ABSENT)
                steps.append(Step(node.at, node.optional, key, code if key is ABSENT else None))
            node = node.operand
            base = self._name(node)
        base = base or self._compile(node)
        steps.reverse()
        if isinstance(whole, syntax.Has):
            return access.presence(base, steps)
        return access.path(base, self._slots.get(base), steps)

    def _call(self, node: syntax.Call) -> Code:
        name, arguments, member = syntax.resolve_call(node, self._functions)
        self._weight += _CALL
        if member and name in ("or", "orValue") and len(arguments) == 2:
            operand, otherwise = self._compile(arguments[0]), self._branch(arguments[1])
            return logic.fallback(operand, node.at, otherwise, unwrap=name == "orValue")
        codes = []
        for argument in arguments:
            codes.append(self._compile(argument))
        if name in ("==", "!=", "in") and (shortcut := self._against_constant(name, *codes)):
            return shortcut
        if name in _TIME_LITERALS and not member and (shortcut := self._time_literal(name, codes)):
            return shortcut
        chosen = self._chosen.get(node)
        key = chosen or (name, member)
        if key not in self._tables:
            overloads = [chosen] if chosen else self._functions.get(name, [])
            self._tables[key] = Dispatch(each for each in overloads if each.member == member)
        texts = [self._text(argument) for argument in arguments]
        site = calls.CallSite(node.at, name, member, texts, narrowed=chosen is not None)
        return calls.call(site, self._tables[key], codes)

    def _against_constant(self, operator: str, left: Code, right: Code) -> Code | None:
        if operator == "in":
            items = self._constants.get(right)
            if type(items) is list and all(type(item) is str for item in items):
                self._weight += max(map(len, items), default=0) * COMPARED_CHARACTER
                return calls.among_strings(left, frozenset(items))
            return None
        for operand, other in ((left, right), (right, left)):
            constant = self._constants.get(other, ABSENT)
            if constant is None or type(constant) in (str, bool):
                return calls.equals_constant(operand, constant, negated=operator == "!=")
        return None

    def _time_literal(self, name: str, arguments: list[Code]) -> Code | None:
        """Parse `timestamp('...')` or `duration('...')` once. Bad text must fail when it is run."""
        text = self._constants.get(arguments[0]) if len(arguments) == 1 else None
        if type(text) is str:
            with suppress(EvaluationError):
                return self._constant(_TIME_LITERALS[name](text))
        return None

    def _text(self, node: Node) -> str:
        """The node as written, for a message."""
        if not 0 < node.end - node.start <= _MAX_QUOTED:
            return "(...)"
        return " ".join(self._source[node.start : node.end].split())

    def _list(self, node: syntax.ListLiteral) -> Code:
        before = self._weight
        elements = []
        for entry in node.entries:
            elements.append(Element(self._compile(entry.value), entry.optional, entry.value.start))
        if all(each.code in self._constants and not each.optional for each in elements):
            self._weight = before
            return self._constant([self._constants[each.code] for each in elements])
        self._weight += _LIST
        return containers.new_list(elements)

    def _map(self, node: syntax.MapLiteral) -> Code:
        before = self._weight
        entries = []
        for entry in node.entries:
            assert entry.key is not None
            key = Element(self._compile(entry.key), False, entry.key.start)
            value = Element(self._compile(entry.value), entry.optional, entry.value.start)
            entries.append((key, value))
        self._weight += _MAP
        constants = self._constants
        if any(
            type(constants.get(key.code)) is not str or value.optional for key, value in entries
        ):
            return containers.new_map(entries)
        fields = [(constants[key.code], value.code) for key, value in entries]
        if all(code in constants for _, code in fields):
            self._weight = before
            return self._constant({name: constants[code] for name, code in fields})
        return containers.new_record(fields)

    def _loop(self, node: syntax.Loop) -> Code:
        self._weight += _CALL if node.macro in _RESULT_OVER_NULL else _LIST
        macro, at, written = node.macro, node.at, self._text(node.operand)

        def refuse(value: Value) -> EvaluationError:
            message = f"no such overload: {macro}() cannot iterate over {describe(value)}"
            if value is None:
                default = _RESULT_OVER_NULL.get(macro, "[]")
                message += calls.null_hint(written, default, f"{written}.{macro}(...)")
            return EvaluationError(message, at)

        operand = self._compile(node.operand)
        items = loops.items_of(operand, refuse)
        slot = self._new_slot()
        outer = self._locals
        self._locals = {**outer, node.variable: slot}
        predicate = self._branch(node.predicate) if node.predicate else None
        transform = self._branch(node.transform) if node.transform else None
        self._locals = outer
        if predicate is None:
            assert transform is not None
            if macro == "sortBy":
                return loops.sorting(operand, refuse, slot, transform)
            return loops.mapping(items, slot, transform)
        if macro in ("all", "exists"):
            return loops.quantifier(macro == "exists", items, slot, predicate)
        if macro == "exists_one":
            return loops.exactly_one(items, slot, predicate)
        return loops.selection(items, slot, predicate, transform)

    def _bind(self, node: syntax.Bind) -> Code:
        self._weight += _CALL
        slot = self._new_slot()
        outer = self._locals
        if node.macro == "cel.bind":
            variable = logic.bound_variable(slot, self._branch(node.operand))
            self._locals = {**outer, node.variable: variable}
            code = logic.bind(slot, self._compile(node.body))
        else:
            operand = self._compile(node.operand)
            self._locals = {**outer, node.variable: slot}
            body = self._branch(node.body)
            code = logic.optional_map(operand, node.at, slot, body, wrap=node.macro == "optMap")
        self._locals = outer
        return code


def _unbound(node: syntax.Name) -> Code:
    """Only a tree that skipped the checker has such a name."""

    def run(meter: Meter) -> Value:
        raise MissingError(f"no such attribute: {node.name}", node.at)

    return run
