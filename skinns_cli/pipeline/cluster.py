"""Handing a study to Slurm, as jobs that run our own commands."""

import sys

import yaml

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import write_text
from skinns_cli.common.settings import fingerprint
from skinns_cli.execution import slurm
from skinns_cli.execution.settings import asks_for_gpu
from skinns_cli.pipeline import runner
from skinns_cli.pipeline.study import Request, Study


def submit(study: Study, request: Request, publish: bool = True) -> dict[str, str]:
    """Queue the jobs, and return their ids by name.

    They read a copy of the settings, so editing the config meanwhile is safe.
    """
    if request.shard.count > 1:
        raise UserError("--slurm makes its own shards. Drop --shard, and set slurm.shards.")
    runner.check_folder(study)
    study.inputs(request)
    study.check(request)
    logs = study.root.resolve() / "slurm"
    slurm.check(logs)
    # Asking for a GPU in any one way asks for it in all.
    asked = study.settings.slurm
    on_gpu = study.settings.device == "cuda" or asked.gpus > 0
    on_gpu |= any(map(asks_for_gpu, asked.options.items()))
    resources = asked.model_copy(update={"gpus": int(on_gpu)})
    changes = {"slurm": resources, "device": "cuda" if on_gpu else "cpu"}
    settings = study.settings.model_copy(update=changes)
    config = logs / f"settings-{fingerprint(settings)}.yaml"
    write_text(
        config,
        yaml.safe_dump(settings.model_dump(mode="json", exclude_unset=True), sort_keys=False),
    )

    def command(*words: str) -> list[str]:
        folder = ["--config", str(config), "--output", str(logs.parent)]
        return [sys.executable, "-m", "skinns_cli", *words, *folder]

    selection = ["--jobs", str(request.jobs or resources.workers)]
    selection += [f"--models={','.join(request.models)}"] if request.models else []
    selection += ["--windows", request.windows] if isinstance(request.windows, str) else []
    return slurm.submit(
        resources,
        logs,
        prepare=command("prepare", study.command, *selection, *["--overwrite"] * request.overwrite),
        shard=command(study.fit_command, *selection),
        finish=command("report") if publish else None,
    )
