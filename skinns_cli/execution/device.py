"""Whether the device that was asked for can be used, and by how many workers."""

import os

from skinns_cli.common.errors import UserError
from skinns_cli.execution.local import available_cores

_BYTES_A_WORKER = 2 << 30  # of the GPU's memory, for CUDA itself and a block of large windows


def workers_for(device: str, jobs: int | None) -> int | None:
    """`jobs`, or the device's default. Refuses a GPU that is not there."""
    if device != "cuda":
        return jobs
    if problem := _gpu_problem():
        raise UserError(f"device is 'cuda', but {problem} Or use --device cpu.")
    return jobs or min(available_cores(), _workers_that_fit())


def _workers_that_fit() -> int:
    """Calibration and most scoring stay on the CPU, so no core is left idle without need."""
    import torch

    return max(1, torch.cuda.mem_get_info()[0] // _BYTES_A_WORKER)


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
