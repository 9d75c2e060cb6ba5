"""Versions and version constraints, read the way OCM's Go tools (Masterminds/semver) read them.

This is more lenient than SemVer 2.0 (`v1.2` is a version) and unrelated to PEP 440.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

MAX_VERSION_BYTES = 256
MAX_CONSTRAINT_BYTES = 512
MAX_GROUPS = 32

_NUMBER_LIMIT = 2**64
_SPACE = r"[\t\n\f\r ]"
_IDENTIFIERS = r"[0-9A-Za-z-]++(?:\.[0-9A-Za-z-]++)*+"
_SUFFIXES = rf"(?:-({_IDENTIFIERS}))?(?:\+({_IDENTIFIERS}))?"
_VERSION = re.compile(rf"v?([0-9]++)(?:\.([0-9]++))?(?:\.([0-9]++))?{_SUFFIXES}")
# Whatever follows a wildcard is ignored, so `1.x.2x` is legal; Go lets a lone `|` through too.
_SLOT = r"[0-9xX*|]++"
_PARTIAL = rf"v?({_SLOT})(?:\.({_SLOT}))?(?:\.({_SLOT}))?{_SUFFIXES}"
_TERM = re.compile(rf"(!=|>=|=>|<=|=<|~>|[=<>~^]|){_SPACE}*+{_PARTIAL}")
_SEPARATOR = re.compile(rf"{_SPACE}*+,{_SPACE}*+|{_SPACE}++")
_RANGE = re.compile(rf"{_SPACE}*+(?P<low>{_PARTIAL}){_SPACE}++-{_SPACE}++(?P<high>{_PARTIAL})")

_Numbers = tuple[int, int, int]
# Numbers sort before words, and a release after all of its pre-releases.
_Identifier = tuple[int, int, str]
_RELEASE: tuple[_Identifier, ...] = ((2, 0, ""),)


class SemverError(ValueError):
    """The text is not a version, or not a constraint."""


@dataclass(frozen=True, slots=True, order=True)
class Version:
    """Compares and hashes by precedence, so `v1.2` equals `1.2.0+build`; prints as written."""

    precedence: tuple[int, int, int, tuple[_Identifier, ...]] = field(repr=False)
    numbers: _Numbers = field(compare=False)
    prerelease: str = field(compare=False)
    build: str = field(compare=False)
    text: str = field(compare=False)

    @staticmethod
    def parse(text: str) -> "Version":
        if len(text) > MAX_VERSION_BYTES:
            raise SemverError(f"invalid version: longer than {MAX_VERSION_BYTES} bytes")
        return _parse_version(text)

    @staticmethod
    def try_parse(text: str) -> "Version | None":
        try:
            return Version.parse(text)
        except SemverError:
            return None

    def __str__(self) -> str:
        return self.text


@lru_cache(maxsize=4096)
def _parse_version(text: str) -> Version:
    match = _VERSION.fullmatch(text)
    if match is None:
        raise SemverError(f"invalid version {text!r}: expected a form such as 1.2.3 or v1.2-rc.1")
    major, minor, patch, prerelease, build = match.groups("")
    numbers = (int(major), int(minor or 0), int(patch or 0))
    if max(numbers) >= _NUMBER_LIMIT:
        raise SemverError(f"invalid version {text!r}: a number does not fit in 64 bits")
    rank: list[_Identifier] = []
    for part in prerelease.split(".") if prerelease else ():
        if part.isdigit() and part.startswith("0") and part != "0":
            raise SemverError(f"invalid version {text!r}: {part} has a leading zero")
        numeric = part.isdigit() and int(part) < _NUMBER_LIMIT
        rank.append((0, int(part), "") if numeric else (1, 0, part))
    return Version((*numbers, tuple(rank) or _RELEASE), numbers, prerelease, build, text)


class _Term(NamedTuple):
    test: Callable[[Version, Version, int], bool]
    bound: Version
    given: int  # how many numbers precede the first absent or wild one; the rest are zero


@dataclass(frozen=True, slots=True)
class Constraint:
    """Alternatives joined by `||`, each a list of terms that must all hold."""

    text: str
    _groups: tuple[tuple[_Term, ...], ...] = field(repr=False, compare=False)

    @staticmethod
    def parse(text: str) -> "Constraint":
        if len(text) > MAX_CONSTRAINT_BYTES:
            raise SemverError(f"invalid constraint: longer than {MAX_CONSTRAINT_BYTES} bytes")
        return _parse_constraint(text)

    def matches(self, version: Version) -> bool:
        """A pre-release can only match an alternative that itself names one."""
        for group in self._groups:
            if version.prerelease and not any(term.bound.prerelease for term in group):
                continue
            for test, bound, given in group:
                if not test(version, bound, given):
                    break
            else:
                return True
        return False

    def __str__(self) -> str:
        return self.text


@lru_cache(maxsize=256)
def _parse_constraint(text: str) -> Constraint:
    groups = text.split("||")
    if len(groups) > MAX_GROUPS:
        raise SemverError(f"invalid constraint: more than {MAX_GROUPS} alternatives")
    try:
        return Constraint(text, tuple(_parse_group(group) for group in groups))
    except SemverError as error:
        raise SemverError(f"invalid constraint {text!r}: {error}") from None


def _parse_group(text: str) -> tuple[_Term, ...]:
    if "-" in text:
        text = _RANGE.sub(r">= \g<low>, <= \g<high> ", text)
    text = text.strip("\t\n\f\r ")
    terms: list[_Term] = []
    position = 0
    while match := _TERM.match(text, position):
        terms.append(_parse_term(match))
        if match.end() == len(text):
            return tuple(terms)
        separator = _SEPARATOR.match(text, match.end())
        if separator is None:
            break
        position = separator.end()
    found = repr(text[position:]) if text[position:] else "nothing"
    raise SemverError(f"expected a term such as >=1.2.3, ~1.2 or 1.x, found {found}")


def _parse_term(match: re.Match[str]) -> _Term:
    operator, *slots, prerelease, _build = match.groups("")
    given = next((i for i, slot in enumerate(slots) if slot in ("", "x", "X", "*")), 3)
    if given == 3:
        spelling = match.string[match.end(1) : match.end()].lstrip()
    else:
        spelling = ".".join(slots[:given] + ["0"] * (3 - given))
        spelling += f"-{prerelease}" if prerelease else ""
    return _Term(_OPERATORS[operator], Version.parse(spelling), given)


def _same_start(version: Version, bound: Version, count: int) -> bool:
    return version.numbers[:count] == bound.numbers[:count]


def _above(version: Version, bound: Version, given: int) -> bool:
    if given in (1, 2):
        return version.numbers[:given] > bound.numbers[:given]
    return version > bound


def _at_most(version: Version, bound: Version, given: int) -> bool:
    if given == 3:
        return version <= bound
    return version.numbers[: given or 2] <= bound.numbers[: given or 2]


def _differs(version: Version, bound: Version, given: int) -> bool:
    if given in (0, 3):
        return version != bound
    if not _same_start(version, bound, given):
        return True
    return given == 2 and version.prerelease != bound.prerelease


def _tilde(version: Version, bound: Version, given: int) -> bool:
    if given in (0, 3) and bound.numbers == (0, 0, 0):
        return version >= bound
    return version >= bound and _same_start(version, bound, 1 if given == 1 else 2)


def _equals(version: Version, bound: Version, given: int) -> bool:
    return version == bound if given == 3 else _tilde(version, bound, given)


def _caret(version: Version, bound: Version, given: int) -> bool:
    major, minor, _ = bound.numbers
    fixed = 1 if major or given == 1 else 2 if minor or given == 2 else 3
    return version >= bound and _same_start(version, bound, fixed)


_OPERATORS: dict[str, Callable[[Version, Version, int], bool]] = {
    "<": lambda version, bound, _: version.precedence < bound.precedence,
    ">": _above,
    "!=": _differs,
    "^": _caret,
    **dict.fromkeys((">=", "=>"), lambda version, bound, _: version.precedence >= bound.precedence),
    **dict.fromkeys(("<=", "=<"), _at_most),
    **dict.fromkeys(("~", "~>"), _tilde),
    **dict.fromkeys(("", "="), _equals),
}
