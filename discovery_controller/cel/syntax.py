"""The tree that the parser builds, with macros already expanded. Operators are calls."""

from collections.abc import Container
from dataclasses import dataclass, field

from discovery_controller.cel.values import Value

# No variable, type or function has a longer name, and long paths would take quadratic time.
_MAX_DOTS = 4


@dataclass(slots=True, eq=False)
class Node:
    at: int  # the offset that an error points to
    start: int = field(init=False, default=0)
    end: int = field(init=False, default=0)
    depth: int = field(init=False, default=1)
    parenthesised: bool = field(init=False, default=False)


@dataclass(slots=True, eq=False)
class Literal(Node):
    value: Value


@dataclass(slots=True, eq=False)
class Name(Node):
    """With a leading dot, the name skips the variables of macros."""

    name: str


@dataclass(slots=True, eq=False)
class Select(Node):
    operand: Node
    name: str
    optional: bool


@dataclass(slots=True, eq=False)
class Subscript(Node):
    operand: Node
    index: Node
    optional: bool


@dataclass(slots=True, eq=False)
class Has(Node):
    select: Select


@dataclass(slots=True, eq=False)
class FunctionCall(Node):
    function: str
    arguments: list[Node]
    member: bool = False  # the first argument stands before the dot


@dataclass(slots=True, eq=False)
class Logic(Node):
    """A whole chain of `&&` or of `||`."""

    operator: str
    terms: list[Node]


@dataclass(slots=True, eq=False)
class Conditional(Node):
    condition: Node
    if_true: Node
    if_false: Node


@dataclass(slots=True)
class LiteralEntry:
    value: Node
    optional: bool
    key: Node | None = None


@dataclass(slots=True, eq=False)
class ListLiteral(Node):
    entries: list[LiteralEntry]


@dataclass(slots=True, eq=False)
class MapLiteral(Node):
    entries: list[LiteralEntry]


@dataclass(slots=True, eq=False)
class Loop(Node):
    """`all`, `exists`, `exists_one` and `filter` have a predicate; `sortBy` has a transform;
    `map` has a transform and may have both."""

    macro: str
    operand: Node
    variable: str
    predicate: Node | None
    transform: Node | None


@dataclass(slots=True, eq=False)
class Bind(Node):
    """`cel.bind`, `optMap` or `optFlatMap`."""

    macro: str
    operand: Node
    variable: str
    body: Node


def dotted_name(node: Node) -> str | None:
    """`a.b.c`, if the node is nothing more than that."""
    parts: list[str] = []
    while isinstance(node, Select) and not node.optional and len(parts) < _MAX_DOTS:
        parts.append(node.name)
        node = node.operand
    return ".".join([node.name, *reversed(parts)]) if isinstance(node, Name) else None


def resolve_call(call: FunctionCall, functions: Container[str]) -> tuple[str, list[Node], bool]:
    """The function's name, its arguments and whether it is a member: `math.abs(x)` is not."""
    if call.member and (prefix := dotted_name(call.arguments[0])):
        name = f"{prefix.removeprefix('.')}.{call.function}"
        if name in functions:
            return name, call.arguments[1:], False
    return call.function, call.arguments, call.member


def resolve_global(node: Node, known: Container[str], local: Container[str]) -> str | None:
    """The variable or type that the node names, unless a macro's variable hides it."""
    name = dotted_name(node)
    if name is None or name.partition(".")[0] in local:
        return None
    name = name.removeprefix(".")
    return name if name in known else None
