"""Errors of the readers. No message quotes the input, because the input may be a Secret."""


class FormatError(ValueError):
    """The input is malformed. `line` counts from 1; `problem` is the message without it."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem if line is None else f"line {line}: {problem}")
        self.problem = problem
        self.line = line


class LimitError(FormatError):
    """The input is past a stated limit, which the message names."""
