"""`matches`, by RE2.

RE2 is linear in the text, but also in the size of the compiled pattern, which counted repeats make
far larger than its source. How much of that a match really visits cannot be told beforehand. So
a match is charged as cel-go charges it, refused if its worst case is too large, and otherwise
limited by processor time.
"""

import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import re2

from discovery_controller.cel.errors import CostError, EvaluationError, shorten
from discovery_controller.cel.functions import Library
from discovery_controller.cel.meter import Meter
from discovery_controller.cel.types import BOOL, STRING
from discovery_controller.cel.values import describe
from discovery_controller.concurrency.lru import LruCache

# In bytes of text times instructions of the pattern.
_MAX_STEPS = 40_000_000
_UNTIMED_STEPS = 4_096
_SMALL_PATTERN = 128
_MAX_PATTERN_SIZE = 200_000
# What RE2 may use for one pattern and its automaton: the first of these that is enough.
_MEMORY_LIMITS = (1 << 18, 1 << 23)
_CACHE_BYTES = 1 << 25
_MAX_COPIES = 1000  # RE2's own limit on nested repeats
_REPEAT = re.compile(r"(\)|\\E)?\{([0-9]{1,4})(?:,([0-9]{0,4}))?\}")

library = Library()


class _Pattern(NamedTuple):
    regex: Any  # None if it does not compile
    instructions: int
    problem: str
    memory: int
    search_briefly: Callable[[bytes], object] | None = None


# Each pattern is counted at the size that its automaton may grow to.
_cache: LruCache[_Pattern] = LruCache(_CACHE_BYTES)
_cache_lock = threading.Lock()


@library.function("matches", STRING, STRING, result=BOOL, member=True, cost=None, takes_meter=True)
@library.function("matches", STRING, STRING, result=BOOL, cost=None, takes_meter=True)
def _matches(meter: Meter, text: str, source: str) -> bool:
    meter.fuel -= 2 + (len(text) + 4) * (len(source) + 1) / 64
    if meter.fuel < 0:
        meter.refill()
    with _cache_lock:
        pattern = _cache.get(source)
    if pattern is None:
        pattern = meter.timed(_compile_once, source)
    if pattern.regex is None:
        raise EvaluationError(f"invalid regular expression {describe(source)}: {pattern.problem}")
    data = text.encode()
    steps = len(data) * pattern.instructions
    if steps <= _UNTIMED_STEPS:
        return (pattern.search_briefly or pattern.regex.search)(data) is not None
    if steps > _MAX_STEPS:
        raise CostError(
            f"cost limit exceeded: the pattern {describe(source)} is too large "
            f"for a text of {len(data):,} bytes"
        )
    return meter.timed(pattern.regex.search, data) is not None


def _compile_once(source: str) -> _Pattern:
    pattern = _compile(source)
    with _cache_lock:
        _cache.put(source, pattern, pattern.memory)
    return pattern


def _too_large(source: str) -> bool:
    """Estimate the worst case before compiling: RE2 checks memory late, and time not at all."""
    if len(source) > _MAX_PATTERN_SIZE // 4:
        return True
    size = 4 * len(source) + 1000 * (source.count("\\p") + source.count("\\P"))
    if "(?" in source:
        size += 200 * source.count("-")  # a range may be case-folded
    optional, copies = source.count("?"), 1
    for repeat in _REPEAT.finditer(source):
        least, most = int(repeat[2]), int(repeat[3] or repeat[2])
        size += most
        optional += max(0, most - least)
        if repeat[1]:
            copies = min(copies * max(1, most), _MAX_COPIES)
    # A run of optional parts takes quadratic time, again for each copy of the group around it.
    return size > _MAX_PATTERN_SIZE or optional**2 * copies > _MAX_STEPS


def _compile(source: str) -> _Pattern:
    if _too_large(source):
        raise CostError(f"cost limit exceeded: the pattern {describe(source)} is too large")
    for memory in _MEMORY_LIMITS:
        options = re2.Options()
        options.log_errors = False
        options.never_capture = True
        options.max_mem = memory
        try:
            regex = re2.compile(source.encode(), options)
        except re2.error as error:
            problem = shorten(error.args[0].decode(errors="replace"))
            if "too large" not in problem:
                return _Pattern(None, 0, problem, _MEMORY_LIMITS[0])
        else:
            re2.purge()  # its cache is bounded by count alone
            if regex.programsize > _SMALL_PATTERN or memory != _MEMORY_LIMITS[0]:
                return _Pattern(regex, regex.programsize, "", memory)
            return _Pattern(regex, regex.programsize, "", 2 * memory, _as_set(source, options))
    raise CostError(f"cost limit exceeded: the pattern {describe(source)} is too large")


def _as_set(source: str, options: Any) -> Callable[[bytes], object] | None:
    """An RE2 set of this one pattern, which searches a short text in less than half the time.

    Long texts do not use it: a set has no fallback for when its automaton runs out of memory.
    """
    patterns = re2.Set.SearchSet(options)
    try:
        patterns.Add(source.encode())
        patterns.Compile()
    except re2.error:
        return None  # A set needs a little more of the memory allowed.
    search: Callable[[bytes], object] = patterns.Match
    return search
