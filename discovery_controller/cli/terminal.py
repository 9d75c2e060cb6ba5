"""Prints results and notes. Descriptors are untrusted, so control characters are escaped."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

import click

# Controls, line separators, and the marks that reorder text.
_INVISIBLE = "\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
_UNSAFE = re.compile(f"[\x00-\x1f\ud800-\udfff{_INVISIBLE}]")
_UNSAFE_IN_DATA = re.compile(f"[{_INVISIBLE}]")


class Failure(click.ClickException):
    """The command could not find its answer."""

    def __init__(self, *lines: str) -> None:
        super().__init__("\n".join(map(printable, lines)))


class InputError(Failure):
    """An argument or a file of the user's is wrong."""

    exit_code = 2


def printable(text: str) -> str:
    """Returns the text on one line, with control characters written as escapes."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class Paint:
    """Makes text printable, and styles it if stdout is a terminal and NO_COLOR is not set."""

    def __init__(self) -> None:
        self._coloured = is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")

    def __call__(self, text: object, **style: Any) -> str:
        safe = printable(str(text))
        return click.style(safe, **style) if self._coloured and style and safe else safe

    def component(self, name: str, version: str) -> str:
        return self(name, bold=True) + self(f":{version}", fg="cyan")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def print_lines(lines: Iterable[str]) -> None:
    """Prints text for people, in the terminal's encoding. Other characters become escapes."""
    encoding = sys.stdout.encoding
    _write(f"{line}\n".encode(encoding, "backslashreplace") for line in lines)


def print_data(text: str) -> None:
    """Prints text for programs, as UTF-8 whatever the locale."""
    _write([text.encode()])


def print_json(value: object) -> None:
    import orjson

    text = orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()
    print_data(_UNSAFE_IN_DATA.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None] | None]:
    """Shows a bar if stderr is a terminal, and gives the function that updates it."""
    if not is_terminal(sys.stderr):
        yield None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

    with Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("versions"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(printable(title), total=None)
        yield lambda fetched, known: bar.update(task, completed=fetched, total=known)


def _write(chunks: Iterable[bytes]) -> None:
    try:
        for chunk in chunks:
            rest = memoryview(chunk)
            while rest:  # An unbuffered stdout may take only a part.
                rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        # Otherwise the interpreter fails again when it flushes at exit.
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise Failure(f"cannot write the result: {error.strerror}") from None
