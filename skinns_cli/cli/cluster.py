"""Turning commands of our own into Slurm jobs."""

import sys
from collections.abc import Sequence
from pathlib import Path

import yaml
from pydantic import BaseModel

from skinns_cli.common.files import write_text
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution.settings import SlurmSettings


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
