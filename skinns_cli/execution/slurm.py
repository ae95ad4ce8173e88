"""Submitting a study to Slurm: preparation, an array of shards, and a closing job."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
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
    cluster: Options = {}  # the first job's, since a job can wait only for one on its own cluster
    pattern = str(logs).replace("%", "%%")  # sbatch would expand %j and the like

    def queue(name: str, line: str, options: Options) -> None:
        named: Options = {"job-name": f"skinns-{name}", "output": f"{pattern}/{name}-%j.log"}
        try:
            ids[name], chosen = _sbatch(logs, name, line, named | options | cluster)
        except UserError as error:
            raise UserError(f"{error}\n{_cancelled(list(ids.values()), cluster)}") from None
        cluster["clusters"] = chosen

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
    names_gpu = any(map(asks_for_gpu, given.items()))
    if not gpu and (settings.cpu_partition or not names_gpu):
        given = {k: v for k, v in given.items() if "gpu" not in k and not asks_for_gpu((k, v))}
    if not gpu and settings.cpu_partition:
        given["partition"] = settings.cpu_partition
        if settings.gpus:
            given["constraint"] = None  # it describes the GPU nodes
    if gpu and not names_gpu:
        options["gpus-per-node"] = 1
    options |= {"time": settings.minutes, "nodes": 1, "ntasks": 1}
    # Without the last, the dependents of a failed job stay in the queue for ever.
    options |= {"open-mode": "append", "kill-on-invalid-dep": "yes"}
    # sbatch takes only one way to ask for CPUs, and one to ask for memory.
    if not given.get("cpus-per-gpu"):
        options["cpus-per-task"] = settings.workers
    if not (given.get("mem-per-cpu") or given.get("mem-per-gpu")):
        options["mem"] = f"{settings.memory_gb}G"
    return options | given


def _sbatch(logs: Path, name: str, line: str, options: Options) -> tuple[str, str | None]:
    """Write the job's file and submit it. Return its id, and its cluster if sbatch chose one."""
    directives = [f"#SBATCH {flag}" for flag in _flags(options, _quoted)]
    lines = ["#!/bin/sh", *directives, f"exec {line}", ""]
    script = logs / f"{name}-{fingerprint(lines)}.sh"
    write_text(script, "\n".join(lines))
    # Variables such as SBATCH_PARTITION outrank the file, and only the command line outranks them.
    command = ["sbatch", "--parsable", *_flags(options), str(script)]
    environment = {key: value for key, value in os.environ.items() if key != "SBATCH_WAIT"}
    ended = subprocess.run(command, capture_output=True, text=True, env=environment)
    if ended.returncode or not (found := re.search(r"^(\d+)(?:;(.+))?$", ended.stdout, re.M)):
        said = (ended.stderr or ended.stdout).strip()
        raise UserError(f"Slurm refused {script}. Check the `slurm` settings.\n{said}")
    return found[1], found[2]


def _cancelled(ids: list[str], cluster: Options) -> str:
    """Cancel the jobs, and say what is left."""
    command = ["scancel", *_flags(cluster), *ids]
    if ids and subprocess.run(command, capture_output=True).returncode:
        return f"The earlier jobs could not be cancelled. Run `{shlex.join(command)}`."
    return "So nothing is queued."


def _flags(options: Options, spelled: Callable[[str], str] = str) -> list[str]:
    return [
        f"--{key}" + ("" if value is True else f"={spelled(str(value))}")
        for key, value in options.items()
        if value is not None and value is not False
    ]


def _quoted(value: str) -> str:
    return f'"{value}"' if re.search(r"[\s#']", value) else value
