"""What to ask a Slurm cluster for."""

from typing import Annotated

from pydantic import Field

from skinns_cli.common.settings import Settings, choice

# These end up in a batch script, where anything but a plain name could start a new directive.
Name = Annotated[str, Field(pattern=r"^[\w.,:+@&|-]+$", coerce_numbers_to_str=True)]


class SlurmSettings(Settings):
    shards: int = choice(16, "Array tasks that the fits are packed into.", ge=1, le=1000)
    partition: Name | None = choice(None, "Partition; the cluster's default if unset.")
    account: Name | None = choice(None, "Account to charge.")
    qos: Name | None = choice(None, "Quality of service.")
    constraint: Name | None = choice(None, "Node features to require.")
    minutes: int = choice(120, "Time limit of each job.", ge=1)
    memory_gb: int = choice(8, "Memory of each job; allow 4 for each CPU.", ge=1)
    cpus: int = choice(2, "CPUs of each job, and so its workers.", ge=1)
    gpus: int = choice(0, "GPUs of each shard. One makes it train with CUDA.", ge=0, le=1)
