"""The compile-time check. It refuses what cel-go refuses, even in a branch that never runs.

Evaluation does not rely on the types found here, since a dyn value can have any type. It is only
told which calls have a single fitting overload, because cel-go tries no other for them.
"""

import re
from collections.abc import Mapping, Sequence

from discovery_controller.cel import macros, syntax
from discovery_controller.cel.errors import CompileError, shorten, suggestion
from discovery_controller.cel.functions import Function, signature
from discovery_controller.cel.inference import Inference, is_open
from discovery_controller.cel.library.formatting import check_format
from discovery_controller.cel.meter import Tally
from discovery_controller.cel.syntax import Node
from discovery_controller.cel.types import (
    BOOL,
    BYTES,
    DYN,
    INT,
    LIST,
    MAP,
    NULL,
    NUMBERS,
    OPTIONAL,
    ORDERED,
    STRING,
    TYPE,
    TYPES_BY_NAME,
    A,
    B,
    Type,
    list_of,
    map_of,
    optional_of,
)
from discovery_controller.cel.values import INT_MAX, INT_MIN, TYPE_OF

_NODE_COST = 30

_Signature = tuple[Sequence[Type], Type]


def _index_signatures(plain_result: Type) -> list[_Signature]:
    return [
        ((list_of(A), INT), plain_result),
        ((map_of(B, A), B), plain_result),
        ((optional_of(list_of(A)), INT), optional_of(A)),
        ((optional_of(map_of(B, A)), B), optional_of(A)),
    ]


_INDEX = _index_signatures(A)
_OPTIONAL_INDEX = _index_signatures(optional_of(A))
_CONDITIONAL: list[_Signature] = [((BOOL, A, A), A)]
_SORT_BY: list[_Signature] = [((list_of(A), key), list_of(A)) for key in ORDERED]
_NEVER_NULL = frozenset(kind.name for kind in (*NUMBERS, BOOL, STRING, BYTES, LIST, MAP))
# For the other functions with several overloads, cel-go looks at the value whatever its type was.
_CHOSEN_STATICALLY = re.compile(
    r"bool|bytes|double|duration|u?int|string|timestamp|reverse|get[A-Z]\w+|math\.\w+"
)
_KEEP_VARIABLES = (syntax.Name, syntax.ListLiteral, syntax.MapLiteral)
_UNWRAP: list[_Signature] = [((optional_of(A),), A)]


def check(
    tree: Node,
    variables: Mapping[str, Type],
    functions: Mapping[str, Sequence[Function]],
    tally: Tally,
) -> dict[Node, Function]:
    checker = _Checker(variables, functions, tally)
    checker.check(tree)
    return checker.chosen


