"""CEL's types: what the checker reasons about, and the values that `type(x)` returns."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, order=True)
class Type:
    name: str
    parameters: tuple["Type", ...] = ()
    is_variable: bool = False

    def __str__(self) -> str:
        if self.is_variable:
            return "dyn"
        if not self.parameters:
            return self.name
        return f"{self.name}({', '.join(map(str, self.parameters))})"


DYN = Type("dyn")
NULL = Type("null_type")
BOOL = Type("bool")
INT = Type("int")
UINT = Type("uint")
DOUBLE = Type("double")
STRING = Type("string")
BYTES = Type("bytes")
TIMESTAMP = Type("google.protobuf.Timestamp")
DURATION = Type("google.protobuf.Duration")
TYPE = Type("type")

# A value does not know the types of its elements, so these have no parameters.
LIST = Type("list")
MAP = Type("map")
OPTIONAL = Type("optional_type")

# In a signature, each stands for one type of the caller's choice.
A = Type("A", is_variable=True)
B = Type("B", is_variable=True)

NUMBERS = (INT, UINT, DOUBLE)
ORDERED = (*NUMBERS, BOOL, STRING, BYTES, TIMESTAMP, DURATION)
TYPES_BY_NAME = {kind.name: kind for kind in (*ORDERED, NULL, TYPE, LIST, MAP, OPTIONAL)}


def list_of(element: Type) -> Type:
    return Type(LIST.name, (element,))


def map_of(key: Type, value: Type) -> Type:
    return Type(MAP.name, (key, value))


def optional_of(value: Type) -> Type:
    return Type(OPTIONAL.name, (value,))
