"""What one batch computes: a model's fits on some windows, and their scores."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from skinns_cli.common.errors import UserError
from skinns_cli.estimation.network import as_state
from skinns_cli.estimation.threads import one_thread
from skinns_cli.execution.batch import captured
from skinns_cli.execution.store import Columns, Record, RollingFits
from skinns_cli.market.panel import Panel
from skinns_cli.models.base import Context, Fit, History, Model
from skinns_cli.study.fitting import fit_histories
from skinns_cli.study.planning.catalogue import ModelSpec
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.split import Split

Assessment = Callable[[Model, Context, Fit, History, Split, MarketView], dict[str, Columns]]
"""Gives the tables to store beside a fit. One called `predictions` is stored apart."""


class PanelFile(NamedTuple):
    """A stored panel, and the hash that it had when the work was planned."""

    folder: Path
    hash: str

    def open(self) -> Panel:
        if (panel := Panel(self.folder)).summary.hash != self.hash:
            raise UserError(f"Another command replaced {self.folder}. Run again.")
        return panel


@lru_cache(maxsize=2)
def worker_market(panel: PanelFile, whole: PanelFile | None = None) -> MarketView:
    """One view for all of a worker's batches, so that a block's quotes are read once."""
    return MarketView(panel.open(), worker_market(whole) if whole else None)


@one_thread()
def fit_here(batches: Iterable[Callable[[], object]]) -> None:
    """Fit the batches in their order in this process, which saves the start of a worker."""
    try:
        for batch in batches:
            batch()
    finally:
        worker_market.cache_clear()


@dataclass(frozen=True)
class Work:
    """All that a worker needs to fit one model on some windows."""

    spec: ModelSpec
    panel: PanelFile
    training_panel: PanelFile
    splits: Mapping[int, Split]
    parents: Mapping[str, RollingFits]
    device: str
    assessment: Assessment

    def __call__(self, windows: list[int]) -> list[Record]:
        """A record for each of `windows`, in their order."""
        market = training = worker_market(self.panel)
        if self.training_panel != self.panel:
            training = worker_market(self.training_panel, self.panel)
        splits = [self.splits[number] for number in windows]
        for view in (market, training):
            view.keep_only(splits[0].train.first, max(split.last_day for split in splits))
        model, context = self.spec.model(), self.spec.context(self.device, market.shared)
        parents = {name: fits.only(windows).arrays() for name, fits in self.parents.items()}

        def scored(fit: Fit, history: History, seconds: float) -> list[Record]:
            if fit.failure:
                return [Record(history.window, seconds, fit.failure)]
            started, split = time.perf_counter(), self.splits[history.window]
            tables = self.assessment(model, context, fit, history, split, market)
            predictions = tables.pop("predictions", None)
            arrays = {name: tensor.detach().numpy() for name, tensor in fit.tensors.items()}
            seconds += time.perf_counter() - started
            return [Record(history.window, seconds, "", arrays, tables, predictions)]

        def fitted(group: list[int]) -> list[Record]:
            started, histories = time.perf_counter(), []
            for number in group:
                starts = {name: Fit(as_state(arrays[number])) for name, arrays in parents.items()}
                history = training.history(self.splits[number], model.needs)
                histories.append(replace(history, parents=starts))
            fits = fit_histories(model, context, histories)
            seconds = (time.perf_counter() - started) / len(group)
            return [
                captured(partial(scored, fit, history, seconds), [history.window])[0]
                for fit, history in zip(fits, histories, strict=True)
            ]

        records = {}
        for split in splits:
            if not market.can_split(split):
                records[split.number] = Record(split.number, 0.0)  # done, with nothing to score
            elif failure := _obstacle(split, training, parents):
                records[split.number] = Record(split.number, 0.0, failure)
        ready = [number for number in windows if number not in records]
        for group in filter(None, [ready] if model.batched else [[number] for number in ready]):
            records |= {record.window: record for record in captured(partial(fitted, group), group)}
        for panel in {self.panel, self.training_panel}:
            panel.open()
        return [records[number] for number in windows]


def _obstacle(split: Split, training: MarketView, parents: Mapping[str, Mapping]) -> str:
    """Why the window cannot be fitted, or nothing."""
    if not training.has_quotes(split.train):
        return "training.filters leaves no quote in its training days"
    failed = (name for name, arrays in parents.items() if split.number not in arrays)
    return next((f"needs {name}, which failed on this window" for name in failed), "")
