"""What compiling or evaluating an expression can raise.

    CelError
      CompileError
      EvaluationError     `||`, `&&`, `all` and `exists` absorb these
        MissingError      an absent key, or an index out of range
      CostError           never absorbed
        TimeLimitError    the only error that depends on the machine's speed
      CancelledError      never absorbed

Errors are raised with an offset and get their line and column only if they end the evaluation,
because most are absorbed or taken as "no match" and never shown.
"""

from collections.abc import Collection
from difflib import get_close_matches
from itertools import islice
from typing import Self

_QUOTED_LENGTH = 80
_MAX_CANDIDATES = 500
_MAX_SUBJECTS = 8


class CelError(Exception):
    """`line` and `column` count from 1, in code points."""

    offset: int | None = None
    source: str = ""

    def __init__(self, message: str, offset: int | None = None) -> None:
        self.message = message
        self.offset = offset

    @property
    def line(self) -> int:
        return self.source.count("\n", 0, self.offset or 0) + 1

    @property
    def column(self) -> int:
        offset = self.offset or 0
        return offset - self.source.rfind("\n", 0, offset)

    @property
    def hint(self) -> str:
        return ""

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.message}{self.hint}"


class CompileError(CelError):
    """The source is not a well-formed, well-typed expression within the limits."""


class EvaluationError(CelError):
    """The expression has no value for these bindings."""

    subjects: tuple[object, ...] = ()
    """The values being read when it failed, innermost first: the map or list that lacked the
    key, then the current item of each enclosing macro."""

    def looking_at(self, subject: object) -> Self:
        # Bounded, since the error of a bound variable is raised again at each use.
        if len(self.subjects) < _MAX_SUBJECTS:
            self.subjects += (subject,)
        return self


class MissingError(EvaluationError):
    """The expression read something that is not there."""

    key: str = ""
    present: Collection[object] = ()

    @property
    def hint(self) -> str:
        return suggestion(self.key, self.present)


class CostError(CelError):
    """The evaluation, or the budget that it draws on, ran past its limit."""


class TimeLimitError(CostError):
    """Regular expressions used too much processor time. A retry may succeed."""


class CancelledError(CelError):
    """The budget was cancelled. Unrelated to asyncio's exception of this name."""


def shorten(text: str) -> str:
    """Truncate a user's text for quoting in a message."""
    return text if len(text) <= _QUOTED_LENGTH else text[:_QUOTED_LENGTH] + "..."


def suggestion(name: str, known: Collection[object]) -> str:
    """The clause that proposes the nearest known name, or nothing if none is near."""
    if not name or len(name) > _QUOTED_LENGTH:
        return ""
    candidates = {
        candidate.lower(): candidate
        for candidate in islice(known, _MAX_CANDIDATES)
        if isinstance(candidate, str) and len(candidate) <= _QUOTED_LENGTH
    }
    nearest = get_close_matches(name.lower(), candidates, n=1, cutoff=0.65)
    return f"; did you mean '{candidates[nearest[0]]}'?" if nearest else ""
