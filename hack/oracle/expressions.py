"""A seeded generator of expressions: mostly well typed, with some slips of every sort."""

import random
import re

from hack.oracle.templates import FORMS, LEAVES, TEXTS

_HOLE = re.compile(r"\$([a-z0-9_]+)(?::([a-z]+))?|@")
_OPERATOR = re.compile(r" (?:[-+*/%<>?]|[<>=!]=|&&|\|\||in) |^[-!]")
_KINDS = sorted(FORMS)
_TYPOS = "()[]{}.,?:!-'\"`\\ \n_e0u"


def _choices(listed: str) -> list[str]:
    return [choice.strip() for choice in listed.split(";")]


def mutate(rng: random.Random, text: str, alphabet: str) -> str:
    """Insert, replace or drop one character."""
    at = rng.randrange(len(text) + 1)
    return text[:at] + rng.choice(["", rng.choice(alphabet)]) + text[at + rng.randrange(2) :]


def generate(seed: int, count: int) -> list[str]:
    generator = _Generator(random.Random(seed))
    found: dict[str, None] = {}
    while len(found) < count:
        found[generator.whole()] = None
    return list(found)


class _Generator:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._forms = {kind: _choices(listed) for kind, listed in FORMS.items()}
        self._leaves = {kind: _choices(listed) for kind, listed in LEAVES.items()}
        self._leaves["dyn"] = [
            leaf
            for leaves in self._leaves.values()
            for leaf in leaves
            if leaf.startswith(("labels.", "resource.", "component.")) and "?" not in leaf
        ]

    def whole(self) -> str:
        rng = self._rng
        kind = rng.choice([*_KINDS, "bool", "bool", "string", "int", "list"])
        text = self._fill(rng.choice(self._forms[kind]), rng.choice((0, 1, 1, 2, 2, 3)), {})
        return mutate(rng, text, _TYPOS) if rng.random() < 0.03 else text

    def _fill(self, form: str, depth: int, scope: dict[str, str]) -> str:
        variable = self._rng.choice("xyz")

        def fill(hole: re.Match[str]) -> str:
            if hole[0] == "@":
                return variable
            inner = {**scope, variable: hole[2]} if hole[2] else scope
            return self._expression(hole[1], depth, inner)

        return _HOLE.sub(fill, form)

    def _expression(self, kind: str, depth: int, scope: dict[str, str]) -> str:
        rng = self._rng
        if kind in TEXTS:
            starts, alphabet = TEXTS[kind]
            text = rng.choice(_choices(starts))
            for _ in range(rng.randrange(3)):
                text = mutate(rng, text, alphabet)
            return repr(text)
        if kind != "any" and kind not in self._forms:
            return rng.choice(self._leaves[kind])
        luck = rng.random()
        if kind == "any" or luck < 0.01:
            kind = rng.choice(_KINDS)
        elif luck < 0.05:
            kind = "dyn"
        usable = [name for name, held in scope.items() if held in (kind, "dyn")]
        if usable and rng.random() < 0.4:
            return self._use(rng.choice(usable), kind, scope)
        if depth == 0 or rng.random() < 0.25:
            return rng.choice(self._leaves[kind])
        form = rng.choice(self._forms[kind])
        if rng.random() < 0.1:
            bound = rng.choice(("int", "string", "dyn", "map"))
            form = rng.choice(
                (f"$bool ? ${kind} : ${kind}", f"cel.bind(@, ${bound}, ${kind}:{bound})")
            )
        text = self._fill(form, depth - 1, scope)
        # A few are left open, to exercise precedence.
        return f"({text})" if _OPERATOR.search(form) and rng.random() < 0.95 else text

    def _use(self, variable: str, kind: str, scope: dict[str, str]) -> str:
        if scope[variable] != "dyn":
            return variable
        ways = {
            "bool": ("has({}.digest)", "({}.type == 'ociImage')", "({}.extraIdentity.os != '')"),
            "string": ("{}.name", "{}.version", "{}.access.imageReference"),
            "optional": ("{}.?digest", "{}.?labels[0].value"),
            "records": ("{}.labels", "{}.component.resources"),
        }
        return self._rng.choice(ways.get(kind, ("{}", "{}", "{}.name"))).format(variable)
