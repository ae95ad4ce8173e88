"""Dividing the planned models' windows into the batches that workers fit."""

from functools import partial
from pathlib import Path

from skinns_cli.execution.batch import FitBatch
from skinns_cli.study.folder import gradient_fits
from skinns_cli.study.gradients import gradient_experiment
from skinns_cli.study.plan import PlannedModel
from skinns_cli.study.schedule import BLOCK_SIZE
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.worker import fit_windows

_QUOTES_AT_ONCE = 14_000_000  # training rows, which keep a worker under 4 GB
# Scoring grows with the quotes. At this many training quotes it costs as much as NN's training.
_QUOTES_PER_COST = 300_000


def option_batches(
    settings: StudySettings, root: Path, planned: list[PlannedModel]
) -> list[FitBatch]:
    """Block by block, so that a worker reads a block's quotes once for all its models."""
    parts = [(item, windows) for item in planned for windows in _together(item, root, settings)]
    parts.sort(key=lambda part: (part[0].panel, (part[1][0] - 1) // BLOCK_SIZE))
    batches = [
        FitBatch(
            [item.listing.fits(root).only(windows)],
            partial(fit_windows, item, root, settings.device, settings.predictions),
            sum(
                item.listing.cost + item.windows[w].train_quotes / _QUOTES_PER_COST for w in windows
            ),
            tuple(ancestor.listing.fits(root).folder for ancestor in item.ancestors),
            settings.predictions,
        )
        for item, windows in parts
    ]
    if settings.gradient_experiment and not any(item.listing.span for item in planned):
        fits = gradient_fits(root)
        batches.insert(0, FitBatch([fits], gradient_experiment, fits.cost))
    return batches


def _together(planned: PlannedModel, root: Path, settings: StudySettings) -> list[list[int]]:
    """The windows that train together: a block on a CPU, and on a GPU all that memory allows."""
    groups: list[list[int]] = []
    room = 0
    for windows in planned.listing.fits(root).by_block().values():
        quotes = BLOCK_SIZE * max(planned.windows[number].train_quotes for number in windows)
        if settings.device == "cpu" or quotes > room:
            groups.append([])
            room = _QUOTES_AT_ONCE
        groups[-1] += windows
        room -= quotes
    return groups
