"""A seeded generator of questions about versions and constraints."""

import random
import re

from hack.oracle.expressions import mutate

_NUMBERS = ("0", "0", "0", "1", "1", "1", "2", "2", "3", "10", "01")
_PRERELEASES = ("0", "1", "10", "rc.1", "rc.2", "rc.1.0", "alpha", "x", "a-b", "01", str(2**64))
_OPERATORS = ("", "", "=", "!=", ">", "<", ">=", "<=", "=>", "=<", "~", "~>", "^", "^")
_TYPOS = "019.xX*v-+ ,|<=>~^\t"
# The Go library reads a bar as part of a number, and so garbles a range that touches one.
_RANGE_AT_A_BAR = re.compile(r"\|\S+\s+-\s|\s-\s+\S*\|")


def generate(seed: int, count: int) -> list[dict[str, str]]:
    rng = random.Random(seed)
    questions: list[dict[str, str]] = []
    while len(questions) < count:
        version = _slip(rng, _version(rng))
        if rng.random() < 0.15:
            questions.append({"version": version, "other": _slip(rng, _version(rng))})
        elif not _RANGE_AT_A_BAR.search(constraint := _slip(rng, _constraint(rng))):
            questions.append({"version": version, "constraint": constraint})
    return questions


def _slip(rng: random.Random, text: str) -> str:
    return mutate(rng, text, _TYPOS) if rng.random() < 0.1 else text


def _version(rng: random.Random, wildcards: tuple[str, ...] = ()) -> str:
    numbers = rng.choices(_NUMBERS + wildcards, k=rng.choice((1, 2, 3, 3, 3)))
    if rng.random() < 0.01:
        numbers[-1] = str(2**64 - rng.randrange(2))
    prerelease = f"-{rng.choice(_PRERELEASES)}" if rng.random() < 0.25 else ""
    build = "+b.01" if rng.random() < 0.1 else ""
    return rng.choice(("", "", "", "v")) + ".".join(numbers) + prerelease + build


def _term(rng: random.Random) -> str:
    wildcards = ("x", "X", "*")
    if rng.random() < 0.12:
        return f"{_version(rng, wildcards)} - {_version(rng, wildcards)}"
    return rng.choice(_OPERATORS) + rng.choice(("", "", " ")) + _version(rng, wildcards)


def _constraint(rng: random.Random) -> str:
    groups = [
        rng.choice((" ", ",", ", ", " , ")).join(
            _term(rng) for _ in range(rng.choice((1, 1, 2, 3)))
        )
        for _ in range(rng.choice((1, 1, 1, 2, 3)))
    ]
    return rng.choice((" || ", "||")).join(groups)
