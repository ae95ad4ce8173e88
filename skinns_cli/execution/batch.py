"""Fits that one worker makes together: locking them, finding the missing, and storing them."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from skinns_cli.common.errors import UserError
from skinns_cli.execution.store import Record, RollingFits
from skinns_cli.execution.tasks import Shard, Task


@dataclass(frozen=True)
class FitBatch:
    fits: Sequence[RollingFits]  # all on the same windows
    compute: Callable[[list[int]], list[Record]]  # those windows' records, for each of `fits`
    cost: float
    ancestors: tuple[Path, ...] = ()  # folders of the fits that it starts from, the first first
    predictions: bool = False
    reads: Hashable = None  # as `Task.reads`

    def missing(self) -> list[int]:
        """The windows to fit. A failed one is tried again, as its cause may have gone."""
        statuses = (pair for fits in self.fits for pair in fits.statuses().items())
        return sorted(
            {w for w, s in statuses if not s or s.failure or s.has_predictions < self.predictions}
        )

    def __call__(self) -> None:
        import torch

        torch.set_flush_denormal(True)
        try:
            self._fit_missing()
        finally:
            torch.set_flush_denormal(False)  # this may be the user's own process

    def _fit_missing(self) -> None:
        with ExitStack() as locks:
            for block, _ in (pair for fits in self.fits for pair in fits.blocks()):
                locks.enter_context(block.lock())
            if not (windows := self.missing()):
                return
            records = iter(captured(lambda: self.compute(windows), windows * len(self.fits)))
            for fits in self.fits:
                for block, its_windows in fits.only(windows).blocks():
                    block.add([next(records) for _ in its_windows], fits.only(its_windows).inputs)

    def task(self) -> Task:
        after = tuple(map(self.name_in, self.ancestors))
        return Task(self.name_in(self.fits[0].folder), self, self.cost, after, self.reads)

    def name_in(self, folder: Path) -> str:
        """The name of the batch that fits the same windows into `folder`."""
        return f"{folder.name} {self.fits[0].windows}"


def captured(compute: Callable[[], list[Record]], windows: Sequence[int]) -> list[Record]:
    """The computed records, or a failure for each window if a model's code raises."""
    try:
        return compute()
    except (UserError, OSError):
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        return [Record(window, 0.0, reason) for window in windows]


def shard_of(batches: Sequence[FitBatch], shard: Shard) -> list[FitBatch]:
    """The shard's batches. Each stays with the batch that it descends from."""
    groups = [batch.name_in((*batch.ancestors, batch.fits[0].folder)[0]) for batch in batches]
    # Sweep points that leave a model's key unchanged are the same work.
    distinct = {b.task().name: (g, b.cost) for b, g in zip(batches, groups, strict=True)}
    mine = shard.groups(distinct.values())
    return [batch for batch, group in zip(batches, groups, strict=True) if group in mine]
