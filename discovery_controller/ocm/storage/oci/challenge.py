"""Reads the WWW-Authenticate header."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
# A scheme, or a parameter. Quoted values hold commas: `scope="repository:a:pull,push"`.
_PART = re.compile(rf'({_TOKEN})(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')


@dataclass(frozen=True, slots=True)
class Challenge:
    scheme: str
    """`basic` or `bearer`."""
    realm: str = ""
    service: str = ""
    scopes: tuple[str, ...] = ()


def parse_challenge(headers: Iterable[str]) -> Challenge | None:
    """The challenge to answer, Bearer before Basic; None if neither is offered."""
    offers: dict[str, dict[str, str]] = {}
    for header in headers:
        parameters: dict[str, str] = {}
        for part in _PART.finditer(header):
            name, quoted, plain = part.groups()
            if quoted is not None:
                parameters[name.lower()] = re.sub(r"\\(.)", r"\1", quoted)
            elif plain is not None:
                parameters[name.lower()] = plain
            else:
                parameters = offers[name.lower()] = {}
    if (bearer := offers.get("bearer")) is not None:
        scopes = tuple(bearer.get("scope", "").split())
        return Challenge("bearer", bearer.get("realm", ""), bearer.get("service", ""), scopes)
    return Challenge("basic") if "basic" in offers else None
