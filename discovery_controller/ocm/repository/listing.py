"""Turns tags into versions.

A tag that reads like a version need not hold one: it may be an alias, or another artifact. Only
its manifest tells, so the newest version is found by looking from the top until one is real.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress, starmap
from typing import NamedTuple

from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.ocm.repository.errors import NotFoundError
from discovery_controller.ocm.repository.source import FEW_TAGS, RepositoryReader, rank_of
from discovery_controller.ocm.semver import Version
from discovery_controller.ocm.storage.store import Requester

_INSPECTORS = 16


class _Candidate(NamedTuple):
    version: Version
    tag: str
    source: RepositoryReader


async def all_versions(
    sources: Sequence[RepositoryReader], name: str, caller: Requester
) -> list[str]:
    """Newest first. Of versions with equal precedence, such as two builds, one is kept."""
    merged, _ = await _candidates(sources, name, caller)
    candidates = list(merged)
    real = await map_concurrently(
        lambda each: _is_real(each, name, caller), candidates, limit=_INSPECTORS
    )
    found = (each.version for each in compress(candidates, real))
    return [version.text for version in dict.fromkeys(found)]


async def newest_version(
    sources: Sequence[RepositoryReader],
    name: str,
    caller: Requester,
    accept: Callable[[Version], bool] | None,
) -> str | None:
    merged, count = await _candidates(sources, name, caller)
    accepted = (each for each in merged if accept is None or accept(each.version))

    def following() -> _Candidate | None:
        return next(accepted, None)

    while candidate := following() if count <= FEW_TAGS else await caller.off_loop(following):
        if await _is_real(candidate, name, caller):
            return candidate.version.text
    return None


async def _is_real(candidate: _Candidate, name: str, caller: Requester) -> bool:
    return await candidate.source.version_at(name, candidate.tag, caller) == candidate.version.text


async def _candidates(
    sources: Sequence[RepositoryReader], name: str, caller: Requester
) -> tuple[Iterator[_Candidate], int]:
    """The highest first, and how many there are."""
    rankings: list[Iterator[_Candidate]] = []
    absences: list[NotFoundError] = []
    count = 0
    for source in sources:
        try:
            ranked = await source.ranked(name, caller)
        except NotFoundError as absence:
            absences.append(absence)
        else:
            rankings.append(starmap(partial(_Candidate, source=source), ranked))
            count += len(ranked)
    if not rankings:
        raise NotFoundError.everywhere(absences)
    return heapq.merge(*rankings, key=lambda each: rank_of(each.version), reverse=True), count
