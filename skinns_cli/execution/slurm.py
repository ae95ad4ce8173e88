"""Submitting a study to Slurm: preparation, an array of shards, and a closing job."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import write_text
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.settings import Options, SlurmSettings, asks_for_gpu

Command = Sequence[str]


def check(logs: Path) -> None:
    if re.search(r'["\\\x00-\x1f]', str(logs)):
        raise UserError(
            f"Slurm cannot write logs to {logs}, whose path has a double quote, a backslash or a "
            "line break. Choose another --output."
        )
    if not shutil.which("sbatch"):
        raise UserError(
            "--slurm needs Slurm's sbatch, which is not on the PATH. Run this on a login node, "
            "or use --shard K/N with another scheduler."
        )


def submit(
    settings: SlurmSettings, logs: Path, *, prepare: Command, shard: Command, finish: Command | None
) -> dict[str, str]:
    """Queue the jobs and return their ids. `shard` is run with `--shard K/N` appended."""
    ids: dict[str, str] = {}
    pattern = str(logs).replace("%", "%%")  # sbatch would expand %j and the like

    def queue(name: str, line: str, options: Options) -> None:
        options = {"job-name": f"skinns-{name}", "output": f"{pattern}/{name}-%j.log"} | options
        ids[name] = _sbatch(logs, name, line, options, earlier=list(ids.values()))

    without_gpu, count = resources(settings, gpu=False), settings.shards
    queue("prepare", shlex.join(prepare), without_gpu)
    array: Options = {"array": f"1-{count}", "dependency": f"afterok:{ids['prepare']}"}
    array |= {"output": f"{pattern}/fit-%A_%a.log"} | resources(settings, gpu=settings.gpus > 0)
    queue("fit", f'{shlex.join(shard)} --shard "$SLURM_ARRAY_TASK_ID/{count}"', array)
    if finish:
        # After any outcome: a report that shows what failed is worth more than none.
        queue("finish", shlex.join(finish), without_gpu | {"dependency": f"afterany:{ids['fit']}"})
    return ids


def resources(settings: SlurmSettings, gpu: bool) -> Options:
    """The sbatch options of a job that trains on a GPU, or of one that does not."""
    given = dict(settings.options)
    options: Options = settings.model_dump(include={"partition", "account", "qos", "constraint"})
    options |= {"time": settings.minutes, "nodes": 1, "ntasks": 1, "cpus-per-task": settings.cpus}
    # Without the last, the dependents of a failed job stay in the queue for ever.
    options |= {"open-mode": "append", "kill-on-invalid-dep": "yes"}
    if given.keys().isdisjoint({"mem-per-cpu", "mem-per-gpu"}):  # sbatch allows one of the three
        options["mem"] = f"{settings.memory_gb}G"
    if gpu and not any(map(asks_for_gpu, given.items())):
        options["gpus-per-node"] = 1
    options |= given
    if settings.cpu_partition and not gpu:
        options = {k: v for k, v in options.items() if "gpu" not in k and not asks_for_gpu((k, v))}
        options["partition"] = settings.cpu_partition
        options.setdefault("mem", None if "mem-per-cpu" in options else f"{settings.memory_gb}G")
        if settings.gpus:
            options["constraint"] = None  # it describes the GPU nodes
    return options


def _sbatch(logs: Path, name: str, line: str, options: Options, earlier: list[str]) -> str:
    """Write the job's file and submit it. If Slurm refuses it, the `earlier` jobs are cancelled."""
    directives = [
        f"#SBATCH --{key}" + ("" if value is True else f"={_quoted(str(value))}")
        for key, value in options.items()
        if value is not None and value is not False
    ]
    lines = ["#!/bin/sh", *directives, f"exec {line}", ""]
    script = logs / f"{name}-{fingerprint(lines)}.sh"
    write_text(script, "\n".join(lines))
    ended = subprocess.run(["sbatch", script], capture_output=True, text=True)
    if ended.returncode or not (found := re.search(r"Submitted batch job (\d+)", ended.stdout)):
        if earlier:
            subprocess.run(["scancel", *earlier], capture_output=True)
        raise UserError(
            f"Slurm refused {script}, so nothing is queued. Check the `slurm` settings.\n"
            + (ended.stderr or ended.stdout).strip()
        )
    return found[1]


def _quoted(value: str) -> str:
    return f'"{value}"' if re.search(r"[\s#']", value) else value
