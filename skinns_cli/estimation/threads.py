"""The numbers of threads, for work that runs in the user's own process."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy  # noqa: F401  # so that its BLAS is loaded before it is looked for
import torch
from threadpoolctl import ThreadpoolController

BLAS = ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """Use one thread, as a decorator or in a `with`, and then restore the caller's number.

    Our tensors are too small to gain from more. On shared cores, threads that wait for each other
    make a fit many times slower. One thread also makes results independent of the machine's size.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with BLAS.limit(limits=1):
            yield
    finally:
        torch.set_num_threads(threads)
