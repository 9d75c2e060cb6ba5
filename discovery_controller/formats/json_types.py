"""The type of a parsed JSON object, for every layer."""

from typing import Any

Json = dict[str, Any]
