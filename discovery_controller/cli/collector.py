"""Settings of the garbage collector. They are the process's, so only the commands make them."""

import gc

# Descriptors are many objects and hold no cycles. At Python's default of 700, searching them took
# a tenth of a walk's CPU. A far higher number would make each pause longer.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def collect_less_often() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def exempt_start_up() -> None:
    """Keeps modules and models out of later collections, each of which stalls the event loop."""
    gc.freeze()
