"""Where a pass has stopped, and the cheapest way to learn that another is worthwhile."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

NAMED = 10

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
    state: Literal["waiting", "failed", "blocked"], headline: str, obstacles: Sequence[Obstacle]
) -> Progress:
    named = tuple(obstacle.description for obstacle in obstacles[:NAMED])
    more = "; and more" if len(obstacles) > NAMED else ""
    # All must go before the next step, and the last to be sent tends to be the last to go.
    probes = (obstacles[-1].probe, *(each.probe for each in obstacles[:-1][:NAMED]))
    return Progress(state, f"{headline}: {'; '.join(named)}{more}", named, None, probes)
