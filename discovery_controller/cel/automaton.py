"""Runs the LALR table that lark builds.

CEL's grammar has a rule for each level of precedence, and every operand climbs through ten of
them. Lark's own driver runs a full reduction for each. This one only changes state for such a
step, which makes parsing several times as fast.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from lark import Lark, Token, UnexpectedToken

END = "$END"


class _Reduction(NamedTuple):
    symbol: str
    size: int
    build: Callable[[list[Any]], Any] | None  # None if the value stays as it is


class Automaton:
    """A parser that threads can share. It builds no node for a rule that only wraps another."""

    def __init__(self, grammar: Lark, *, wrappers: Iterable[str]) -> None:
        """`wrappers` names the rules that get a node although they only wrap another."""
        self._grammar = grammar
        table = grammar.parse_interactive("").parser_state.parse_conf
        built = set(wrappers)

        def action(target: Any) -> int | _Reduction:
            if isinstance(target, int):
                return target
            symbol, parts = str(target.origin.name), target.expansion
            renames = len(parts) == 1 and not parts[0].is_term and symbol not in built
            return _Reduction(symbol, len(parts), None if renames else table.callbacks[target])

        self._start, self._end = table.start_state, table.end_state
        self._actions: dict[int, dict[str, Any]] = {
            state: {str(symbol): action(target) for symbol, (_, target) in row.items()}
            for state, row in table.states.items()
        }

    def tokens(self, source: str) -> Iterator[Token]:
        parser: Any = self._grammar.parse_interactive(source)
        yield from parser.lexer_thread.lex(parser.parser_state)
        yield Token(END, "")

    def parse(self, tokens: Iterable[Token]) -> Any:
        actions = self._actions
        states = [self._start]
        values: list[Any] = []
        for token in tokens:
            kind = token.type
            while type(action := actions[states[-1]].get(kind)) is _Reduction:
                symbol, size, build = action
                if build is not None:
                    values[-size:] = [build(values[-size:])]
                    del states[len(states) - size + 1 :]
                states[-1] = actions[states[-2]][symbol]
                if states[-1] == self._end and kind == END:
                    return values[-1]
            if action is None:
                raise UnexpectedToken(token, set())  # type: ignore[no-untyped-call]
            states.append(action)
            values.append(token)
        raise ValueError("the tokens must close with END")
