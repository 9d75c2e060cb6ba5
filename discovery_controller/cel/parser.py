"""Source text to syntax tree, by cel-python's grammar with our extension.

The parser is LALR and builds each node as it reduces, so it does not recurse. It refuses trees
that are too deep for the passes that do.
"""

import re
import threading
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import find_spec
from operator import itemgetter
from pathlib import Path
from typing import Any, NoReturn

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from discovery_controller.cel import macros
from discovery_controller.cel.automaton import END, Automaton
from discovery_controller.cel.errors import CompileError, shorten
from discovery_controller.cel.literals import literal_value
from discovery_controller.cel.meter import Tally
from discovery_controller.cel.syntax import (
    Conditional,
    FunctionCall,
    ListLiteral,
    Literal,
    LiteralEntry,
    Logic,
    MapLiteral,
    Name,
    Node,
    Select,
    Subscript,
)
from discovery_controller.cel.values import INT_MIN

MAX_SOURCE_LENGTH = 100_000
MAX_NESTING = 250

_TOKEN_COST = 30
_SURROGATE = re.compile("[\ud800-\udfff]")
_RESERVED = re.compile(
    "as|break|const|continue|else|for|function|if|import|let|loop|namespace|package|return|var"
    "|void|while"
)
_CHARACTER_HINTS = {
    "=": "; equality is ==",
    "&": "; 'and' is &&",
    "|": "; 'or' is ||",
    **dict.fromkeys("'\"", "; the string is not closed on its line"),
}
_BRACKETS = {**dict.fromkeys("([{", 1), **dict.fromkeys(")]}", -1)}
_BUILD_LOCK = threading.Lock()

# The tokens and finished nodes on the right-hand side of one rule.
_Parts = list[Any]


def parse(source: str, tally: Tally) -> Node:
    if len(source) > MAX_SOURCE_LENGTH:
        raise CompileError(
            f"the expression has {len(source):,} characters; the limit is {MAX_SOURCE_LENGTH:,}"
        )
    if surrogate := _SURROGATE.search(source):
        raise CompileError("the expression is not valid Unicode", surrogate.start())
    grammar = load_grammar()
    try:
        tree: Node = grammar.parse(_metered(grammar.tokens(source), tally))
    except UnexpectedCharacters as error:
        hint = _CHARACTER_HINTS.get(error.char, "")
        message = f"syntax error: unexpected character {error.char!r}{hint}"
        raise CompileError(message, error.pos_in_stream) from None
    except UnexpectedToken as error:
        if error.token.type == END:
            message = "syntax error: the expression ends too early"
            raise CompileError(message, len(source.rstrip())) from None
        message = f"syntax error: unexpected {shorten(error.token.value)!r}"
        raise CompileError(message, error.token.start_pos) from None
    return tree


def load_grammar() -> Automaton:
    """The shared parser. The first call builds it, in some tenths of a second without yielding."""
    with _BUILD_LOCK:
        return _grammar()


def _metered(tokens: Iterable[Token], tally: Tally) -> Iterator[Token]:
    open_brackets = 0
    for token in tokens:
        open_brackets += _BRACKETS.get(token.value, 0)
        if open_brackets == MAX_NESTING:
            raise _too_deep(token.start_pos or 0)
        tally.add(_TOKEN_COST)
        yield token


@cache
def _grammar() -> Automaton:
    # Importing cel-python takes a quarter of a second, and we only need this file of it.
    package = find_spec("celpy")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("the CEL grammar is missing: install cel-python")
    files = Path(package.origin).with_name("cel.lark"), Path(__file__).with_name("extension.lark")
    grammar = Lark(
        "\n".join(file.read_text(encoding="utf-8") for file in files),
        parser="lalr",
        lexer="basic",
        start="expr",
        keep_all_tokens=True,
        maybe_placeholders=False,
        transformer=_Builder(),
    )
    return Automaton(grammar, wrappers=("exprlist", "element"))


def _too_deep(offset: int) -> CompileError:
    return CompileError(f"the expression reaches the nesting limit of {MAX_NESTING}", offset)


def _spanning(node: Node, parts: _Parts, children: Iterable[Node] = ()) -> Node:
    first, last = parts[0], parts[-1]
    node.start = first.start if isinstance(first, Node) else first.start_pos
    node.end = last.end if isinstance(last, Node) else last.end_pos
    for child in children:
        if child.depth >= node.depth:
            node.depth = child.depth + 1
    if node.depth > MAX_NESTING:
        raise _too_deep(node.at)
    return node


def _unreserved(token: Token) -> str:
    if _RESERVED.fullmatch(token):
        raise CompileError(f"'{token}' is a reserved word", token.start_pos)
    return str(token)


