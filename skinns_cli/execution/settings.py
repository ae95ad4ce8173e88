"""What to ask a Slurm cluster for."""

import re
import shlex
from typing import Annotated, Any

from pydantic import Field, field_validator

from skinns_cli.common.settings import Settings, choice

# These end up in a batch script, where anything but a plain name could start a new directive.
Name = Annotated[str, Field(pattern=r"^[\w.,:+@&|-]+$", coerce_numbers_to_str=True)]
Options = dict[str, bool | int | str | None]

_RESERVED = ("array", "chdir", "dependency", "wrap")
_WITHOUT_JOB_ID = ("quiet", "test-only", "wait")  # or with one only after the job has ended


def asks_for_gpu(option: tuple[str, object]) -> bool:
    key, value = option
    return bool(value) and (key.startswith("gpus") or (key == "gres" and "gpu" in str(value)))


class SlurmSettings(Settings):
    shards: int = choice(16, "Array tasks that the fits are packed into.", ge=1, le=1000)
    partition: Name | None = choice(None, "Partition; the cluster's default if unset.")
    cpu_partition: Name | None = choice(None, "Partition of the jobs that need no GPU.")
    account: Name | None = choice(None, "Account to charge.")
    qos: Name | None = choice(None, "Quality of service.")
    constraint: Name | None = choice(None, "Node features to require.")
    minutes: int = choice(120, "Time limit of each job.", ge=1)
    memory_gb: int = choice(8, "Memory of each job; allow 4 for each CPU.", ge=1)
    cpus: int = choice(2, "CPUs of each job, and so its workers.", ge=1)
    gpus: int = choice(0, "GPUs of each shard. One makes it train with CUDA.", ge=0, le=1)
    options: Options = choice(
        {}, "Further sbatch options by their long names, such as `{gres: gpu:1, exclusive: true}`."
    )

    @property
    def workers(self) -> int:
        """The CPUs of a job, however they were asked for."""
        given = self.options.get("cpus-per-gpu") or self.options.get("cpus-per-task")
        return int(str(given)) if str(given).isdecimal() else self.cpus

    @field_validator("options", mode="before")
    @classmethod
    def _by_long_name(cls, given: Any) -> Any:
        """They may also be written as on sbatch's command line."""
        given = shlex.split(given) if isinstance(given, str) else given
        if isinstance(given, list):
            if not all(str(flag).startswith("--") for flag in given):
                raise ValueError("Write each as --name=value, with sbatch's long name")
            given = {k: v if equals else True for k, equals, v in (f.partition("=") for f in given)}
        if not isinstance(given, dict):
            return given
        options = {str(key).lstrip("-").replace("_", "-"): value for key, value in given.items()}
        for key, value in options.items():
            if key in _RESERVED:
                raise ValueError(f"skinns sets --{key} itself. Remove it")
            if key in _WITHOUT_JOB_ID:
                raise ValueError(f"skinns needs each job's id at once. Remove --{key}")
            if not re.fullmatch(r'[a-z][a-z-]+ [^"\\\x00-\x1f]*', f"{key} {value}") or " " in key:
                raise ValueError(
                    f"Give --{key} by its long name, with no quote, backslash or line break"
                )
        if options.get("cpus-per-gpu") and options.get("cpus-per-task"):
            raise ValueError("sbatch takes --cpus-per-gpu or --cpus-per-task. Remove one")
        return options
