"""The option study's config, which composes the settings of the packages that it uses."""

from pathlib import Path
from typing import Any

from skinns_cli.cli.configuration import output_folder, resolve
from skinns_cli.common.config import described
from skinns_cli.common.errors import UserError
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.execution.settings import SlurmSettings
from skinns_cli.study.folder import EXPERIMENT, StudyFolder
from skinns_cli.study.settings import StudySettings


class Experiment(StudySettings):
    evaluation: EvaluationSettings = EvaluationSettings()
    slurm: SlurmSettings = SlurmSettings()


def open_study(
    config: str | None, output: Path | None, changes: dict[str, Any]
) -> tuple[Experiment, StudyFolder]:
    root = output_folder(config, output)
    return resolve(Experiment, EXPERIMENT, config, root, changes), StudyFolder(root)


def open_fitted_study(
    config: str | None, output: Path | None, changes: dict[str, Any]
) -> tuple[Experiment, StudyFolder]:
    """For commands that fit nothing: only `evaluation` can differ from what was remembered."""
    folder = StudyFolder(output_folder(config, output))
    folder.manifest()
    remembered, _ = open_study(None, folder.root, {})
    changed, _ = open_study(None, folder.root, changes)
    for was, now in zip(described(remembered), described(changed), strict=True):
        if was != now and not was["key"].startswith("evaluation."):
            raise UserError(
                f"{folder.root} was fitted with {was['key']}={was['value']}, not {now['value']}. "
                "Use `skinns run` to fit with the new value."
            )
    if config is not None:
        evaluation = open_study(config, folder.root, changes)[0].evaluation
        changed = changed.model_copy(update={"evaluation": evaluation})
    return changed, folder
