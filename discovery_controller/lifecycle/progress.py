"""The outcome of a pass: what it waits for, and how to poll for a change."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

NAMED = 10
ORPHAN_INSTEAD = (
    "or leave the objects in place: set deletePolicy to Orphan, or the annotation delete-policy: "
    "orphan on those that have their own"
)

# One request, whose answer says whether the obstacle has changed.
Probe = Callable[[], Awaitable[bool]]


class Obstacle(NamedTuple):
    description: str
    probe: Probe


@dataclass(frozen=True, slots=True)
class Progress:
    """The outcome of a pass that raised no error."""

    state: Literal["done", "waiting", "failed", "blocked"]
    """`failed`: an object reports that it will not become ready. `blocked`: deleting is unsafe
    or refused, and nothing more is touched until that changes."""
    message: str
    waiting_for: tuple[str, ...] = ()
    """The first ten objects in the way, each with the cause."""
    next_reapply: datetime | None = None
    _probes: tuple[Probe, ...] = field(default=(), repr=False, compare=False)


def held_up(
    state: Literal["waiting", "failed", "blocked"],
    headline: str,
    obstacles: Sequence[Obstacle],
    way_out: str = "",
) -> Progress:
    named = tuple(obstacle.description for obstacle in obstacles[:NAMED])
    more = "; and more" if len(obstacles) > NAMED else ""
    # Poll the last obstacle most often: it was sent last, so it tends to clear last.
    probes = (obstacles[-1].probe, *(each.probe for each in obstacles[:-1][:NAMED]))
    message = f"{headline}: {'; '.join(named)}{more}"
    return Progress(state, f"{message}. {way_out}" if way_out else message, named, None, probes)
