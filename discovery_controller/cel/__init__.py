"""The Common Expression Language as cel-go evaluates it, within a bounded cost.

parser -> checker -> compiler -> closures over plain values; functions live in `library`.
"""

from discovery_controller.cel.environment import Environment, Program
from discovery_controller.cel.errors import (
    CancelledError,
    CelError,
    CompileError,
    CostError,
    EvaluationError,
    MissingError,
    TimeLimitError,
)
from discovery_controller.cel.functions import Function, Library
from discovery_controller.cel.json_values import from_json
from discovery_controller.cel.meter import COST_LIMIT, DEFAULT_BUDGET, Budget, Meter
from discovery_controller.cel.types import (
    BOOL,
    BYTES,
    DOUBLE,
    DYN,
    INT,
    NULL,
    STRING,
    UINT,
    Type,
    list_of,
    map_of,
)
from discovery_controller.cel.values import describe, type_name

__all__ = [
    "BOOL",
    "BYTES",
    "COST_LIMIT",
    "DEFAULT_BUDGET",
    "DOUBLE",
    "DYN",
    "INT",
    "NULL",
    "STRING",
    "UINT",
    "Budget",
    "CancelledError",
    "CelError",
    "CompileError",
    "CostError",
    "Environment",
    "EvaluationError",
    "Function",
    "Library",
    "Meter",
    "MissingError",
    "Program",
    "TimeLimitError",
    "Type",
    "describe",
    "from_json",
    "list_of",
    "map_of",
    "type_name",
]
