"""Submitting a study to Slurm: preparation, an array of shards, and a closing job."""

import shutil
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import submitit

from skinns_cli.common.errors import UserError
from skinns_cli.execution.settings import SlurmSettings

Command = Sequence[str]


def submit(
    settings: SlurmSettings,
    logs: Path,
    *,
    prepare: Command,
    shard: Command,
    finish: Command | None,
) -> dict[str, str]:
    """Queue the jobs and return their ids. `shard` is run with `--shard K/N` appended."""
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError(
            "--slurm needs Slurm's sbatch and srun, which are not on the PATH. Run this on a "
            "login node, or use --shard K/N with another scheduler."
        )
    count = settings.shards
    shards = [[*shard, "--shard", f"{number}/{count}"] for number in range(1, count + 1)]
    ids = {"prepare": _queue("prepare", [prepare], settings, logs)}
    ids["fit"] = _queue("fit", shards, settings, logs, f"afterok:{ids['prepare']}", settings.gpus)
    if finish:
        # After any outcome: a report that shows what failed is worth more than none.
        ids["finish"] = _queue("finish", [finish], settings, logs, f"afterany:{ids['fit']}")
    return ids


def _queue(
    name: str,
    jobs: Sequence[Command],
    settings: SlurmSettings,
    logs: Path,
    dependency: str | None = None,
    gpus: int = 0,
) -> str:
    executor = submitit.SlurmExecutor(logs)
    optional = settings.model_dump(include={"partition", "account", "qos", "constraint"})
    optional |= {"dependency": dependency, "gpus_per_node": gpus}
    executor.update_parameters(
        job_name=f"skinns-{name}",
        time=settings.minutes,
        mem=f"{settings.memory_gb}G",
        cpus_per_task=settings.cpus,
        stderr_to_stdout=True,
        # Slurm 22.05 does not pass --cpus-per-task from sbatch on to srun.
        srun_args=[f"--cpus-per-task={settings.cpus}"],
        # Without this, the dependents of a failed job stay in the queue for ever.
        additional_parameters={"kill-on-invalid-dep": "yes"},
        **{key: value for key, value in optional.items() if value},
    )
    try:
        queued = executor.submit_array([partial(subprocess.check_call, job) for job in jobs])
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"Slurm refused the job. Check the `slurm` settings.\n{error}") from error
    return str(queued[0].job_id).partition("_")[0]
