"""Keeps secret values out of the errors of Helm and kustomize, which quote their input."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from discovery_controller.formats.text import shown
from discovery_controller.runtime import Json

_SHORTEST_SECRET = 4
_LONGEST_MESSAGE = 1500
# Both programs print whole objects, as JSON, as YAML or as Go's maps.
_DUMP = re.compile(r'\{\\?"\w+\\?":.*|map\[.*|\bapiVersion: \S+(?:\n|\\n).*', re.DOTALL)


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def data_of(secret: Json) -> Iterator[str]:
    """The values of a Secret, decoded."""
    for text in texts_in(secret.get("data")):
        with suppress(ValueError):
            yield base64.b64decode(text).decode()


def redacted(message: str, secrets: Iterable[str]) -> str:
    forms = {f for s in secrets for f in (s, base64.b64encode(s.encode()).decode(), *s.split("\n"))}
    for form in sorted(forms, key=len, reverse=True):
        if len(form.strip()) >= _SHORTEST_SECRET:
            message = message.replace(form.strip(), "***")
    message = message.partition("\n\nUse --debug flag")[0]
    return shown(_DUMP.sub("...", message), _LONGEST_MESSAGE)
