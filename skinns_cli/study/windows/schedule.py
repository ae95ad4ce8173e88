"""The splits of each design, and the fixed blocks in which they are trained and stored."""

from collections.abc import Iterable

import numpy as np

from skinns_cli.market.calendar import months_between, trading_days
from skinns_cli.market.daily import dated
from skinns_cli.market.panel import Panel
from skinns_cli.study.settings import ScheduleSettings
from skinns_cli.study.windows.split import HORIZONS, Holdout, Selector, Split

BLOCK_SIZE = 16


def splits_of(panel: Panel, settings: ScheduleSettings) -> dict[int, Split]:
    """By number, up to `max_windows`."""
    design = _daily_splits if settings.design == "daily" else _monthly_splits
    most = settings.max_windows or np.inf
    return {split.number: split for split in design(panel, settings) if split.number <= most}


def _monthly_splits(panel: Panel, settings: ScheduleSettings) -> Iterable[Split]:
    """Numbered by month from the sample's start. A gap in the data leaves a gap in the numbers."""
    summary = panel.summary
    months = months_between(np.datetime64(summary.first_date), np.datetime64(summary.last_date))
    for number, start in enumerate(months, start=1):
        end = start + settings.train_months - 1
        needed = np.arange(start, end + HORIZONS[-1] + 1)
        if all(str(month) in summary.month_quotes for month in needed):
            tests = {horizon: Selector.months(end + horizon) for horizon in HORIZONS}
            yield Split(number, Selector.months(start, end), tests)


def _daily_splits(panel: Panel, settings: ScheduleSettings) -> Iterable[Split]:
    """One for each day that has quotes."""
    if settings.holdout == "none":
        later = {ahead: _days_later(panel.dates, ahead) for ahead in settings.days_ahead}
    holdout = Holdout(settings.holdout, settings.quotes)
    for number, day in enumerate(panel.dates, start=1):
        if settings.holdout == "none":
            tested = {ahead: days[number - 1] for ahead, days in later.items()}
            tests = {ahead: Selector(on, on) for ahead, on in tested.items() if not np.isnat(on)}
            yield Split(number, Selector(day, day), tests)
        else:
            train = Selector(day, day, holdout)
            yield Split(number, train, {0: train._replace(hidden=True)})


def _days_later(dates: np.ndarray, ahead: int) -> np.ndarray:
    """The date `ahead` trading days after each, or NaT if that day has no quotes."""
    sessions = np.union1d(dates, trading_days(dates[0], dates[-1]))
    padded = np.append(sessions, np.full(ahead, np.datetime64("NaT")))
    later = padded[np.searchsorted(sessions, dates) + ahead]
    return np.where(np.isin(later, dates), later, np.datetime64("NaT"))


def quotes_in(panel: Panel, selector: Selector) -> int:
    """How many quotes the selector's days have, hidden or not."""
    return int(panel.day_counts[dated(panel.dates, selector.first, selector.last)].sum())


def block_places(windows: Iterable[int]) -> list[int]:
    """Every window number of the blocks that hold `windows`."""
    starts = sorted({window - (window - 1) % BLOCK_SIZE for window in windows})
    return [start + place for start in starts for place in range(BLOCK_SIZE)]
