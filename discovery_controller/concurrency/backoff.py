"""The delay before a retry."""

# This is far past any cap, and far below the exponent at which a float overflows.
_LARGEST_EXPONENT = 64


def exponential_backoff(retries: int, *, base: float, cap: float) -> float:
    """Return `base` for the first retry, doubled for each of `retries` made, up to `cap`."""
    return min(base * 2.0 ** min(retries, _LARGEST_EXPONENT), cap)
