"""Turns the calls that are macros into their own kinds of node."""

from discovery_controller.cel.errors import CompileError
from discovery_controller.cel.syntax import (
    Bind,
    FunctionCall,
    Has,
    ListLiteral,
    Literal,
    LiteralEntry,
    Loop,
    MapLiteral,
    Name,
    Node,
    Select,
)
from discovery_controller.cel.values import NUMBER_CLASSES

# The syntax of each macro, for error messages.
USAGE = {
    "has": "has(x.field)",
    "all": "list.all(x, condition)",
    "exists": "list.exists(x, condition)",
    "exists_one": "list.exists_one(x, condition)",
    "filter": "list.filter(x, condition)",
    "map": "list.map(x, value) or list.map(x, condition, value)",
    "sortBy": "list.sortBy(x, key)",
    "optMap": "optional.optMap(x, value)",
    "optFlatMap": "optional.optFlatMap(x, optional)",
    "cel.bind": "cel.bind(x, value, result)",
}


def expand(call: FunctionCall) -> Node:
    at, macro = call.at, call.function
    if not call.member:
        match macro, call.arguments:
            case "has", [Select(optional=False) as select]:
                return Has(at, select)
            case "has", [other]:
                raise CompileError(
                    "has() takes a field, as in has(x.field); for any other key write 'key' in x",
                    other.start,
                )
        return call
    match macro, call.arguments:
        case "all" | "exists" | "exists_one" | "filter", [operand, variable, predicate]:
            return Loop(at, macro, operand, _variable(macro, variable), predicate, None)
        case "map" | "sortBy", [operand, variable, transform]:
            if macro == "sortBy" and isinstance(operand, MapLiteral):
                raise CompileError("sortBy() needs a list", at)
            return Loop(at, macro, operand, _variable(macro, variable), None, transform)
        case "map", [operand, variable, predicate, transform]:
            return Loop(at, macro, operand, _variable(macro, variable), predicate, transform)
        case "optMap" | "optFlatMap", [operand, variable, body]:
            return Bind(at, macro, operand, _variable(macro, variable), body)
        case "bind", [Name(name="cel"), variable, operand, body]:
            return Bind(at, "cel.bind", operand, _variable("cel.bind", variable), body)
        case "least" | "greatest", [Name(name="math"), *arguments]:
            return _extreme(at, f"math.{macro}", arguments)
    return call


def _variable(macro: str, node: Node) -> str:
    if not isinstance(node, Name) or node.name == "__result__":
        raise CompileError(f"expected a variable name, as in {USAGE[macro]}", node.start)
    return node.name


def _extreme(at: int, function: str, arguments: list[Node]) -> FunctionCall:
    numbers = arguments
    if len(arguments) == 1 and isinstance(arguments[0], ListLiteral):
        numbers = [entry.value for entry in arguments[0].entries]
    if not numbers:
        raise CompileError(f"{function}() needs at least one number", at)
    for node in numbers:
        if isinstance(node, ListLiteral | MapLiteral) or (
            isinstance(node, Literal) and type(node.value) not in NUMBER_CLASSES
        ):
            raise CompileError(f"{function}() takes numbers, or one list of them", node.start)
    if len(arguments) > 2:
        arguments = [ListLiteral(at, [LiteralEntry(node, optional=False) for node in arguments])]
    return FunctionCall(at, function, arguments)
