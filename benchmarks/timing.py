"""Timing rivals in one process, on one core."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ROUNDS = 3


@contextmanager
def one_core() -> Iterator[None]:
    """Pin this thread, and for good any that it starts. Only Linux can."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def warm_seconds(*calls: Callable[[], object]) -> list[float]:
    """Each call's least CPU time. They take turns, so that a slow spell falls on all alike."""
    rounds = [[_seconds(call) for call in calls] for _ in range(_ROUNDS)]
    return [min(seconds) for seconds in zip(*rounds, strict=True)]


def _seconds(call: Callable[[], object]) -> float:
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    if cpu > 1.05 * wall + 0.005:
        raise RuntimeError(f"{call} ran on more than one core: {cpu:.3f} s of CPU in {wall:.3f} s")
    return cpu
