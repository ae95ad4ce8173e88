"""`skinns surface`, as the runner sees it. Torch and pandas are imported only when needed."""

from functools import cached_property
from pathlib import Path
from typing import Self

from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import Manifest
from skinns_cli.execution.batch import FitBatch
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.store import RollingFits
from skinns_cli.market.filter_settings import TrainingFilters
from skinns_cli.market.summary import LINES_SHOWN
from skinns_cli.pipeline.options import OptionConfig, OptionStudy
from skinns_cli.pipeline.study import Request
from skinns_cli.study.folder import SURFACES, StudyFolder
from skinns_cli.study.settings import ScheduleSettings, Variant
from skinns_cli.study.windows.span import Span
from skinns_cli.surface_study.folder import refused, unfitted

_EVERY_DAY = ScheduleSettings(design="daily", holdout="none", days_ahead=())
_UNUSED = ("schedule", "sweep", "windows", "external", "predictions", "gradient_experiment")


class SurfaceStudy(OptionStudy):
    """A request's `windows` are days, written FIRST..LAST. Either may be empty."""

    command = fit_command = SURFACES

    @classmethod
    def of(cls, root: Path, settings: OptionConfig) -> Self:
        for key in _UNUSED:
            if getattr(settings, key) not in (OptionConfig.model_fields[key].default, _EVERY_DAY):
                raise UserError(f"`skinns surface` fits each day alone, and takes no `{key}`.")
        if settings.training.filters != TrainingFilters():
            raise UserError("`skinns surface` takes no `training.filters`. Use `data.filters`.")
        data = settings.data
        if "bad_days" not in data.model_fields_set:
            data = data.model_copy(update={"bad_days": "skip"})
        models = settings.models or (Variant(name="Surface", base="Surface"),)
        changes = {"data": data, "models": models, "schedule": _EVERY_DAY}
        return cls(root, settings.model_copy(update=changes).for_one_day())

    def check(self, request: Request) -> None:
        from skinns_cli.study.planning.catalogue import requested_specs

        _span(request)
        specs = requested_specs(self.settings, None)
        if len(self.settings.models) > 1 or any(spec.needs_more_than_a_day() for spec in specs):
            raise UserError(
                "`skinns surface` takes one model that needs only a day's quotes. Set `models` to "
                "one such as Surface, Surface+HSV or SVI."
            )

    def plan(
        self, request: Request, earlier: Manifest | None, progress: Progress
    ) -> tuple[Manifest, list[FitBatch]]:
        from skinns_cli.study.planning.batches import option_batches
        from skinns_cli.surface_study.prepare import prepare_surfaces
        from skinns_cli.surface_study.tables import day_tables

        before = StudyFolder(self.root, earlier or {})
        content, planned = prepare_surfaces(
            self.settings, before, _span(request), request.overwrite, request.jobs, progress
        )
        return content, [
            batch
            for item in planned
            for batch in option_batches(self.settings, before.anew(), [item], day_tables)
        ]

    def listed(self, manifest: Manifest) -> list[RollingFits]:
        listed = []
        for model in StudyFolder(self.root, manifest).listed:
            folder = StudyFolder(self.root, manifest)  # which holds one panel at a time
            panel_hash = folder.panel(model.reads.panel).summary.hash
            key = model.label, model.key, model.windows, panel_hash
            if key not in self._fits:
                self._fits[key] = folder.fits(model)
            listed.append(self._fits[key])
        return listed

    @cached_property
    def _fits(self) -> dict[object, RollingFits]:
        """Kept, since listing an underlying's fits hashes each of its days."""
        return {}

    def shortfall(self, manifest: Manifest, request: Request, asked: list[RollingFits]) -> str:
        folder, left_out = StudyFolder(self.root, manifest), refused(manifest)
        if request.shard.count > 1:  # which fails only for its own fits
            return super().shortfall(manifest, request, asked)
        for model, fits in zip(folder.listed, self.listed(manifest), strict=True):
            left_out += unfitted(folder.anew(), model, fits)
        if not left_out:
            return ""
        more = len(left_out) - LINES_SHOWN
        lines = [*map(str, sorted(left_out)[:LINES_SHOWN]), *[f"and {more:,} more"] * (more > 0)]
        return "\n  ".join(["Left out, as results/quality.csv also says:", *lines])

    def evaluate(self, manifest: Manifest, into: Path) -> None:
        from skinns_cli.surface_study.results import write_surfaces

        write_surfaces(StudyFolder(self.root, manifest), self.listed(manifest), into)

    def report(self, results: Path, into: Path) -> Path:
        import pandas as pd

        from skinns_cli.report.surface.page import build_surface_report
        from skinns_cli.study.stored import stored_fit
        from skinns_cli.surface_study.tables import quoted_volatilities

        folder = StudyFolder.open(self.root)
        first = folder.listed[0]
        dates, closes = folder.panel(first.reads.panel).series("vix")

        def quoted(underlying: str, date: pd.Timestamp) -> pd.DataFrame:
            return quoted_volatilities(stored_fit(folder, first.model, f"{date:%F}", underlying))

        vix = pd.Series(closes, dates) if len(dates) else None
        styles = {
            model.swept_value: folder.anew().panel(model.reads.panel).summary.exercise_note
            for model in folder.listed
        }
        is_simulated = folder.manifest["data"]["simulated"]
        return build_surface_report(results, into, is_simulated, vix, quoted, styles)


def _span(request: Request) -> Span:
    first, _, last = str(request.windows or "").partition("..")
    return Span.parse(first or None, last or None)
