"""The type of a parsed JSON object, and a way into one whose shape is not known."""

from typing import Any

Json = dict[str, Any]


def value_at(value: Any, *path: str) -> Any:
    """None if a step is absent, or is no object."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value