def _call(parts: _Parts, name: Any, receiver: list[Node]) -> Node:
    arguments = receiver + (parts[-2] if isinstance(parts[-2], list) else [])
    call = FunctionCall(name.start_pos, str(name), arguments, member=bool(receiver))
    return _spanning(macros.expand(call), parts, arguments)


def _binary(parts: _Parts) -> Any:
    (left, operator), right = parts
    call = FunctionCall(operator.start_pos, str(operator), [left, right])
    return _spanning(call, [left, right], call.arguments)


def _chain(parts: _Parts) -> Any:
    left, operator, right = parts
    if isinstance(left, Logic) and left.operator == operator and not left.parenthesised:
        left.terms.append(right)
        return _spanning(left, parts, [right])
    return _spanning(Logic(operator.start_pos, str(operator), [left, right]), parts, [left, right])


class _Builder:
    """A method for each rule that builds something. It has no state, so threads can share it."""

    unary_not = unary_neg = itemgetter(0)
    conditionalor = conditionaland = staticmethod(_chain)
    relation = addition = multiplication = staticmethod(_binary)
    # Each of these is a left operand with its operator.
    relation_lt = relation_le = relation_gt = relation_ge = tuple
    relation_eq = relation_ne = relation_in = addition_add = addition_sub = tuple
    multiplication_mul = multiplication_div = multiplication_mod = tuple

    def expr(self, parts: _Parts) -> Any:
        return _spanning(Conditional(parts[1].start_pos, *parts[::2]), parts, parts[::2])

    def unary(self, parts: _Parts) -> Any:
        operator, operand = parts
        if not operand.parenthesised:
            match operand:
                case FunctionCall(function=function, arguments=[inner]) if function == operator:
                    # cel-go drops a doubled sign without looking at the operand's type.
                    return inner
                case FunctionCall(function="!" | "-", arguments=[_]):
                    raise CompileError("syntax error: ! and - need parentheses to mix", operand.at)
                case Literal(value=number) if operator == "-" and type(number) in (int, float):
                    if type(number) is int and number == INT_MIN:
                        raise CompileError(f"the number {-number} is out of range", operand.at)
                    return _spanning(Literal(operator.start_pos, -number), parts)
        return _spanning(
            FunctionCall(operator.start_pos, str(operator), [operand]), parts, [operand]
        )

    def member_dot(self, parts: _Parts) -> Node:
        name = parts[-1]
        select = Select(name.start_pos, parts[0], name.strip("`"), optional=len(parts) == 4)
        return _spanning(select, parts, parts[:1])

    def member_dot_arg(self, parts: _Parts) -> Node:
        return _call(parts, parts[2], parts[:1])

    def member_index(self, parts: _Parts) -> Node:
        index = Subscript(parts[1].start_pos, parts[0], parts[-2], optional=len(parts) == 5)
        return _spanning(index, parts, [index.operand, index.index])

    def member_object(self, parts: _Parts) -> NoReturn:
        raise CompileError("there are no message types; write a map: {'k': v}", parts[1].start_pos)

    def ident(self, parts: _Parts) -> Node:
        return _spanning(Name(parts[0].start_pos, _unreserved(parts[0])), parts)

    def dot_ident(self, parts: _Parts) -> Node:
        return _spanning(Name(parts[0].start_pos, "." + _unreserved(parts[1])), parts)

    def ident_arg(self, parts: _Parts) -> Node:
        _unreserved(parts[0])
        return _call(parts, parts[0], [])

    def dot_ident_arg(self, parts: _Parts) -> Node:
        return self.ident_arg(parts[1:])

    def exprlist(self, parts: _Parts) -> _Parts:
        return parts[::2]

    def paren_expr(self, parts: _Parts) -> Node:
        inner: Node = parts[1]
        inner.parenthesised = True
        return _spanning(inner, parts)

    def element(self, parts: _Parts) -> LiteralEntry:
        return LiteralEntry(parts[-1], optional=len(parts) == 2)

    def entry(self, parts: _Parts) -> LiteralEntry:
        return LiteralEntry(parts[-1], optional=len(parts) == 4, key=parts[-3])

    def list_lit(self, parts: _Parts) -> Node:
        entries = [part for part in parts if isinstance(part, LiteralEntry)]
        values = [entry.value for entry in entries]
        return _spanning(ListLiteral(parts[0].start_pos, entries), parts, values)

    def map_lit(self, parts: _Parts) -> Node:
        entries = [part for part in parts if isinstance(part, LiteralEntry)]
        children = [node for entry in entries for node in (entry.key, entry.value) if node]
        return _spanning(MapLiteral(parts[0].start_pos, entries), parts, children)

    def literal(self, parts: _Parts) -> Node:
        token = parts[0]
        value = literal_value(token.type, token.value, token.start_pos)
        return _spanning(Literal(token.start_pos, value), parts)