class _Checker:
    def __init__(
        self,
        variables: Mapping[str, Type],
        functions: Mapping[str, Sequence[Function]],
        tally: Tally,
    ) -> None:
        self._tally = tally
        self.chosen: dict[Node, Function] = {}
        self._variables = variables
        self._globals = {**dict.fromkeys(TYPES_BY_NAME, TYPE), **variables}
        self._functions = functions
        self._locals: dict[str, Type] = {}
        # cel-go accepts `1 < 2.0` anywhere after the first macro that declares a variable.
        self._past_a_macro = False
        self._inference = Inference()
        self._visible: dict[tuple[str, bool, bool], tuple[list[Function], list[_Signature]]] = {}
        # Keyed by the id of a list of signatures. Those lists outlive the check, so ids are unique.
        self._candidates: dict[object, list[tuple[int, _Signature]]] = {}
        self._plain_calls: dict[object, dict[int, Type]] = {}
        self._found: dict[Node, Type] = {}

    def check(self, node: Node) -> Type:
        self._tally.add(_NODE_COST)
        self._inference.next_node()
        match node:
            case syntax.Literal(value=value):
                if type(value) is int and not INT_MIN <= value <= INT_MAX:
                    raise CompileError(f"the number {value} is out of range", node.at)
                kind = TYPE_OF[type(value)]
            case syntax.Name():
                kind = self._name(node)
            case syntax.Select():
                name = syntax.resolve_global(node, self._globals, self._locals)
                kind = self._globals[name] if name else self._select(node)
            case syntax.Has():
                self._select(node.select)
                kind = BOOL
            case syntax.Subscript():
                kind = self._index(node)
            case syntax.FunctionCall():
                kind = self._call(node)
            case syntax.Logic():
                for term in node.terms:
                    self.check(term)
                for term in node.terms:
                    self._expect_bool(term, self._found[term], f"an operand of {node.operator}")
                kind = BOOL
            case syntax.Conditional():
                kind = self._conditional(node)
            case syntax.ListLiteral() | syntax.MapLiteral():
                kind = self._container(node)
            case syntax.Loop():
                kind = self._loop(node)
            case syntax.Bind():
                kind = self._bind(node)
        # Names and literals keep their type variables, so that a later use can still widen them.
        if not _is_plain(kind) and not isinstance(node, _KEEP_VARIABLES):
            kind = self._inference.resolve(kind)
        self._found[node] = kind
        return kind

    def _name(self, node: syntax.Name) -> Type:
        if node.name in self._locals:
            return self._locals[node.name]
        if name := syntax.resolve_global(node, self._globals, self._locals):
            return self._globals[name]
        variables = [*self._locals, *self._variables]
        namespaces = {name.partition(".")[0] for name in self._functions if "." in name}
        hint = suggestion(node.name, [*variables, "true", "false", "null", *sorted(namespaces)])
        if not hint and variables:
            hint = f"; the variables here are {shorten(', '.join(sorted(set(variables))))}"
        raise CompileError(f"undeclared reference to '{shorten(node.name)}'{hint}", node.at)

    def _select(self, node: syntax.Select) -> Type:
        operand = self._inference.resolve(self.check(node.operand))
        optional = node.optional or operand.name == OPTIONAL.name
        if operand.name == OPTIONAL.name:
            operand = operand.parameters[0]
        if operand.name == MAP.name:
            field = operand.parameters[1]
        elif is_open(operand):
            self._inference.fit((DYN, operand))
            field = DYN
        else:
            raise CompileError(f"a value of type {self._brief(operand)} has no fields", node.at)
        return optional_of(field) if optional else field

    def _index(self, node: syntax.Subscript) -> Type:
        given = [self.check(node.operand), self.check(node.index)]
        if given[1] in (NULL, BYTES, TYPE) and self._is_constant(node.index):
            raise CompileError(f"cannot index by a value of type {given[1]}", node.index.start)
        result = self._overload(_OPTIONAL_INDEX if node.optional else _INDEX, given)
        if result is None:
            message = f"no matching overload: {self._brief(given[0])}[{self._brief(given[1])}]"
            raise CompileError(message, node.at)
        return result

    def _brief(self, kind: Type) -> str:
        return shorten(str(self._inference.resolve(kind)))

    def _is_constant(self, node: Node) -> bool:
        type_name = syntax.resolve_global(node, TYPES_BY_NAME, self._locals)
        return type_name is not None or isinstance(node, syntax.Literal)

    def _call(self, node: syntax.FunctionCall) -> Type:
        name, arguments, member = syntax.resolve_call(node, self._functions)
        if name not in self._functions:
            raise self._unknown_function(node)
        given = []
        # Order matters to inference, and cel-go checks a receiver last.
        for argument in arguments[member:]:
            given.append(self.check(argument))
        if member:
            given.insert(0, self.check(arguments[0]))
        overloads = self._functions[name]
        form = name, member, self._past_a_macro and name[0] in "<>"
        if form not in self._visible:
            visible = [
                each
                for each in overloads
                if each.member == member and (form[2] or not each.dynamic_only)
            ]
            self._visible[form] = visible, [(each.parameters, each.result) for each in visible]
        visible, signatures = self._visible[form]
        fitting = self._fitting(signatures, given)
        result = _common(fitting)
        if result is None:
            raise CompileError(
                _mismatch(name, [*map(self._inference.resolve, given[:8])], member, overloads),
                node.at,
            )
        if len(fitting) == 1 < len(visible) and _CHOSEN_STATICALLY.fullmatch(name):
            self.chosen[node] = visible[next(iter(fitting))]
        if name == "format" and member:
            check_format(node, lambda part: self._inference.resolve(self._found[part]))
        return result

    def _unknown_function(self, node: syntax.FunctionCall) -> CompileError:
        name = node.function
        known = [*self._functions, *macros.USAGE]
        prefix = syntax.dotted_name(node.arguments[0]) if node.member else None
        if prefix and any(each.startswith(f"{prefix}.") for each in known):
            name = f"{prefix}.{name}"
        if name in macros.USAGE:
            return CompileError(f"{name} is written {macros.USAGE[name]}", node.at)
        qualified = [each for each in known if each.endswith(f".{name}")]
        hint = f"; did you mean '{qualified[0]}'?" if qualified else suggestion(name, known)
        return CompileError(f"undeclared reference to function '{shorten(name)}'{hint}", node.at)

    def _overload(self, signatures: Sequence[_Signature], given: Sequence[Type]) -> Type | None:
        return _common(self._fitting(signatures, given))

    def _fitting(self, signatures: Sequence[_Signature], given: Sequence[Type]) -> dict[int, Type]:
        """The result type of each overload that fits, by position."""
        key = (id(signatures), *[kind.name for kind in given])
        plain = all(map(_is_plain, given))
        if plain and key in self._plain_calls:
            return self._plain_calls[key]
        inference = self._inference
        results = {}
        for position, (parameters, declared) in self._worth_trying(signatures, given):
            variables: dict[str, Type] = {}
            wanted = [inference.instantiate(parameter, variables) for parameter in parameters]
            if inference.fit(*zip(given, wanted, strict=True)):
                results[position] = inference.resolve(inference.instantiate(declared, variables))
        if plain and (result := _common(results)) and _is_settled(result):
            self._plain_calls[key] = results
        return results

    def _worth_trying(
        self, signatures: Sequence[_Signature], given: Sequence[Type]
    ) -> list[tuple[int, _Signature]]:
        key = (id(signatures), *[kind.name if kind.name in _NEVER_NULL else "" for kind in given])
        if key not in self._candidates:
            self._candidates[key] = [
                (position, (parameters, result))
                for position, (parameters, result) in enumerate(signatures)
                if len(parameters) == len(given)
                and not any(map(_plainly_differ, given, parameters))
            ]
        return self._candidates[key]

    def _expect_bool(self, node: Node, kind: Type, role: str) -> None:
        if not self._inference.fit((kind, BOOL)):
            raise CompileError(f"{role} must be a bool, not {self._brief(kind)}", node.start)

    def _conditional(self, node: syntax.Conditional) -> Type:
        given = [self.check(node.condition), self.check(node.if_true), self.check(node.if_false)]
        self._expect_bool(node.condition, given[0], "a condition")
        return self._either(node, given[1], given[2])

    def _either(self, node: Node, first: Type, second: Type) -> Type:
        result = self._overload(_CONDITIONAL, [BOOL, first, second])
        if result is None:
            raise CompileError(
                f"no matching overload: the branches are {self._brief(first)} and "
                f"{self._brief(second)}; to mix types, wrap one in dyn()",
                node.at,
            )
        return result

    def _container(self, node: syntax.ListLiteral | syntax.MapLiteral) -> Type:
        inference = self._inference
        keys = values = None
        for entry in node.entries:
            if entry.key is not None:
                keys = inference.join(keys, self.check(entry.key))
            value = self.check(entry.value)
            if entry.optional and value.name == OPTIONAL.name:
                value = value.parameters[0]
            elif entry.optional and value != DYN:
                message = f"an entry marked ? must be an optional, not {self._brief(value)}"
                raise CompileError(message, entry.value.start)
            values = inference.join(values, value)
        if isinstance(node, syntax.ListLiteral):
            return list_of(values or inference.fresh())
        return map_of(keys or inference.fresh(), values or inference.fresh())

    def _loop(self, node: syntax.Loop) -> Type:
        operand = self._inference.resolve(self.check(node.operand))
        if operand.name in (LIST.name, MAP.name):
            element = operand.parameters[0]
        elif is_open(operand):
            self._inference.fit((DYN, operand))
            element = DYN
        else:
            message = f"{node.macro}() needs a list or a map, not {self._brief(operand)}"
            raise CompileError(message, node.at)
        outer = self._locals
        self._locals, self._past_a_macro = {**outer, node.variable: element}, True
        if node.predicate is not None:
            kind = self.check(node.predicate)
            self._expect_bool(node.predicate, kind, f"the condition of {node.macro}()")
        produced = element if node.transform is None else self.check(node.transform)
        self._locals = outer
        if node.macro != "sortBy":
            return list_of(produced) if node.macro in ("map", "filter") else BOOL
        result = self._overload(_SORT_BY, [operand, produced])
        if result is None:
            message = f"cannot sort {self._brief(operand)} by a key of type {self._brief(produced)}"
            raise CompileError(message, node.at)
        return result

    def _bind(self, node: syntax.Bind) -> Type:
        operand = self.check(node.operand)
        value = operand if node.macro == "cel.bind" else self._overload(_UNWRAP, [operand])
        if value is None:
            raise CompileError(
                f"{node.macro}() needs an optional, not {self._brief(operand)}", node.at
            )
        outer = self._locals
        self._locals, self._past_a_macro = {**outer, node.variable: value}, True
        body = self.check(node.body)
        self._locals = outer
        if node.macro == "cel.bind":
            return body
        present = optional_of(body) if node.macro == "optMap" else body
        return self._either(node, present, optional_of(self._inference.fresh()))


def _common(results: dict[int, Type]) -> Type | None:
    first = next(iter(results.values()), None)
    if len(results) < 2:
        return first
    return first if all(result == first for result in results.values()) else DYN


def _is_plain(kind: Type) -> bool:
    return not kind.is_variable and not kind.parameters


def _is_settled(kind: Type) -> bool:
    return not kind.is_variable and all(map(_is_settled, kind.parameters))


def _plainly_differ(given: Type, wanted: Type) -> bool:
    """A quick test that rules out most overloads of an operator without inference."""
    return given.name != wanted.name and given.name in _NEVER_NULL and not is_open(wanted)


def _mismatch(name: str, given: list[Type], member: bool, overloads: Sequence[Function]) -> str:
    call = shorten(signature(name, (shorten(str(kind)) for kind in given), member))
    if name[0].isalpha() and name != "in":
        forms = [signature(name, each.parameters, each.member) for each in overloads]
        return f"no matching overload: {call}; there is {', '.join(forms)}"
    if len(given) == 2 and given[0] != given[1] and all(kind in NUMBERS for kind in given):
        return f"no matching overload: {call}; convert one side with int(), uint() or double()"
    return f"no matching overload: {call}"
