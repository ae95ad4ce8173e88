"""The option study, as the runner sees it. Torch and pandas are imported only when needed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from skinns_cli.common.config import described
from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import Manifest
from skinns_cli.common.settings import paths_in
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.execution.batch import FitBatch
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.settings import SlurmSettings
from skinns_cli.execution.status import StudyStatus
from skinns_cli.execution.store import RollingFits
from skinns_cli.execution.tasks import Task
from skinns_cli.extensions.user_files import helper_files
from skinns_cli.market.sources import locate
from skinns_cli.pipeline.study import Request, Study
from skinns_cli.study.folder import EXPERIMENT, StudyFolder
from skinns_cli.study.planning.prepare import prepare_span, prepare_study
from skinns_cli.study.settings import (
    UNDERLYING,
    ScheduleSettings,
    StudySettings,
    parse_windows,
    sweep_points,
)
from skinns_cli.study.windows.span import Span

_WORKER_COST = 30  # a few fits of a span are done before a worker would have imported torch


class OptionConfig(StudySettings):
    evaluation: EvaluationSettings = EvaluationSettings()
    slurm: SlurmSettings = SlurmSettings()


class OptionStudy(Study):
    settings: OptionConfig

    command, fit_command = EXPERIMENT, "roll"
    settings_class, evaluation_key = OptionConfig, "evaluation"

    @classmethod
    def of(cls, root: Path, settings: OptionConfig) -> Self:
        if settings.data.secid is None and (underlyings := settings.sweep.get(UNDERLYING)):
            data = settings.data.model_copy(update={"secid": underlyings[0]})
            settings = settings.model_copy(update={"data": data})
        is_daily = settings.schedule.design == "daily"
        return cls(root, settings.for_one_day() if is_daily else settings)

    def inputs(self, request: Request) -> list[Path]:
        files: list[Path] = []
        for _, point in sweep_points(self._for(request)):
            files += locate(point.data).files()
            for path in filter(Path.is_file, paths_in(point.model_dump())):
                files += [path, *helper_files(path)] if path.suffix == ".py" else [path]
        return list(dict.fromkeys(files))

    def check(self, request: Request) -> None:
        if isinstance(request.windows, str):
            parse_windows(request.windows)
        if request.models != () or self.settings.knowledge or self.settings.external:
            from skinns_cli.study.planning.catalogue import requested_specs

            requested_specs(self._for(request), request.models)

    def plan(
        self, request: Request, earlier: Manifest | None, progress: Progress
    ) -> tuple[Manifest, list[FitBatch]]:
        before, settings = StudyFolder(self.root, earlier or {}), self._for(request)
        models, overwrite = request.models, request.overwrite
        if isinstance(days := request.windows, Span):
            content, planned = prepare_span(settings, before, models, days, overwrite, progress)
        else:
            content, planned = prepare_study(settings, before, models, days, overwrite, progress)
        if not planned:
            return content, []
        from skinns_cli.study.planning.batches import option_batches

        return content, option_batches(settings, before.anew(), planned)

    def fit(self, request: Request, tasks: Sequence[Task], progress: Progress) -> None:
        if isinstance(request.windows, Span) and sum(task.cost for task in tasks) < _WORKER_COST:
            from skinns_cli.study.worker import fit_here

            fit_here(task.run for task in tasks)
        else:
            super().fit(request, tasks, progress)

    def pretrain(self, request: Request, progress: Progress) -> list[tuple[str, dict[str, float]]]:
        if request.models == ():
            return []
        from skinns_cli.study.planning.catalogue import requested_specs
        from skinns_cli.study.planning.pretrain import pretrain

        return pretrain(requested_specs(self._for(request), request.models), request.jobs, progress)

    def listed(self, manifest: Manifest) -> list[RollingFits]:
        folder = StudyFolder(self.root, manifest)
        return [folder.fits(model) for model in folder.listed]

    def evaluate(self, manifest: Manifest, into: Path) -> None:
        from skinns_cli.evaluation.daily import evaluate_days
        from skinns_cli.evaluation.evaluate import evaluate
        from skinns_cli.study.results.collect import collect, collect_days, write_predictions

        folder = StudyFolder(self.root, manifest)
        if not any(StudyStatus([folder.fits(model)]).done for model in folder.models):
            raise UserError(f"{self.root} holds no fit with test quotes. Run `skinns roll` first.")
        listed, evaluation = described(self.settings), self.settings.evaluation
        if self.settings.schedule.design == "daily":
            evaluate_days(collect_days(folder, listed), into, evaluation)
        else:
            evaluate(collect(folder, listed), into, evaluation)
        if self.settings.predictions:
            write_predictions(folder, into / "predictions.parquet")

    def report(self, results: Path, into: Path) -> Path:
        from skinns_cli.report.build import build_report

        return build_report(results, into)

    def _for(self, request: Request) -> OptionConfig:
        """A span has no sweep, no hold-out and no predictions."""
        if not isinstance(request.windows, Span):
            return self.settings
        schedule = ScheduleSettings(train_months=self.settings.schedule.train_months)
        changes = {"sweep": {}, "schedule": schedule, "predictions": False}
        return self.settings.model_copy(update=changes)
