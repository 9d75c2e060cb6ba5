"""When a failed request is sent again."""

import random
import time
from datetime import UTC
from email.utils import parsedate_to_datetime

from discovery_controller.ocm.config import HttpSettings

# Past this, the failure is worth more to the user than another attempt: it reaches the status,
# and the work queue goes on retrying.
BUDGET_SECONDS = 60.0
MAX_RETRY_AFTER = 3600.0

_FIRST_WAIT = 0.25


def is_retried(status: int) -> bool:
    return status in (408, 429) or status >= 500


def backoff(retries_made: int, settings: HttpSettings) -> float:
    wait = _FIRST_WAIT * 2.0 ** min(retries_made, 20) * random.uniform(0.9, 1.1)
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
    return min(seconds, MAX_RETRY_AFTER) if seconds > 0 else None
