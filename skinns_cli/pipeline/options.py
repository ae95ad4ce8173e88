"""The option study, as the runner sees it. Torch and pandas are imported only when needed."""

from pathlib import Path

from skinns_cli.common.config import Tree, described
from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import Manifest
from skinns_cli.common.settings import paths_in
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.execution.batch import FitBatch
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.settings import SlurmSettings
from skinns_cli.execution.status import StudyStatus
from skinns_cli.execution.store import RollingFits
from skinns_cli.extensions.user_files import helper_files
from skinns_cli.market.sources import locate
from skinns_cli.models.settings import OptionTraining
from skinns_cli.pipeline.study import Request, Study
from skinns_cli.study.folder import EXPERIMENT, StudyFolder
from skinns_cli.study.prepare import prepare
from skinns_cli.study.settings import StudySettings, parse_windows, sweep_points


class OptionConfig(StudySettings):
    evaluation: EvaluationSettings = EvaluationSettings()
    slurm: SlurmSettings = SlurmSettings()


class OptionStudy(Study):
    settings: OptionConfig

    command, fit_command = EXPERIMENT, "roll"
    settings_class, evaluation_key = OptionConfig, "evaluation"

    @staticmethod
    def with_stored_defaults(training: Tree, stored: Tree) -> Tree:
        implied = OptionTraining.implied_recipe
        return {"recipe": implied(training) or implied(stored)} | training

    def inputs(self) -> list[Path]:
        files: list[Path] = []
        for _, point in sweep_points(self.settings):
            files += locate(point.data).files()
            for path in filter(Path.is_file, paths_in(point.model_dump())):
                files += [path, *helper_files(path)] if path.suffix == ".py" else [path]
        return list(dict.fromkeys(files))

    def check(self, request: Request) -> None:
        if isinstance(request.windows, str):
            parse_windows(request.windows)
        if request.models != () or self.settings.knowledge or self.settings.external:
            from skinns_cli.study.plan import requested_specs

            requested_specs(self.settings, request.models)

    def plan(
        self, request: Request, earlier: Manifest | None, progress: Progress
    ) -> tuple[Manifest, list[FitBatch]]:
        content, planned = prepare(
            self.settings,
            StudyFolder(self.root, earlier or {}),
            request.models,
            request.windows,
            request.overwrite,
            progress,
        )
        if not planned:
            return content, []
        from skinns_cli.study.batches import option_batches

        return content, option_batches(self.settings, self.root, planned)

    def pretrain(self, request: Request, progress: Progress) -> list[tuple[str, dict[str, float]]]:
        if request.models == ():
            return []
        from skinns_cli.study.plan import requested_specs
        from skinns_cli.study.pretrain import pretrain

        return pretrain(requested_specs(self.settings, request.models), request.jobs, progress)

    def listed(self, manifest: Manifest) -> list[RollingFits]:
        return [model.fits(self.root) for model in StudyFolder(self.root, manifest).listed]

    def evaluate(self, manifest: Manifest, into: Path) -> None:
        from skinns_cli.evaluation.evaluate import evaluate
        from skinns_cli.study.results import collect, write_predictions

        folder = StudyFolder(self.root, manifest)
        if not any(StudyStatus([model.fits(self.root)]).done for model in folder.models):
            raise UserError(f"{self.root} holds no fit with test months. Run `skinns roll` first.")
        evaluate(collect(folder, described(self.settings)), into, self.settings.evaluation)
        if self.settings.predictions:
            write_predictions(folder, into / "predictions.parquet")

    def report(self, results: Path, into: Path) -> Path:
        from skinns_cli.report.build import build_report

        return build_report(results, into)
