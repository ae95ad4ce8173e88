"""Turning commands of our own into Slurm jobs."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import BaseModel

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import write_text
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.settings import SlurmSettings
from skinns_cli.execution.tasks import Shard

S = TypeVar("S", bound=BaseModel)


def for_cluster(settings: S, shard: Shard) -> S:
    """The settings with `device` and `slurm.gpus` in agreement: either one asks for a GPU."""
    if shard.count > 1:
        raise UserError("--slurm makes its own shards. Drop --shard, and set slurm.shards.")
    given = dict(settings)
    on_gpu = given["device"] == "cuda" or given["slurm"].gpus > 0
    slurm = given["slurm"].model_copy(update={"gpus": int(on_gpu)})
    return settings.model_copy(update={"slurm": slurm, "device": "cuda" if on_gpu else "cpu"})


def submit(
    settings: BaseModel,
    slurm_settings: SlurmSettings,
    output: Path,
    *,
    prepare: Sequence[Sequence[str]],
    shard: Sequence[str],
    finish: Sequence[Sequence[str]],
) -> None:
    """Each command runs on a copy of the settings, so editing the config meanwhile is safe."""
    from skinns_cli.execution import slurm

    logs = output.resolve() / "slurm"
    config = logs / f"settings-{fingerprint(settings)}.yaml"
    write_text(config, yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False))

    def complete(command: Sequence[str]) -> list[str]:
        study = ["--config", str(config), "--output", str(logs.parent)]
        return [sys.executable, "-m", "skinns_cli", *command, *study]

    jobs = slurm.submit(
        slurm_settings,
        logs,
        prepare=[complete(command) for command in prepare],
        shard=complete(shard),
        finish=[complete(command) for command in finish],
    )
    print(f"Submitted {', '.join(f'{name} as job {job}' for name, job in jobs.items())}.")
    print(f"Logs: {logs}")
    print(f"Follow it with: skinns status --output {output}")
