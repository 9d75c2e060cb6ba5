"""How recently a tag must have been checked for a Discovery's walk to trust it.

The answer follows from the stored state and not from what woke the reconcile, so merged or lost
events cannot change it. A retry of the same work keeps its first answer, and with it whatever
the failed walk fetched. Times are on the `time.monotonic()` clock.
"""

from collections.abc import Hashable
from datetime import timedelta
from typing import NamedTuple

from discovery_controller.api import Discovery
from discovery_controller.catalogs.roots import ResolvedComponent
from discovery_controller.concurrency.lru import LruCache
from discovery_controller.runtime import Key

# A new Discovery trusts tags this old, so that those applied together share their requests.
_NEW_DISCOVERY_SECONDS = 30.0
# After this long, or the cache's time to live if that is longer, a retry checks the tags again.
# Otherwise a walk that fails on a broken descriptor would never see the corrected push.
_LONGEST_RETRY_SECONDS = 600.0
_REMEMBERED_PUSHES = 4096


class _Answer(NamedTuple):
    about: Hashable
    not_before: float
    expires: float


class Freshness:
    def __init__(self, cache_ttl: timedelta) -> None:
        self._ttl = cache_ttl.total_seconds()
        self._lifetime = max(self._ttl, _LONGEST_RETRY_SECONDS)
        self._unfinished: dict[Key, _Answer] = {}
        self._pushes: LruCache[_Answer] = LruCache(max_entries=_REMEMBERED_PUSHES)

    def not_before(
        self,
        discovery: Discovery,
        resolved: ResolvedComponent,
        now: float,
        refresh_seen: float | None = None,
    ) -> float:
        metadata = discovery.metadata
        work = metadata.uid, metadata.generation, resolved.root, str(resolved.digest)
        answer = self._unfinished.get(discovery.key)
        if answer is None or answer.about != work or answer.expires <= now:
            bounds = [now - self._ttl, self._by_generation(discovery, now)]
            if _pushed_again(discovery, resolved):
                bounds.append(self._push_first_seen(resolved, now))
            if answer is not None:
                # A retry must not accept older tags than the failed attempt did.
                bounds.append(answer.not_before)
            answer = _Answer(work, max(bounds), now + self._lifetime)
        if refresh_seen is not None and refresh_seen > answer.not_before:
            answer = answer._replace(not_before=refresh_seen)
        self._unfinished[discovery.key] = answer
        return answer.not_before

    def after_push(self, key: Key, resolved: ResolvedComponent, now: float) -> float:
        """A stricter answer, when the walk has shown that the root was pushed again."""
        answer = self._unfinished[key]
        not_before = max(answer.not_before, self._push_first_seen(resolved, now))
        self._unfinished[key] = answer._replace(not_before=not_before)
        return not_before

    def forget(self, key: Key) -> None:
        """Call this when the Discovery has succeeded or is gone."""
        self._unfinished.pop(key, None)

    def _by_generation(self, discovery: Discovery, now: float) -> float:
        status, generation = discovery.status, discovery.metadata.generation
        if status.observed_generation == generation:
            return now - self._ttl
        # A Discovery that never succeeded has its last generation only in its conditions.
        ready = status.condition("Ready")
        tried_another = ready is not None and ready.observed_generation != generation
        if status.observed_generation > 0 or tried_another:
            return now
        return now - _NEW_DISCOVERY_SECONDS

    def _push_first_seen(self, resolved: ResolvedComponent, now: float) -> float:
        """All of a Component's Discoveries get the same time, so each tag is checked once."""
        key, push = resolved.component.key, (resolved.root, str(resolved.digest))
        answer = self._pushes.get(key)
        if answer is None or answer.about != push or answer.expires <= now:
            answer = _Answer(push, now, now + self._lifetime)
            self._pushes.put(key, answer)
        return answer.not_before


def _pushed_again(discovery: Discovery, resolved: ResolvedComponent) -> bool:
    summary = discovery.status.summary
    if summary is None or (summary.root.name, summary.root.version) != resolved.root:
        return False
    return resolved.digest is not None and summary.root.digest != str(resolved.digest)
