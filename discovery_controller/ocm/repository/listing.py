"""Turns tags into versions.

A tag that reads like a version need not hold one: it may be an alias, or another artifact. Only
its manifest tells, so the newest version is found by looking from the top until one is real.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.ocm.repository.errors import NotFoundError
from discovery_controller.ocm.repository.source import RepositoryReader
from discovery_controller.ocm.semver import Version
from discovery_controller.ocm.storage.layout import versions_of
from discovery_controller.ocm.storage.store import Requester

_INSPECTORS = 16
_TAGS_ON_LOOP = 500


class _Candidate(NamedTuple):
    version: Version
    tag: str
    source: RepositoryReader


async def all_versions(
    sources: Sequence[RepositoryReader], name: str, caller: Requester
) -> list[str]:
    """Newest first. Of versions with equal precedence, such as two builds, one is kept."""
    candidates = await _candidates(sources, name, caller, None)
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
    for candidate in await _candidates(sources, name, caller, accept):
        if await _is_real(candidate, name, caller):
            return candidate.version.text
    return None


async def _is_real(candidate: _Candidate, name: str, caller: Requester) -> bool:
    return await candidate.source.version_at(name, candidate.tag, caller) == candidate.version.text


async def _candidates(
    sources: Sequence[RepositoryReader],
    name: str,
    caller: Requester,
    accept: Callable[[Version], bool] | None,
) -> list[_Candidate]:
    tags: list[tuple[str, RepositoryReader]] = []
    absences: list[NotFoundError] = []
    for source in sources:
        try:
            tags += [(tag, source) for tag in await source.tags(name, caller)]
        except NotFoundError as absence:
            absences.append(absence)
    if len(absences) == len(sources):
        raise NotFoundError.everywhere(absences)
    if len(tags) <= _TAGS_ON_LOOP:
        return _ranked(tags, accept)
    return await caller.off_loop(lambda: _ranked(tags, accept))


def _ranked(
    tags: Iterable[tuple[str, RepositoryReader]], accept: Callable[[Version], bool] | None
) -> list[_Candidate]:
    candidates = [
        _Candidate(version, tag, source)
        for tag, source in tags
        for version in map(Version.try_parse, versions_of(tag))
        if version is not None and (accept is None or accept(version))
    ]
    # The spelling breaks ties, so that the choice does not depend on a registry's order of tags.
    return sorted(candidates, key=lambda each: (each.version, each.version.text), reverse=True)
