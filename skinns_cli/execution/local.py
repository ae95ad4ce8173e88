"""Running tasks on this machine, one single-threaded worker a core."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from functools import cache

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
    # Huge pages make fresh memory cheaper to touch. Before glibc 2.35 this is ignored.
    "GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),
}


def available_cores() -> int:
    """The cores that this process may use, by affinity and by container quota."""
    return int(loky.cpu_count())


def run_tasks(tasks: Sequence[Task], jobs: int | None, title: str, progress: Progress) -> None:
    """Run `tasks` in their order, as far as their dependencies and the data that they share allow.

    One job also runs in a fresh worker, so its arithmetic is that of any other number of jobs.
    """
    if not tasks:
        return
    # A pool for each worker, so that a task can be sent to the one that holds its data.
    workers = [
        loky.ProcessPoolExecutor(
            1, initializer=_follow_parent, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
        )
        for _ in range(min(jobs or available_cores(), len(tasks)))
    ]
    try:
        with progress.track(title, sum(task.cost for task in tasks)) as advance:
            _drain(tasks, workers, advance)
    except loky.BrokenProcessPool as error:
        raise UserError(
            "A worker was killed, perhaps for lack of memory. Finished work is kept: run the "
            "same command again, with fewer --jobs if memory is short."
        ) from error
    finally:
        for worker in workers:
            worker.shutdown(kill_workers=True)


def _drain(
    tasks: Sequence[Task], workers: Sequence[Executor], advance: Callable[[float], None]
) -> None:
    waiting, idle = list(tasks), list(workers)
    unfinished = {task.name for task in tasks}
    running: dict[Future, tuple[Executor, Task]] = {}
    held: dict[Executor, Hashable] = {}
    while waiting or running:
        while idle and (ready := [task for task in waiting if unfinished.isdisjoint(task.after)]):
            worker = idle.pop()
            task = _next_task(ready, held.pop(worker, None), set(held.values()))
            waiting.remove(task)
            held[worker], running[worker.submit(_run, task.run)] = task.reads, (worker, task)
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            future.result()
            worker, finished = running.pop(future)
            idle.append(worker)
            unfinished.remove(finished.name)
            advance(finished.cost)


def _next_task(ready: Sequence[Task], own: Hashable, others: set[Hashable]) -> Task:
    """A worker keeps to the data that it has read, and joins another only when none is left."""
    return min(
        ready, key=lambda task: 0 if task.reads in (own, None) else 1 + (task.reads in others)
    )


def _run(work: Callable[[], object]) -> None:
    _freeze_imports()
    work()


@cache
def _freeze_imports() -> None:
    """loky collects garbage after most tasks, which would walk all of torch's objects each time."""
    gc.freeze()


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and exit as soon as it is gone, however it died."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
