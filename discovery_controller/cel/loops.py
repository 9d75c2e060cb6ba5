"""Closures for the macros that iterate. Each round is charged its body's weight.

When several rounds fail, the error that wins is the one cel-go would report. That matters,
because a missing field and any other error lead to different outcomes.
"""

from collections.abc import Callable

from discovery_controller.cel.access import Code
from discovery_controller.cel.comparison import sorting_cost
from discovery_controller.cel.errors import CelError, EvaluationError
from discovery_controller.cel.library.lists import sort_by_keys
from discovery_controller.cel.logic import Branch, detached, wrong_type
from discovery_controller.cel.meter import ABSORBED_ERROR, Meter
from discovery_controller.cel.values import Value, sorted_keys

_ROUND = 0.5

Items = Callable[[Meter], list[Value]]
Refusal = Callable[[Value], EvaluationError]


def items_of(operand: Code, refuse: Refusal) -> Items:
    def run(meter: Meter) -> list[Value]:
        value = operand(meter)
        if type(value) is list:
            return value
        if type(value) is dict:
            meter.charge(1 + sorting_cost(value))
            return sorted_keys(value)
        raise refuse(value)

    return run


def none_of(items: Items) -> Items:
    """Skip the rounds of a loop whose condition is `false`. cel-go does not charge for them."""
    return lambda meter: items(meter)[:0]


def _refill(meter: Meter, at: int) -> None:
    try:
        meter.refill()
    except CelError as error:
        error.offset = at
        raise


def quantifier(decisive: bool, items: Items, slot: int, predicate: Branch) -> Code:
    """`exists` if `decisive` is true, else `all`. The first error is the one reported."""
    test, weight, at = predicate
    weight += _ROUND
    neutral = not decisive

    def run(meter: Meter) -> Value:
        slots = meter.slots
        failure = None
        for slots[slot] in items(meter):
            meter.fuel -= weight
            if meter.fuel < 0:
                _refill(meter, at)
            try:
                value = test(meter)
                if value is decisive:
                    return decisive
                if value is not neutral:
                    raise wrong_type("a bool", value, at)
            except EvaluationError as error:
                meter.fuel -= ABSORBED_ERROR
                failure = failure or detached(error).looking_at(slots[slot])
        if failure is not None:
            raise failure
        return neutral

    return run


def selection(items: Items, slot: int, predicate: Branch, transform: Branch | None) -> Items:
    """`filter`, or `map` with a condition.

    It reports the condition's last error or, if there is none, the transform's first.
    """
    test, weight, at = predicate
    weight += _ROUND

    def run(meter: Meter) -> list[Value]:
        slots = meter.slots
        kept = []
        failure = None
        for item in items(meter):
            slots[slot] = item
            meter.fuel -= weight
            if meter.fuel < 0:
                _refill(meter, at)
            try:
                value = test(meter)
                if value is False:
                    continue
                if value is not True:
                    raise wrong_type("a bool", value, at)
            except EvaluationError as error:
                meter.fuel -= ABSORBED_ERROR
                failure = detached(error).looking_at(item)
            if transform is None:
                kept.append(item)
            elif failure is None:
                meter.fuel -= transform.weight
                try:
                    kept.append(transform.code(meter))
                except EvaluationError as error:
                    failure = detached(error).looking_at(item)
        if failure is not None:
            raise failure
        return kept

    return run


def exactly_one(items: Items, slot: int, predicate: Branch) -> Code:
    matching = selection(items, slot, predicate, None)
    return lambda meter: len(matching(meter)) == 1


def mapping(items: Items, slot: int, transform: Branch) -> Items:
    code, weight, at = transform
    weight += _ROUND

    def run(meter: Meter) -> list[Value]:
        slots = meter.slots
        results = []
        for slots[slot] in items(meter):
            meter.fuel -= weight
            if meter.fuel < 0:
                _refill(meter, at)
            try:
                results.append(code(meter))
            except EvaluationError as error:
                error.looking_at(slots[slot])
                raise
        return results

    return run


def sorting(operand: Code, refuse: Refusal, slot: int, key: Branch) -> Items:
    # The operand is evaluated once, and handed to the key loop in the loop variable's slot.
    keys_of = mapping(items_of(lambda meter: meter.slots[slot], refuse), slot, key)

    def run(meter: Meter) -> list[Value]:
        meter.slots[slot] = values = operand(meter)
        keys = keys_of(meter)
        if type(values) is not list:
            raise refuse(values)
        try:
            return sort_by_keys(meter, values, keys)
        except EvaluationError as error:
            error.offset = key.at
            raise

    return run
