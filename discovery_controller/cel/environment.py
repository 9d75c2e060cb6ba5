"""The entry point: declare variables and functions, compile once, evaluate from any thread."""

from collections.abc import Iterable, Mapping
from typing import Any

from discovery_controller.cel.checker import check
from discovery_controller.cel.compiler import Compiled, Compiler
from discovery_controller.cel.errors import CelError, CompileError, CostError, EvaluationError
from discovery_controller.cel.functions import Function
from discovery_controller.cel.json_values import to_json
from discovery_controller.cel.library import STANDARD
from discovery_controller.cel.meter import Budget, Meter, Tally
from discovery_controller.cel.types import Type
from discovery_controller.cel.values import Value

# Shorter string results are returned as they are, without conversion or charge.
_SHORT_TEXT = 128


class Program:
    """A compiled expression. Threads can share it."""

    def __init__(self, source: str, compiled: Compiled) -> None:
        self.source = source
        self.variables = frozenset(compiled.inputs)
        """The declared variables that the expression mentions; only these need a binding."""
        self._code = compiled.code
        self._weight = compiled.weight
        self._inputs = tuple(compiled.inputs.items())
        self._empty_slots: list[Value] = [None] * compiled.slot_count

    def evaluate(
        self, bindings: Mapping[str, Value], *, budget: Budget | None = None, context: object = None
    ) -> Value:
        """The result, which may share parts with the bindings and the program: do not change it.

        Bindings are CEL values (see `from_json`). Functions find `context` on the meter.
        """
        slots = self._empty_slots.copy()
        for name, slot in self._inputs:
            slots[slot] = bindings[name]
        meter = Meter(slots, budget, context)
        meter.fuel -= self._weight
        try:
            try:
                value = self._code(meter)
            except RecursionError:
                raise CostError("cost limit exceeded: values are nested too deeply") from None
            except EvaluationError:
                meter.refill()
                raise
            meter.refill()
            return value
        except CelError as error:
            error.source = self.source
            raise

    def evaluate_json(
        self, bindings: Mapping[str, Value], *, budget: Budget | None = None, context: object = None
    ) -> Any:
        """As `evaluate`, with the result in JSON values."""
        value = self.evaluate(bindings, budget=budget, context=context)
        kind = type(value)
        if kind is bool or (kind is str and len(value) < _SHORT_TEXT):
            return value
        try:
            return to_json(value, budget)
        except CelError as error:
            error.source = self.source
            raise


class Environment:
    """The standard functions and extensions, with the given variables and further functions."""

    def __init__(self, variables: Mapping[str, Type], functions: Iterable[Function] = ()) -> None:
        self._variables = dict(variables)
        self._functions: dict[str, list[Function]] = {}
        for function in (*STANDARD, *functions):
            self._functions.setdefault(function.name, []).append(function)

    def compile(
        self, source: str, *, budget: Budget | None = None, checked: bool = True
    ) -> Program:
        """With a budget, compiling is charged to it and can be cancelled.

        Unless `checked`, unknown names and wrong types fail only when evaluation reaches them.
        """
        # Importing lark is slow, and many commands compile nothing.
        from discovery_controller.cel.parser import parse

        tally = Tally(budget or Budget())
        try:
            try:
                tree = parse(source, tally)
                chosen = check(tree, self._variables, self._functions, tally) if checked else {}
                compiler = Compiler(source, self._variables, self._functions, chosen, tally)
                return Program(source, compiler.compile(tree))
            except RecursionError:
                raise CompileError("the expression is nested too deeply") from None
            finally:
                tally.report()
        except CelError as error:
            error.source = source
            raise
