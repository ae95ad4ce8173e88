"""What one batch computes: a model's fits on some windows, and their scores."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from skinns_cli.common.errors import UserError
from skinns_cli.estimation.network import as_state
from skinns_cli.estimation.threads import one_thread
from skinns_cli.execution.batch import captured
from skinns_cli.execution.store import Record
from skinns_cli.market.panel import Panel
from skinns_cli.models.base import Fit, History
from skinns_cli.models.extent import training_extent
from skinns_cli.study.assessment import assess
from skinns_cli.study.market_view import MarketView
from skinns_cli.study.plan import PlannedModel
from skinns_cli.study.schedule import HORIZONS, block_places


@lru_cache(maxsize=2)
def worker_market(panel: Path) -> MarketView:
    """One view for all of a worker's batches, so that a block's quotes are read once."""
    return MarketView(panel)


@one_thread()
def fit_here(batches: Iterable[Callable[[], object]]) -> None:
    """Fit the batches in their order in this process, which saves the start of a worker."""
    try:
        for batch in batches:
            batch()
    finally:
        worker_market.cache_clear()


def fit_windows(
    planned: PlannedModel, root: Path, device: str, predictions: bool, windows: list[int]
) -> list[Record]:
    """A record for each of `windows`, in their order."""
    market, training = worker_market(planned.panel), worker_market(planned.training_panel)
    model, context = planned.spec.model(), planned.spec.context(device, market.shared)
    first, last = planned.windows[windows[0]], planned.windows[windows[-1]]
    for view in (market, training):
        view.keep_only(first.first_month, last.test_month(HORIZONS[-1]))
    parents = {
        name: parent.listing.fits(root).only(windows).arrays()
        for name, parent in planned.parents.items()
    }

    def history(number: int) -> History:
        fits = {name: Fit(as_state(arrays[number])) for name, arrays in parents.items()}
        return replace(training.history(planned.windows[number], model.needs), parents=fits)

    def scored(fit: Fit, seen: History, seconds: float) -> list[Record]:
        if fit.failure:
            return [Record(seen.window, seconds, fit.failure)]
        started, window = time.perf_counter(), planned.windows[seen.window]
        tables, predicted = assess(model, context, fit, seen, window, market, predictions)
        tensors = fit.tensors | training_extent(seen.quotes)
        arrays = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
        seconds += time.perf_counter() - started
        return [Record(seen.window, seconds, "", arrays, tables, predicted)]

    def fitted(group: list[int]) -> list[Record]:
        started, histories = time.perf_counter(), {number: history(number) for number in group}
        # A block always trains at full width with each window in its own place, so that a
        # window's last digits do not depend on which of its neighbours were asked for.
        places = block_places(group) if model.batched else group
        fits = model.fit([histories.get(place, histories[group[0]]) for place in places], context)
        seconds = (time.perf_counter() - started) / len(group)
        return [
            captured(partial(scored, fit, histories[place], seconds), [place])[0]
            for place, fit in zip(places, fits, strict=True)
            if place in histories
        ]

    records = {
        number: Record(number, 0.0, f"needs {name}, which failed on this window")
        for name, arrays in parents.items()
        for number in windows
        if number not in arrays
    }
    if training is not market:
        empty = (number for number in windows if not training.has_quotes(planned.windows[number]))
        failure = "training.filters leaves no quote in its training months"
        records |= {number: Record(number, 0.0, failure) for number in empty}
    ready = [number for number in windows if number not in records]
    for group in filter(None, [ready] if model.batched else [[number] for number in ready]):
        records |= {record.window: record for record in captured(partial(fitted, group), group)}
    hashes = {planned.panel: planned.panel_hash, planned.training_panel: planned.training_hash}
    for folder, expected in hashes.items():
        if Panel(folder).summary.hash != expected:
            raise UserError(f"Another command replaced {folder}. Run again.")
    return [records[number] for number in windows]
