"""Dividing the planned models' windows into the batches that workers fit."""

from functools import partial

from skinns_cli.execution.batch import FitBatch
from skinns_cli.study.folder import StudyFolder, gradient_fits
from skinns_cli.study.gradients import gradient_experiment
from skinns_cli.study.planning.plan import PlannedModel
from skinns_cli.study.scoring.assessment import assess
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.windows.schedule import BLOCK_SIZE, quotes_in
from skinns_cli.study.worker import Assessment, PanelFile, Work

# Scoring grows with the quotes. At this many training quotes it costs as much as NN's training.
_QUOTES_PER_COST = 300_000


def option_batches(
    settings: StudySettings,
    folder: StudyFolder,
    planned: list[PlannedModel],
    assessment: Assessment | None = None,
) -> list[FitBatch]:
    """Block by block, so that a worker reads a block's quotes once for all its models."""
    assessment = assessment or partial(assess, predictions=settings.predictions)
    placed = [pair for item in planned for pair in _batches(item, folder, settings, assessment)]
    batches = [batch for _, batch in sorted(placed, key=lambda pair: pair[0])]
    if settings.gradient_experiment and not any(item.listing.span for item in planned):
        fits = gradient_fits(folder.root)
        batches.insert(0, FitBatch([fits], gradient_experiment, fits.cost))
    return batches


def _batches(
    item: PlannedModel, folder: StudyFolder, settings: StudySettings, assessment: Assessment
) -> list[tuple[tuple[str, int], FitBatch]]:
    """One model's batches, each with the panel and the block that it reads."""
    listing, reads = item.listing, item.listing.reads
    fits, splits, panel = folder.fits(listing), folder.splits(listing), folder.panel(reads.panel)
    quotes = {number: quotes_in(panel, split.train) for number, split in splits.items()}
    parents = {name: folder.fits(parent.listing) for name, parent in item.parents.items()}
    ancestors = tuple(folder.root / ancestor.listing.fits_folder for ancestor in item.ancestors)
    whole, narrow = (
        PanelFile(folder.root / name, folder.panel(name).summary.hash)
        for name in (reads.panel, reads.training_panel)
    )
    placed = []
    for windows in fits.by_block().values():
        work = Work(
            item.spec,
            whole,
            narrow,
            splits={number: splits[number] for number in windows},
            parents={name: parent.only(windows) for name, parent in parents.items()},
            device=item.spec.device_alone(settings.device) if listing.span else settings.device,
            assessment=assessment,
        )
        cost = sum(listing.cost + quotes[number] / _QUOTES_PER_COST for number in windows)
        block = (reads.panel, (windows[0] - 1) // BLOCK_SIZE)
        batch = FitBatch([fits.only(windows)], work, cost, ancestors, settings.predictions, block)
        placed.append((block, batch))
    return placed
