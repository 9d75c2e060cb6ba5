"""Label selectors, matched locally to tell whether a filtered watch will report an object."""

import re
from collections.abc import Callable, Mapping

from discovery_controller.runtime.errors import ConfigurationError

DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"

_Test = Callable[[Mapping[str, str]], bool]

_TERM = re.compile(
    r"""\s*(?:
        !\s*(?P<absent>[\w./-]+)
      | (?P<key>[\w./-]+)(?:
            \s+(?P<set_op>in|notin)\s*\((?P<values>[\w.,\s-]*)\)
          | \s*(?P<op>==|=|!=)\s*(?P<value>[\w.-]*)
          | \s*(?P<order>[<>])\s*(?P<bound>\d+)
        )?
    )\s*(?:,(?=.)|$)""",
    re.VERBOSE | re.ASCII,
)


class LabelSelector:
    """Kubernetes' string syntax, such as `shard=a,tier in (web,db),!legacy`."""

    def __init__(self, text: str | None) -> None:
        self._tests: list[_Test] = []
        rest = (text or "").strip()
        while rest:
            term = _TERM.match(rest)
            if term is None:
                raise ConfigurationError(f"the label selector {text!r} is invalid at {rest!r}")
            self._tests.append(_test(term))
            rest = rest[term.end() :]

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(test(labels) for test in self._tests)


def _test(term: re.Match[str]) -> _Test:
    key = term["key"] or term["absent"]
    if term["order"]:
        sign, bound = (1 if term["order"] == ">" else -1), int(term["bound"])
        return lambda labels: (
            labels.get(key, "").isdecimal() and (int(labels[key]) - bound) * sign > 0
        )
    if operator := term["set_op"] or term["op"]:
        values = {value.strip() for value in (term["values"] or term["value"] or "").split(",")}
        wanted = operator not in ("notin", "!=")
        return lambda labels: (labels.get(key) in values) == wanted
    present = term["absent"] is None
    return lambda labels: (key in labels) == present
