"""Type variables and their bindings: the part of the checker that decides what fits where."""

from discovery_controller.cel.errors import CompileError
from discovery_controller.cel.types import DURATION, DYN, NULL, OPTIONAL, TIMESTAMP, Type

# Types can double at each macro, as in `map(a, {a: a})`. Parts below this depth
# become dyn, and a step limit bounds the remaining work.
_MAX_DEPTH = 12
_STEPS_AT_START = 100_000
_STEPS_PER_NODE = 15
_NULLABLE = frozenset(kind.name for kind in (NULL, OPTIONAL, TIMESTAMP, DURATION))


class Inference:
    def __init__(self) -> None:
        self._bound: dict[str, Type] = {}
        self._undo: list[tuple[str, Type | None]] = []
        self._variables = 0
        self._steps_left = _STEPS_AT_START

    def next_node(self) -> None:
        """Raise the step limit for one more node, so that it is linear in the expression's size."""
        self._steps_left += _STEPS_PER_NODE

    def fresh(self) -> Type:
        self._variables += 1
        return Type(str(self._variables), is_variable=True)

    def instantiate(self, declared: Type, variables: dict[str, Type]) -> Type:
        """A type from a signature, with fresh type variables for this call."""
        if declared.is_variable:
            if declared.name not in variables:
                variables[declared.name] = self.fresh()
            return variables[declared.name]
        if not declared.parameters:
            return declared
        return Type(
            declared.name, tuple(self.instantiate(p, variables) for p in declared.parameters)
        )

    def resolve(self, kind: Type, depth: int = 0) -> Type:
        """The type with all that is known of its variables filled in."""
        self._step()
        while kind.is_variable and kind.name in self._bound:
            self._step()
            kind = self._bound[kind.name]
        if not kind.parameters:
            return kind
        if depth == _MAX_DEPTH:
            return DYN
        return Type(kind.name, tuple([self.resolve(p, depth + 1) for p in kind.parameters]))

    def fit(self, *pairs: tuple[Type, Type]) -> bool:
        """Whether each given type fits the wanted one. Variables are bound only if all do."""
        self._undo.clear()
        if all(self._fits(given, wanted) for given, wanted in pairs):
            return True
        for name, earlier in reversed(self._undo):
            if earlier is None:
                del self._bound[name]
            else:
                self._bound[name] = earlier
        return False

    def join(self, first: Type | None, second: Type) -> Type:
        """The element type of a literal that holds both."""
        if first is None or first is second:
            return second
        return self._wider(first, second) if self.fit((first, second)) else DYN

    def _step(self) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise CompileError("the types in this expression are too complex to check")

    def _fits(self, given: Type, wanted: Type) -> bool:
        self._step()
        if wanted.is_variable:
            if self._bind(wanted, given):
                return True
            if wanted.name in self._bound:
                return False
        if given.is_variable:
            return self._bind(given, wanted)
        if DYN.name in (given.name, wanted.name):
            return True
        if NULL.name in (given.name, wanted.name):
            return given.name in _NULLABLE and wanted.name in _NULLABLE
        return given.name == wanted.name and all(
            map(self._fits, given.parameters, wanted.parameters)
        )

    def _bind(self, variable: Type, kind: Type) -> bool:
        if kind == variable:
            return True
        earlier = self._bound.get(variable.name)
        if earlier is not None:
            if not self._fits(kind, earlier):
                return False
            kind = self._wider(kind, earlier)
        if self._mentions(kind, variable):
            return earlier is not None
        self._undo.append((variable.name, earlier))
        self._bound[variable.name] = kind
        return True

    def _mentions(self, kind: Type, variable: Type) -> bool:
        self._step()
        if not kind.is_variable:
            return any(self._mentions(parameter, variable) for parameter in kind.parameters)
        if kind.name == variable.name:
            return True
        return kind.name in self._bound and self._mentions(self._bound[kind.name], variable)

    def _wider(self, first: Type, second: Type) -> Type:
        return first if self._covers(first, second) else second

    def _covers(self, wide: Type, narrow: Type) -> bool:
        self._step()
        if is_open(wide):
            return True
        return wide.name == narrow.name and all(
            map(self._covers, wide.parameters, narrow.parameters)
        )


def is_open(kind: Type) -> bool:
    """Whether a value of this type may turn out to be anything."""
    return kind.is_variable or kind.name == DYN.name
