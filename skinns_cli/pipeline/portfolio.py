"""The portfolio study, as the runner sees it. Torch and pandas are imported only when needed."""

from pathlib import Path

from skinns_cli.common.config import described
from skinns_cli.common.errors import UserError
from skinns_cli.common.manifest import Manifest
from skinns_cli.execution.batch import FitBatch
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.settings import SlurmSettings
from skinns_cli.execution.status import StudyStatus
from skinns_cli.execution.store import RollingFits
from skinns_cli.market.sources import named_files
from skinns_cli.pipeline.study import Request, Study
from skinns_cli.portfolio.folder import PortfolioPlan
from skinns_cli.portfolio.settings import PortfolioSettings


class PortfolioConfig(PortfolioSettings):
    slurm: SlurmSettings = SlurmSettings()


class PortfolioStudy(Study):
    settings: PortfolioConfig

    command = fit_command = "portfolio"
    settings_class, evaluation_key = PortfolioConfig, "cost_bps"

    def inputs(self, request: Request) -> list[Path]:
        source = self.settings.data.source
        return named_files(source, "source") if isinstance(source, Path) else []

    def plan(
        self, request: Request, earlier: Manifest | None, progress: Progress
    ) -> tuple[Manifest, list[FitBatch]]:
        from skinns_cli.portfolio.batches import portfolio_batches
        from skinns_cli.portfolio.prepare import prepare

        stored = PortfolioPlan(**earlier) if earlier else None
        plan = prepare(self.settings, self.root, stored, request.overwrite, progress)
        # Workers cache by their settings, and Slurm's options cannot be hashed.
        own = PortfolioSettings(**self.settings.model_dump(exclude={"slurm"}))
        return plan.model_dump(), portfolio_batches(own, self.root, plan)

    def listed(self, manifest: Manifest) -> list[RollingFits]:
        plan = PortfolioPlan(**manifest)
        return [plan.fits(self.root, network) for network in plan.series]

    def evaluate(self, manifest: Manifest, into: Path) -> None:
        from skinns_cli.evaluation.portfolio import evaluate_portfolio
        from skinns_cli.portfolio.results import Tracks

        plan = PortfolioPlan(**manifest)
        statuses = [StudyStatus([fits]) for fits in self.listed(manifest)]
        unfinished = [status.missing + status.failed for status in statuses]
        if all(unfinished):
            raise UserError(
                f"{self.root} holds no network fitted on every window. See `skinns status`."
            )
        summary = plan.data.model_dump() | {
            "windows": len(plan.windows),
            "width": self.settings.training.width,
            "unfinished": sum(unfinished),
            "settings": [row | {"choice": row["value"]} for row in described(self.settings)],
        }
        tracks = Tracks(self.settings, self.root, plan)
        evaluate_portfolio(tracks, into, self.settings.cost_bps, summary)

    def report(self, results: Path, into: Path) -> Path:
        from skinns_cli.report.portfolio import build_portfolio_report

        return build_portfolio_report(results, into)
