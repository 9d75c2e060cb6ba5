"""Compiles a syntax tree to closures. Each variable gets a slot in a list of values.

The compiler also adds up the weight of the nodes that always run together, so that the meter is
touched once for each branch or round of a loop and not once for each node.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from discovery_controller.cel import access, calls, containers, logic, loops, syntax
from discovery_controller.cel.access import Code, Step
from discovery_controller.cel.containers import Element, Pair
from discovery_controller.cel.errors import EvaluationError, MissingError
from discovery_controller.cel.functions import Dispatch, Function
from discovery_controller.cel.library.operators import JOIN_WITHOUT_COPY
from discovery_controller.cel.library.time_text import parse_duration, parse_timestamp
from discovery_controller.cel.logic import Branch
from discovery_controller.cel.meter import COMPARED_CHARACTER, Meter, Tally
from discovery_controller.cel.syntax import Node
from discovery_controller.cel.types import TYPES_BY_NAME
from discovery_controller.cel.values import ABSENT, Optional, Value, collapsed, describe, stored_key

_Part = TypeVar("_Part")
_Run = TypeVar("_Run")

# The cost of each kind of node. None exceeds cel-go's, except where cel-go charges nothing.
_CONSTANT = 0.25
_VARIABLE = 0.5
_STEP = 0.5
_CALL = 1.0
_LIST = 4.0
_MAP = 8.0

# A list or map with this many constants copies consecutive ones in bulk.
_MANY_CONSTANTS = 16
# Longer string constants get no fast path, so that comparing them is charged by length.
_SHORT_TEXT = 256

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
    """Compiles one expression. `chosen` has the calls that the checker tied to one overload."""

    def __init__(
        self,
        source: str,
        variables: Collection[str],
        functions: Mapping[str, list[Function]],
        chosen: Mapping[Node, Function],
        tally: Tally,
    ) -> None:
        self._tally = tally
        self._chosen = chosen
        self._slot_count = 0
        self._inputs: dict[str, int] = {}
        self._source = source
        self._variables = variables
        self._globals = {*variables, *TYPES_BY_NAME}
        self._functions = functions
        self._tables: dict[Function | tuple[str, bool, bool], Dispatch] = {}
        # Lists that are only counted, searched or indexed, so `+` need not copy them.
        self._uncopied: set[Node] = set()
        # A slot, or for a variable of cel.bind the code that fills and reads one.
        self._locals: dict[str, int | Code] = {}
        self._constants: dict[Code, Value] = {}
        self._slots: dict[Code, int] = {}
        self._readers: dict[int, Code] = {}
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
        self._tally.add(_COMPILING_A_NODE)
        match node:
            case syntax.Literal():
                return self._constant(node.value)
            case syntax.Name():
                return self._name(node) or _unbound(node)
            case syntax.Select() | syntax.Subscript() | syntax.Has():
                return self._name(node) or self._path(node)
            case syntax.FunctionCall():
                return self._call(node)
            case syntax.Logic():
                return self._logic(node)
            case syntax.Conditional():
                return self._conditional(node)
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

        self._weight += _CONSTANT
        self._constants[constant] = value
        return constant

    def _logic(self, node: syntax.Logic) -> Code:
        decisive = node.operator == "||"
        terms = []
        for term in node.terms:
            branch = self._branch(term)
            if self._constants.get(branch.code) is not (not decisive):
                terms.append(branch)
        if not terms:
            return self._constant(not decisive)
        if self._constants.get(terms[0].code) is decisive:
            return self._constant(decisive)
        self._weight += _CONSTANT
        return logic.chain(decisive, terms)

    def _conditional(self, node: syntax.Conditional) -> Code:
        if node in self._uncopied:
            self._uncopied.update((node.if_true, node.if_false))
        condition = self._branch(node.condition)
        if_true, if_false = self._branch(node.if_true), self._branch(node.if_false)
        if type(known := self._constants.get(condition.code)) is bool:
            taken, written = (if_true, node.if_true) if known else (if_false, node.if_false)
            # Any other branch may give an optional, which `?:` has to collapse.
            if taken.code in self._constants or isinstance(written, syntax.Conditional):
                self._weight += taken.weight
                return taken.code
        self._weight += _CONSTANT + condition.weight
        return logic.conditional(condition.code, condition.at, if_true, if_false)

    def _new_slot(self) -> int:
        self._slot_count += 1
        return self._slot_count - 1

    def _variable(self, place: int | Code) -> Code:
        self._weight += _VARIABLE
        if not isinstance(place, int):
            return place
        if place in self._readers:
            return self._readers[place]

        def variable(meter: Meter) -> Value:
            value = meter.slots[place]
            return collapsed(value) if type(value) is Optional else value

        self._slots[variable], self._readers[place] = place, variable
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

    def _path(self, whole: syntax.Select | syntax.Subscript | syntax.Has) -> Code:
        node: Node = whole.select if isinstance(whole, syntax.Has) else whole
        steps = []
        base = None
        while base is None and isinstance(node, syntax.Select | syntax.Subscript):
            self._weight += _STEP
            if isinstance(node, syntax.Select):
                self._weight += len(node.name) * COMPARED_CHARACTER
                steps.append(Step(node.at, node.optional, node.name))
            else:
                code = self._compile(node.index)
                key = self._constants.get(code, ABSENT)
                self._weight += _text_weight(key)
                steps.append(Step(node.at, node.optional, key, code if key is ABSENT else None))
                self._uncopied.add(node.operand)
            node = node.operand
            base = self._name(node)
        base = base or self._compile(node)
        steps.reverse()
        if isinstance(whole, syntax.Has):
            return access.presence(base, steps)
        return access.path(base, self._slots.get(base), steps)

    def _call(self, node: syntax.FunctionCall) -> Code:
        name, arguments, member = syntax.resolve_call(node, self._functions)
        if member and name in ("or", "orValue") and len(arguments) == 2:
            self._weight += _STEP
            operand, otherwise = self._compile(arguments[0]), self._branch(arguments[1])
            return logic.fallback(operand, node.at, otherwise, unwrap=name == "orValue")
        self._weight += _CALL
        uncopied = name == "+" and node in self._uncopied
        if name in ("+", "dyn") and node in self._uncopied:
            self._uncopied.update(arguments)
        elif name in ("in", "size", "first", "last"):
            self._uncopied.update(arguments[-1:])
        codes = []
        for argument in arguments:
            codes.append(self._compile(argument))
        if name in ("==", "!=", "in") and (shortcut := self._against_constant(name, *codes)):
            return shortcut
        if name in _TIME_LITERALS and not member and (shortcut := self._time_literal(name, codes)):
            return shortcut
        chosen = self._chosen.get(node)
        key = chosen or (name, member, uncopied)
        if key not in self._tables:
            overloads = [chosen] if chosen else self._functions.get(name, [])
            overloads = [JOIN_WITHOUT_COPY, *overloads] if uncopied else overloads
            self._tables[key] = Dispatch(each for each in overloads if each.member == member)
        texts = [self._text(argument) for argument in arguments]
        site = calls.CallSite(node.at, name, member, texts, narrowed=chosen is not None)
        return calls.call(site, self._tables[key], codes)

    def _against_constant(self, operator: str, left: Code, right: Code) -> Code | None:
        if operator == "in":
            items = self._constants.get(right)
            if type(items) is list and all(map(_is_short_text, items)):
                return calls.among_strings(left, frozenset(items))
            return None
        for operand, other in ((left, right), (right, left)):
            constant = self._constants.get(other, ABSENT)
            if constant is None or type(constant) is bool or _is_short_text(constant):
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
        fixed = sum(map(self._is_constant, elements))
        if fixed == len(elements):
            self._weight = before
            return self._constant(self._constant_items(elements))
        self._weight += _LIST
        if fixed < _MANY_CONSTANTS:
            return containers.new_list(elements)
        runs = _in_runs(elements, self._is_constant, self._constant_items)
        self._weight += (len(runs) - len(elements)) * _CONSTANT
        return containers.list_from_runs(runs, fixed)

    def _map(self, node: syntax.MapLiteral) -> Code:
        before = self._weight
        entries = []
        for entry in node.entries:
            assert entry.key is not None
            key = Element(self._compile(entry.key), False, entry.key.start)
            value = Element(self._compile(entry.value), entry.optional, entry.value.start)
            entries.append((key, value))
        constants = self._constants
        if all(self._is_constant(key) and self._is_constant(value) for key, value in entries):
            with suppress(EvaluationError):
                whole = self._constant_entries(entries)
                self._weight = before
                return self._constant(whole)
        self._weight += _MAP
        if (fixed := sum(map(self._is_plain_entry, entries))) >= _MANY_CONSTANTS:
            runs = _in_runs(entries, self._is_plain_entry, self._constant_entries)
            self._weight += (len(runs) - len(entries)) * 2 * _CONSTANT
            return containers.map_from_runs(runs, fixed)
        fields = [(constants.get(key.code), value.code) for key, value in entries]
        if all(_is_short_text(name) for name, _ in fields) and not any(
            value.optional for _, value in entries
        ):
            return containers.new_record(fields)
        return containers.new_map(entries)

    def _is_constant(self, element: Element) -> bool:
        return element.code in self._constants and not element.optional

    def _is_plain_entry(self, entry: Pair) -> bool:
        """Whether the entry is constant and has a key that is quick to compare."""
        key = self._constants.get(entry[0].code)
        return self._is_constant(entry[1]) and (isinstance(key, int) or _is_short_text(key))

    def _constant_items(self, elements: Iterable[Element]) -> list[Value]:
        return [self._constants[each.code] for each in elements]

    def _constant_entries(self, entries: Iterable[Pair]) -> dict[Value, Value]:
        constants = self._constants
        return {stored_key(constants[key.code]): constants[value.code] for key, value in entries}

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
        if self._constants.get(predicate.code) is False:
            items = loops.none_of(items)
        if macro == "exists_one":
            return loops.exactly_one(items, slot, predicate)
        return loops.selection(items, slot, predicate, transform)

    def _bind(self, node: syntax.Bind) -> Code:
        self._weight += _STEP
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


def _in_runs(
    parts: Iterable[_Part], fixed: Callable[[_Part], bool], merge: Callable[[Iterable[_Part]], _Run]
) -> list[_Part | _Run]:
    """The parts in their order, with each run of fixed ones merged into one."""
    runs: list[_Part | _Run] = []
    for is_fixed, group in groupby(parts, fixed):
        if is_fixed:
            runs.append(merge(group))
        else:
            runs += group
    return runs


def _is_short_text(value: Value) -> bool:
    return type(value) is str and len(value) <= _SHORT_TEXT


def _text_weight(value: Value) -> float:
    return len(value) * COMPARED_CHARACTER if type(value) is str else 0


def _unbound(node: syntax.Name) -> Code:
    """Fail on an undeclared name, which only an unchecked expression can contain."""

    def run(meter: Meter) -> Value:
        raise MissingError(f"no such attribute: {node.name}", node.at)

    return run
