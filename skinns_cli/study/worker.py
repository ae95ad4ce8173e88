"""What one task computes: a model's fits on a block of windows, and their scores."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.execution.store import Arrays, Record, Status
from skinns_cli.market.panel import Panel
from skinns_cli.models.base import Context, Fit, History, Model
from skinns_cli.study.assessment import assess
from skinns_cli.study.folder import StudyFolder
from skinns_cli.study.market_view import MarketView
from skinns_cli.study.plan import Planned
from skinns_cli.study.schedule import HORIZONS, Window, block_windows


def is_finished(status: Status | None, predictions: bool) -> bool:
    """A failed fit is tried again, as its cause may have gone."""
    return status is not None and not status.failure and status.has_predictions >= predictions


def restored(arrays: Arrays) -> Fit:
    return Fit({name: torch.tensor(array) for name, array in arrays.items()})


@lru_cache(maxsize=1)
def _worker_market(panel: Path) -> MarketView:
    """One view for all of a worker's tasks, so that a block's quotes are read once."""
    return MarketView(panel)


@dataclass(frozen=True)
class Work:
    folder: StudyFolder
    planned: Planned
    blocks: Mapping[int, Sequence[int]]  # the windows wanted of each
    device: str
    predictions: bool

    def __call__(self) -> None:
        torch.set_flush_denormal(True)
        units = {block: self.folder.unit(self.planned.entry.folder, block) for block in self.blocks}
        with ExitStack() as locks:
            missing = {}
            for block, unit in units.items():
                locks.enter_context(unit.lock())
                stored = unit.statuses()
                wanted = self.blocks[block]
                if todo := [w for w in wanted if not is_finished(stored.get(w), self.predictions)]:
                    missing[block] = todo
            records = self._compute(missing) if missing else {}
            if Panel(self.planned.panel).summary.hash != self.planned.panel_hash:
                raise UserError(f"Another command replaced {self.planned.panel}. Run again.")
            for block, windows in missing.items():
                units[block].add([records[window] for window in windows])

    def _compute(self, blocks: Mapping[int, list[int]]) -> dict[int, Record]:
        spec, market = self.planned.spec, _worker_market(self.planned.panel)
        model, context = spec.model(), spec.context(self.device, market.shared)
        windows = [self.planned.windows[number] for block in blocks.values() for number in block]
        market.keep_only(windows[0].first_month, windows[-1].test_month(HORIZONS[-1]))
        parents = self._parents(blocks)
        records = {}
        for window in windows:
            if lost := [name for name, fits in parents.items() if window.number not in fits]:
                reason = f"needs {lost[0]}, which failed on this window"
                records[window.number] = Record(window.number, 0.0, reason)
        windows = [window for window in windows if window.number not in records]
        # A block always trains at full width with each window in its own place, so that a
        # window's last digits do not depend on which of its neighbours were asked for.
        places = [number for block in blocks for number in block_windows(block)]
        for group in filter(None, [windows] if model.batched else [[w] for w in windows]):
            started = time.perf_counter()
            histories = {
                window.number: replace(
                    market.history(window, model.needs),
                    parents={name: fits[window.number] for name, fits in parents.items()},
                )
                for window in group
            }
            fits = _fit(model, context, histories, places if model.batched else list(histories))
            seconds = (time.perf_counter() - started) / len(group)
            for window in group:
                fit, history = fits[window.number], histories[window.number]
                records[window.number] = self._record(model, context, fit, history, window, seconds)
        return records

    def _parents(self, blocks: Mapping[int, list[int]]) -> dict[str, dict[int, Fit]]:
        return {
            name: {
                window: restored(arrays)
                for block in blocks
                for window, arrays in self.folder.unit(parent.entry.folder, block).arrays().items()
            }
            for name, parent in self.planned.parents.items()
        }

    def _record(
        self,
        model: Model,
        context: Context,
        fit: Fit,
        history: History,
        window: Window,
        seconds: float,
    ) -> Record:
        if fit.failure:
            return Record(window.number, seconds, fit.failure)
        started, market = time.perf_counter(), _worker_market(self.planned.panel)
        try:
            tables, predictions = assess(
                model, context, fit, history, window, market, self.predictions
            )
        except (UserError, OSError):
            raise
        except Exception as error:
            return Record(window.number, seconds, _reason(error))
        tensors = fit.tensors | {"training_range": _training_range(history)}
        arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
        seconds += time.perf_counter() - started
        return Record(window.number, seconds, "", arrays, tables, predictions)


def _fit(
    model: Model, context: Context, histories: dict[int, History], places: list[int]
) -> dict[int, Fit]:
    filler = next(iter(histories.values()))
    try:
        fits = model.fit([histories.get(place, filler) for place in places], context)
    except (UserError, OSError):
        raise
    except Exception as error:
        fits = [Fit(failure=_reason(error))] * len(places)
    return dict(zip(places, fits, strict=True))


def _training_range(history: History) -> Tensor:
    """[3, 2]: the least and greatest moneyness, maturity and rate."""
    quotes = history.quotes
    columns = (quotes.strike / quotes.spot, quotes.maturity, quotes.rate)
    return torch.tensor([[column.min(), column.max()] for column in columns])


def _reason(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
