"""Carries RefreshRequests to the Discovery controller, and its answers back.

Only that controller writes a Discovery's status, so the walk is its to do. Nothing here is
durable: a request that has not ended asks again after a restart. No one waits on anyone, so a
hung registry holds no request's key and delays no shutdown.
"""

import time
from dataclasses import dataclass

from discovery_controller.api.cached import CachedDiscovery, CachedDiscoveryStatus, StoredPayload
from discovery_controller.runtime import (
    Conflict,
    Context,
    Key,
    LeadershipLost,
    Manager,
    Reconcile,
    Result,
    TerminalError,
    Trigger,
)
from discovery_controller.runtime.manager.manager import one_for
from reconcilers.reporting import SUPERSEDED, SUSPENDED, as_failure

_Reconcile = Reconcile[CachedDiscovery, CachedDiscoveryStatus]
Answer = Result | TerminalError


@dataclass(slots=True)
class _Ask:
    uid: str
    discovery: Key
    first_seen: float
    payload_before: StoredPayload | None
    answer: Answer | None = None


class Refreshes:
    def __init__(self) -> None:
        self.served = False
        """Whether this process runs the Discovery controller."""
        self.wake_discovery = Trigger()
        self.wake_request = Trigger()
        self._by_request: dict[Key, _Ask] = {}
        self._unanswered: dict[Key, dict[Key, _Ask]] = {}

    @classmethod
    def of(cls, manager: Manager) -> "Refreshes":
        return one_for(manager, cls, cls)

    def ask(self, request: Key, uid: str, discovery: CachedDiscovery) -> None:
        """Has the Discovery walk again, unless this request has asked already."""
        known = self._by_request.get(request)
        if known is not None and known.uid == uid:
            return
        self.withdraw(request)
        ask = _Ask(uid, discovery.key, time.monotonic(), discovery.status.stored_payload)
        self._by_request[request] = self._unanswered.setdefault(discovery.key, {})[request] = ask
        self.wake_discovery.fire(discovery.key)

    def answer_to(self, request: Key, uid: str) -> Answer | None:
        ask = self._by_request.get(request)
        return ask.answer if ask is not None and ask.uid == uid else None

    def withdraw(self, request: Key) -> None:
        if (ask := self._by_request.pop(request, None)) is not None:
            self._take_off(request, ask)

    def latest_asked(self, discovery: Key) -> float | None:
        asks = self._unanswered.get(discovery, {}).values()
        return max((ask.first_seen for ask in asks), default=None)

    def answering(self, reconcile: _Reconcile) -> _Reconcile:
        """Wraps a reconcile that stores the status, to answer the asks that came before it."""

        async def answered(
            discovery: CachedDiscovery, ctx: Context[CachedDiscoveryStatus]
        ) -> Result:
            asks = dict(self._unanswered.get(discovery.key, {}))
            try:
                result = await reconcile(discovery, ctx)
            except (Conflict, LeadershipLost):
                raise
            except Exception as error:
                failure = as_failure(error)
                for request, ask in asks.items():
                    self._answer(request, ask, TerminalError(failure.reason, failure.message))
                raise
            if result is SUPERSEDED:
                return result
            for request, ask in asks.items():
                self._answer(request, ask, _answer_for(ask, result, ctx.status))
            return result

        return answered

    def _answer(self, request: Key, ask: _Ask, answer: Answer) -> None:
        if self._by_request.get(request) is ask:
            ask.answer = answer
            self._take_off(request, ask)
            self.wake_request.fire(request)

    def _take_off(self, request: Key, ask: _Ask) -> None:
        asks = self._unanswered.get(ask.discovery, {})
        asks.pop(request, None)
        if not asks:
            self._unanswered.pop(ask.discovery, None)


def _answer_for(ask: _Ask, result: Result, status: CachedDiscoveryStatus) -> Answer:
    if result is SUSPENDED:
        return TerminalError(SUSPENDED.reason, f"Discovery {ask.discovery} is suspended")
    if status.stored_payload == ask.payload_before:
        return Result.done(
            reason="Unchanged", message=f"the result of Discovery {ask.discovery} is the same"
        )
    return Result.done(reason="Refreshed", message=result.message)
