"""Starting a short command without waiting for the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports. Torch makes half a million objects that live for good."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
