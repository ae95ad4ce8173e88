"""Fitting the portfolio study here or on Slurm, publishing it, and saying how far it has come."""

from collections import Counter
from pathlib import Path
from typing import Any

from skinns_cli.cli import cluster
from skinns_cli.cli.configuration import output_folder, resolve
from skinns_cli.cli.progress import ConsoleProgress, clock
from skinns_cli.common.config import described
from skinns_cli.common.errors import UserError
from skinns_cli.common.files import lock
from skinns_cli.common.ownership import rewriting
from skinns_cli.execution.local import available_cores, workers_for
from skinns_cli.execution.settings import SlurmSettings
from skinns_cli.execution.tasks import Shard
from skinns_cli.portfolio.folder import EXPERIMENT, Census, PortfolioFolder
from skinns_cli.portfolio.settings import PortfolioSettings

_FAILURES_SHOWN = 10


class PortfolioExperiment(PortfolioSettings):
    slurm: SlurmSettings = SlurmSettings()


def open_portfolio(
    config: str | None, output: Path | None, changes: dict[str, Any]
) -> tuple[PortfolioExperiment, PortfolioFolder]:
    root = output_folder(config, output)
    return resolve(PortfolioExperiment, EXPERIMENT, config, root, changes), PortfolioFolder(root)


def fit(
    settings: PortfolioExperiment,
    folder: PortfolioFolder,
    shard: Shard,
    jobs: int | None,
    overwrite: bool,
) -> None:
    from skinns_cli.portfolio.prepare import prepare
    from skinns_cli.portfolio.roll import roll

    jobs, progress = workers_for(settings.device, jobs), ConsoleProgress()
    plan = prepare(settings, folder, overwrite, progress)
    roll(settings, folder, plan, shard, jobs, progress)
    census = folder.census(plan)
    print(f"{census.done} fits done, in {folder.root}")
    if census.missing:
        print("Other shards are unfinished. The last to finish writes the report.")
    elif census.finished_series:
        publish(folder.root, {})
    if census.failures:
        raise UserError("\n".join([f"{len(census.failures)} fits failed.", *_failures(census)]))


def submit(
    settings: PortfolioExperiment,
    folder: PortfolioFolder,
    shard: Shard,
    jobs: int | None,
    overwrite: bool,
) -> None:
    from skinns_cli.portfolio.prepare import prepare

    settings = cluster.for_cluster(settings, shard)
    prepare(settings, folder, overwrite, ConsoleProgress())  # seconds, so no job of its own
    command = ["portfolio", "--jobs", str(jobs or settings.slurm.cpus)]
    cluster.submit(
        settings, settings.slurm, folder.root, prepare=[], shard=command, finish=[["report"]]
    )


def publish(root: Path, changes: dict[str, Any]) -> None:
    """Write results/ and report/ from the fits that the folder holds."""
    from skinns_cli.evaluation.portfolio import evaluate_portfolio
    from skinns_cli.portfolio.results import Tracks
    from skinns_cli.report.portfolio import build_portfolio_report

    if changes:
        raise UserError(
            f"{root} holds a portfolio study. To change {', '.join(changes)}, use "
            f"`skinns portfolio --output {root}`, which fits only what is missing."
        )
    with lock(root / ".results.lock"):
        settings, folder = open_portfolio(None, root, {})
        plan = folder.plan()
        census = folder.census(plan)
        if not census.finished_series:
            raise UserError(f"{root} holds no network fitted on every window. See `skinns status`.")
        summary = plan.data.model_dump() | {
            "windows": len(plan.windows),
            "width": settings.training.width,
            "unfinished": census.missing + len(census.failures),
            "settings": [row | {"choice": row["value"]} for row in described(settings)],
        }
        tracks = Tracks(settings, folder, plan)
        with rewriting(root / "results") as fresh:
            evaluate_portfolio(tracks, fresh, settings.cost_bps, summary)
        print(f"Results: {root / 'results'}")
        with rewriting(root / "report") as fresh:
            page = build_portfolio_report(root / "results", fresh)
        print(f"Report: {root / 'report' / page.name}")


def status(root: Path) -> None:
    folder = PortfolioFolder(root)
    census = folder.census(folder.plan())
    print(f"{census.done} done, {census.missing} missing, {len(census.failures)} failed.")
    for line in _failures(census):
        print(line)
    if census.missing and census.done:
        cores = available_cores()
        left = clock(census.seconds / census.done * census.missing / cores)
        print(f"Time left: about {left} on {cores} cores.")


def _failures(census: Census) -> list[str]:
    counts, first = Counter(series for series, _ in census.failures), {}
    for (series, window), reason in reversed(census.failures.items()):
        first[series] = f"window {window}: {reason}"
    return [
        f"  {series.model}, {series.layers} layers, seed {series.seed}: {count} failed, from "
        f"{first[series]}"
        for series, count in counts.most_common(_FAILURES_SHOWN)
    ]
