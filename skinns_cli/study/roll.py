"""Fitting whatever is missing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from skinns_cli.execution.local import run_tasks, workers_for
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.tasks import Shard, Task
from skinns_cli.study.folder import Entry, StudyFolder
from skinns_cli.study.gradients import run_gradient_experiment
from skinns_cli.study.plan import Planned
from skinns_cli.study.prepare import prepare_fits
from skinns_cli.study.pretrain import pretrain
from skinns_cli.study.schedule import BLOCK_SIZE, as_ranges, by_block
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.worker import Work, is_finished

_QUOTES_AT_ONCE = 14_000_000  # training rows, which keep a worker under 4 GB
# Scoring grows with the quotes. At this many training quotes it costs as much as NN's training.
_QUOTES_PER_COST = 300_000


@dataclass(frozen=True)
class Request:
    """The part of a study that one command asks for."""

    models: Sequence[str] | None = None
    windows: str | None = None
    shard: Shard = field(default_factory=Shard)
    jobs: int | None = None
    overwrite: bool = False


def prepare(
    settings: StudySettings, folder: StudyFolder, request: Request, progress: Progress
) -> list[Planned]:
    """Bring the panel, the manifest and the pre-trained networks up to date."""
    planned = prepare_fits(
        settings, folder, request.models, request.windows, request.overwrite, progress
    )
    pretrain((item.spec for item in planned), request.jobs, progress)
    return planned


def roll(
    settings: StudySettings, folder: StudyFolder, request: Request, progress: Progress
) -> list[Entry]:
    """Fit and score, and return the entries of this request, with this shard's windows."""
    jobs = workers_for(settings.device, request.jobs)
    planned = prepare(settings, folder, request, progress)
    work = _shard_work(settings, folder, planned, request.shard)
    tasks = list({task.name: task for task in map(_task, filter(_is_unfinished, work))}.values())
    gradients = folder.gradients
    if settings.gradient_experiment and request.shard.number == 1 and not gradients.statuses():
        tasks.insert(0, Task("gradients", partial(run_gradient_experiment, gradients), cost=80))
    run_tasks(tasks, jobs, "Fitting", progress)
    return _entries(work)


def _shard_work(
    settings: StudySettings, folder: StudyFolder, planned: list[Planned], shard: Shard
) -> list[Work]:
    """Block by block, so that a worker reads a block's quotes once for all its models."""
    work = [
        Work(folder, item, blocks, settings.device, settings.predictions)
        for item in planned
        for blocks in _batches(item, settings.device)
    ]
    work.sort(key=lambda piece: (piece.planned.panel, min(piece.blocks)))
    groups = [_name(piece.planned.ancestor, piece) for piece in work]
    # Sweep points that leave a model's key unchanged are the same work.
    distinct = {_name(p.planned, p): (g, _cost(p)) for p, g in zip(work, groups, strict=True)}
    mine = shard.groups(distinct.values())
    return [piece for piece, group in zip(work, groups, strict=True) if group in mine]


def _batches(planned: Planned, device: str) -> list[dict[int, list[int]]]:
    """The blocks that train together: one on a CPU, and on a GPU as many as memory allows."""
    batches: list[dict[int, list[int]]] = []
    room = 0
    for block, windows in by_block(planned.entry.window_numbers).items():
        quotes = BLOCK_SIZE * max(planned.windows[number].train_quotes for number in windows)
        if device == "cpu" or quotes > room:
            batches.append({})
            room = _QUOTES_AT_ONCE
        batches[-1][block] = windows
        room -= quotes
    return batches


def _name(planned: Planned, work: Work) -> str:
    return f"{planned.entry.folder} {work.blocks}"


def _cost(work: Work) -> float:
    windows = [work.planned.windows[number] for block in work.blocks.values() for number in block]
    return sum(work.planned.entry.cost + w.train_quotes / _QUOTES_PER_COST for w in windows)


def _is_unfinished(work: Work) -> bool:
    for block, windows in work.blocks.items():
        stored = work.folder.unit(work.planned.entry.folder, block).statuses()
        if not all(is_finished(stored.get(window), work.predictions) for window in windows):
            return True
    return False


def _task(work: Work) -> Task:
    after = tuple(_name(parent, work) for parent in work.planned.parents.values())
    return Task(_name(work.planned, work), work, _cost(work), after)


def _entries(work: list[Work]) -> list[Entry]:
    entries = {piece.planned.entry.label: piece.planned.entry for piece in work}
    windows: dict[str, list[int]] = {label: [] for label in entries}
    for piece in work:
        windows[piece.planned.entry.label] += [w for block in piece.blocks.values() for w in block]
    return [e.model_copy(update={"windows": as_ranges(windows[k])}) for k, e in entries.items()]
