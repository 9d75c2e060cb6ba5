"""Refuses the text of a descriptor that has too many values, before any parser sees it.

A parser needs seconds to arrive at the millionth value of a YAML file. Every value has a mark
before it, and marks are counted in milliseconds. Those inside strings count too, which matters
only for many megabytes of embedded data. The parser keeps the exact count behind this.
"""

from discovery_controller.formats.text import decode_text
from discovery_controller.formats.yaml.events import too_many_values

# A real descriptor of the largest size would hold 600,000. Bytes alone do not bound memory: `{},`
# is three of them, and orjson reserves some 250 for each entry of a list that it writes.
MAX_VALUES = 1_000_000

_BLANKS = " \t\n\x85\u2028\u2029"


def descriptor_text(data: bytes | str) -> str:
    """The decoded text, or `FormatError`."""
    text = data if isinstance(data, str) else decode_text(data)
    if len(text) > MAX_VALUES and _marks(text) > MAX_VALUES:
        raise too_many_values(MAX_VALUES)
    return text


def _marks(text: str) -> int:
    blanks = [blank for blank in _BLANKS if blank in text]
    block = sum(text.count(mark + blank) for mark in ":-?" for blank in blanks)
    if text.lstrip().startswith(("{", "[")):
        # JSON's reader counts commas itself, quickly and exactly, but not a stream's objects.
        return max(block, text.count("}{") + text.count("}\n{") + text.count("} {"))
    # A nest of brackets is left out, so that it is reported as too deep.
    return block + text.count(",")
