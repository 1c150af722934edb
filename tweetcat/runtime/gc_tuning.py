"""Garbage collector settings for batch processing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def raise_gc_threshold() -> Iterator[None]:
    """Run the cycle collector rarely: a batch's objects hold no reference cycles, so scanning them wastes time."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
