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

_WORKERS_ON_A_GPU = 4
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


def workers_for(device: str, jobs: int | None) -> int | None:
    """`jobs`, or the device's default. Refuses a GPU that is not there."""
    if device != "cuda":
        return jobs
    if problem := _gpu_problem():
        raise UserError(f"device is 'cuda', but {problem} Or use --device cpu.")
    return jobs or min(available_cores(), _WORKERS_ON_A_GPU)


def _gpu_problem() -> str:
    """Why torch cannot train on a GPU here, with the remedy; empty if it can."""
    import torch

    other_build = "See 'Choosing a build of torch' in the manual's page on installing."
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA. {other_build}"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU. Unset it, or ask the scheduler for a GPU."
    try:
        # Only a kernel shows whether the driver is recent enough and the build knows the card.
        torch.ones(1, device="cuda").sum().item()
    except RuntimeError as error:
        reason = str(error).splitlines()[0].rstrip(".")
        return f"torch for CUDA {torch.version.cuda} says: {reason}. {other_build}"
    return ""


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
