"""The two glob dialects of `.ocmconfig`, matched in linear time because tenants write them."""

import re
from collections.abc import Callable

Matcher = Callable[[str], bool]

MAX_PATTERN_LENGTH = 1024
# Every pattern may be tried for every fetch, on the event loop.
MAX_TOTAL_LENGTH = 32 * 1024

_SPECIAL = re.compile(r"[*?\[{\\]")
_TOKEN = re.compile(r"\[(?:\\.|[^\]\\])*+\]|\\.|\*+|.", re.DOTALL)
_CLASS_ITEM = re.compile(r"\\?(.)(?:-\\?(.))?", re.DOTALL)
_RE2_MEMORY = 256 * 1024


class GlobError(ValueError):
    """The pattern is malformed. The message does not repeat it."""


def name_glob(pattern: str) -> Matcher:
    """Compile a component name pattern: `*` and `?` cross `/`; `[a-z]`, `[!a]`, `{a,b}`."""
    if not pattern:
        return lambda name: False
    return _compile(pattern, any_character=".", negation="!", braces=True)


def path_glob(pattern: str) -> Matcher:
    """Compile a pattern of Go's `path.Match`: `*` and `?` stop at `/`; `[a-z]`, `[^a]`."""
    return _compile(pattern, any_character="[^/]", negation="^", braces=False)


class GlobAllowance:
    """Bounds the total length of the patterns with wildcards in one list."""

    def __init__(self) -> None:
        self._left = MAX_TOTAL_LENGTH

    def take(self, pattern: str) -> str:
        self._left -= len(pattern) if _SPECIAL.search(pattern) else 0
        if self._left < 0:
            raise GlobError(f"takes all patterns past the limit of {MAX_TOTAL_LENGTH:,} characters")
        return pattern


def literal_length(pattern: str) -> int:
    """Count the characters that a pattern fixes, as a measure of how specific it is."""
    return sum(token[0] not in "*?[" for token in _TOKEN.findall(pattern))


def has_prefix(path: str, prefix: str) -> bool:
    """Say whether `prefix` is empty, the whole path, or whole leading segments of it."""
    return not prefix or path == prefix or path.startswith(prefix.removesuffix("/") + "/")


def _compile(pattern: str, *, any_character: str, negation: str, braces: bool) -> Matcher:
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise GlobError(f"is longer than the limit of {MAX_PATTERN_LENGTH:,} characters")
    if not _SPECIAL.search(pattern):
        return lambda text: text == pattern
    parts = []
    open_braces = 0
    for token in _TOKEN.findall(pattern):
        if token in ("[", "\\"):
            raise GlobError(f"has an unfinished '{token}'")
        if token[0] == "[":
            parts.append(_character_class(token[1:-1], negation))
        elif token[0] in "*?":
            parts.append(any_character + ("*" if token[0] == "*" else ""))
        elif braces and token == "{":
            open_braces += 1
            parts.append("(?:")
        elif open_braces and token in ",}":
            open_braces -= token == "}"
            parts.append("|" if token == "," else ")")
        else:
            parts.append(_literal(token[-1]))
    if open_braces:
        raise GlobError("has an unfinished '{'")
    return _matcher("".join(parts))


def _character_class(body: str, negation: str) -> str:
    items = _CLASS_ITEM.findall(body.removeprefix(negation))
    if not items or any(high and high < low for low, high in items):
        raise GlobError("has an empty character class or a range that runs backwards")
    ranges = "".join(f"{_literal(low)}-{_literal(high or low)}" for low, high in items)
    return f"[^{ranges}]" if body.startswith(negation) else f"[{ranges}]"


def _literal(character: str) -> str:
    return f"\\x{{{ord(character):x}}}"


def _matcher(expression: str) -> Matcher:
    import re2  # Most configs have no wildcard, and start-up time counts.

    options = re2.Options()
    options.dot_nl = True
    options.log_errors = False
    options.max_mem = _RE2_MEMORY
    try:
        compiled = re2.compile(expression.encode(), options)
    except re2.error:
        raise GlobError("is too complex") from None
    # No registry stores a longer name, so none is worth the time of a match.
    return lambda text: (
        len(text) <= MAX_PATTERN_LENGTH
        and compiled.fullmatch(text.encode(errors="replace")) is not None
    )
