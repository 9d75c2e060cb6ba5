"""Carries RefreshRequests to the Discovery controller, and its answers back.

Only that controller writes a Discovery's status, so it does the walk. Nothing here is durable: a
request that has not ended asks again after a restart. Neither controller waits for the other, so
a hung registry blocks no request's worker and delays no shutdown.
"""

import time
from dataclasses import dataclass

from discovery_controller.api.cached import CachedDiscovery, CachedDiscoveryStatus, StoredPayload
from discovery_controller.catalogs.roots import RESOLVING
from discovery_controller.runtime import (
    Context,
    Key,
    Manager,
    ReconcileError,
    Result,
    TerminalError,
    Trigger,
)
from discovery_controller.runtime.manager.manager import one_for

Answer = Result | TerminalError


@dataclass(slots=True)
class _Ask:
    uid: str
    discovery: Key
    first_seen: float
    payload_before: StoredPayload | None
    begun: bool = False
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
        """Make the Discovery walk again, unless this request has asked already."""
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

    def begin(self, discovery: Key) -> float | None:
        """Note that a run starts, which serves the requests so far. Return the newest's time."""
        asks = self._unanswered.get(discovery, {}).values()
        for ask in asks:
            ask.begun = True
        return max((ask.first_seen for ask in asks), default=None)

    def answer(
        self,
        discovery: CachedDiscovery,
        ctx: Context[CachedDiscoveryStatus],
        outcome: Result | ReconcileError,
    ) -> None:
        """Give a run's stored outcome to the requests that came before it began."""
        if outcome.reason in ("Superseded", RESOLVING):
            return
        for request, ask in list(self._unanswered.get(discovery.key, {}).items()):
            if ask.begun:
                ask.answer = _answer_for(ask, outcome, ctx.status)
                self._take_off(request, ask)
                self.wake_request.fire(request)

    def _take_off(self, request: Key, ask: _Ask) -> None:
        asks = self._unanswered.get(ask.discovery, {})
        asks.pop(request, None)
        if not asks:
            self._unanswered.pop(ask.discovery, None)


def _answer_for(
    ask: _Ask, outcome: Result | ReconcileError, status: CachedDiscoveryStatus
) -> Answer:
    if isinstance(outcome, ReconcileError):
        return TerminalError(outcome.reason, outcome.message)
    if outcome.reason == "Suspended":
        return TerminalError(outcome.reason, f"Discovery {ask.discovery} is suspended")
    if status.stored_payload == ask.payload_before:
        return Result.done(
            reason="Unchanged", message=f"the result of Discovery {ask.discovery} is the same"
        )
    return Result.done(reason="Refreshed", message=outcome.message)
