"""Sends a request to a registry, in a slot of its host and authenticated, and retries it.

A slot is held only while a request is under way, never during the wait before a retry.
"""

import asyncio
import math
import random
import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

from discovery_controller.concurrency.backoff import exponential_backoff
from discovery_controller.ocm.config import HttpSettings
from discovery_controller.ocm.storage.oci.auth import Authenticator
from discovery_controller.ocm.storage.oci.metrics import AccessMetrics
from discovery_controller.ocm.storage.oci.rate_limit import HostPace, PreemptedError
from discovery_controller.ocm.storage.oci.redirects import RedirectFollower, status_text
from discovery_controller.ocm.storage.oci.transport import (
    BrokenError,
    RegistryRequest,
    Response,
    TimedOutError,
)
from discovery_controller.ocm.storage.store import AbsentError, ReadError

# One retry covers a keep-alive connection that the server has just closed. An answer that breaks
# off three times is not going to arrive.
_BROKEN_RETRIES = 2
# After this long the failure is reported, so that it reaches the status. The work queue goes on
# retrying.
_BUDGET_SECONDS = 60.0
_MAX_RETRY_AFTER = 3600.0


class PausedError(ReadError):
    """Nothing was sent, because the registry has asked this account to wait."""


class Exchange:
    def __init__(
        self,
        route: RedirectFollower,
        authenticator: Authenticator,
        pace: HostPace,
        longest_wait: float,
        metrics: AccessMetrics,
    ) -> None:
        self.route = route
        self.pace = pace
        self._authenticator = authenticator
        self._patience = max(longest_wait, min(route.settings.max_wait, _BUDGET_SECONDS))
        self._metrics = metrics

    async def get(self, request: RegistryRequest, repository: str | None, tenant: str) -> Response:
        """The 200 response, or a `ReadError`. With no repository, no challenge is answered."""
        settings = self.route.settings
        allowed = math.inf if settings.max_retries is None else settings.max_retries
        made, spent = 0, 0.0
        while True:
            outcome, took = await self._attempt(request, repository, tenant)
            if isinstance(outcome, Response):
                return outcome
            if isinstance(outcome, BrokenError):
                allowed = min(allowed, _BROKEN_RETRIES)
            elif not isinstance(outcome, TimedOutError) and not _is_retried(outcome.status or 0):
                raise outcome
            asked = outcome.retry_after or 0.0
            wait = max(asked, backoff(made, settings))
            spent += took + wait
            out_of_time = spent > max(_BUDGET_SECONDS, 5 * self._patience if asked else 0)
            if made >= allowed or out_of_time or asked > self._patience:
                attempts = f", after {made + 1} attempts" if made else ""
                raise ReadError(
                    f"{outcome}{attempts}", status=outcome.status, retry_after=outcome.retry_after
                )
            made += 1
            self._metrics.retries.inc()
            await asyncio.sleep(wait)

    async def _attempt(
        self, request: RegistryRequest, repository: str | None, tenant: str
    ) -> tuple[Response | ReadError, float]:
        """The outcome, and the seconds that it took once it had a slot."""
        account = self._authenticator.account
        while True:
            with suppress(PreemptedError):
                async with self.pace.turn(tenant):
                    # A pause may have begun while this request waited for its slot.
                    if not self.pace.pause_left(account):
                        started = time.monotonic()
                        try:
                            return await self._send(request, repository), 0.0
                        except ReadError as error:
                            return error, time.monotonic() - started
            pause = self.pace.pause_left(account)
            if pause > self._patience:
                raise PausedError(_rate_limited(429, pause), status=429, retry_after=pause)
            await asyncio.sleep(pause)

    async def _send(self, request: RegistryRequest, repository: str | None) -> Response:
        if repository is None:
            response, from_token_service = await self.route.send(request, None), False
        else:
            response, from_token_service = await self._authenticator.send(request, repository)
        status = response.status
        if status == 200:
            self.pace.served(response.sent_at)
            return response

        asked = None
        if _is_retried(status):
            asked = parse_retry_after(response.headers.get("Retry-After"))
        problem = status_text(status) if asked is None else _rate_limited(status, asked)
        if status == 429:
            self.pace.rate_limited(response.sent_at)
            if asked and repository is not None:
                self.pace.pause(self._authenticator.account, asked)
        if from_token_service:
            problem += f" from the token service {response.url.origin()}"
        elif not self.route.is_registry(response.url):
            problem += f" from {response.url.origin()}, where the registry redirects to"
        if status in (401, 403):
            # Registries also give these statuses for a repository that does not exist.
            problem += ": denied or absent"
        absent = status == 404 and not from_token_service
        raise (AbsentError if absent else ReadError)(problem, status=status, retry_after=asked)


def _rate_limited(status: int, seconds: float) -> str:
    return f"{status_text(status)} with Retry-After {math.ceil(seconds)}s"


def _is_retried(status: int) -> bool:
    return status in (408, 429) or status >= 500


def backoff(retries_made: int, settings: HttpSettings) -> float:
    wait = exponential_backoff(retries_made, base=0.25, cap=math.inf) * random.uniform(0.9, 1.1)
    return min(max(wait, settings.min_wait), settings.max_wait)


def parse_retry_after(header: str | None) -> float | None:
    """Seconds from now, whether the header counts seconds or names a date."""
    if header is None:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            date = parsedate_to_datetime(header)
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return min(seconds, _MAX_RETRY_AFTER) if seconds > 0 else None
