"""For showing that a value is freed at once, and not by some later garbage collection."""

import gc
from contextlib import contextmanager


class Large(dict):
    """Stands for a large value, and can be referred to weakly."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__


@contextmanager
def no_collections():
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
