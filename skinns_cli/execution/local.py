"""Running tasks on this machine, one single-threaded worker a core."""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

import loky

from skinns_cli.common.errors import UserError
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.tasks import Task

_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # By default glibc hands large blocks back at once, and each step faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}


def available_cores() -> int:
    """The cores that this process may use, by affinity and by container quota."""
    return int(loky.cpu_count())


def run_tasks(tasks: Sequence[Task], jobs: int | None, title: str, progress: Progress) -> None:
    """Run `tasks` in their order, as far as their dependencies allow.

    One job also runs in a fresh worker, so its arithmetic is that of any other number of jobs.
    """
    if not tasks:
        return
    workers = min(jobs or available_cores(), len(tasks))
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_follow_parent, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
    )
    try:
        with progress.track(title, sum(task.cost for task in tasks)) as advance:
            _drain(tasks, pool, workers, advance)
    except loky.BrokenProcessPool as error:
        raise UserError(
            "A worker was killed, perhaps for lack of memory. Finished work is kept: run the "
            "same command again, with fewer --jobs if memory is short."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _drain(
    tasks: Sequence[Task],
    pool: loky.ProcessPoolExecutor,
    workers: int,
    advance: Callable[[float], None],
) -> None:
    waiting = list(tasks)
    unfinished = {task.name for task in tasks}
    running: dict[Future, Task] = {}
    while waiting or running:
        while len(running) < workers:
            ready = next((task for task in waiting if unfinished.isdisjoint(task.after)), None)
            if ready is None:
                break
            waiting.remove(ready)
            running[pool.submit(ready.run)] = ready
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            future.result()
            finished = running.pop(future)
            unfinished.remove(finished.name)
            advance(finished.cost)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit as soon as it is gone, however it died."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
