"""The rolling windows, and the fixed blocks in which they are trained and stored."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from skinns_cli.market.panel import PanelSummary
from skinns_cli.study.settings import ScheduleSettings

BLOCK_SIZE = 16
HORIZONS = (1, 2)


@dataclass(frozen=True)
class Window:
    number: int
    first_month: np.datetime64
    last_month: np.datetime64  # of training
    train_quotes: int

    def test_month(self, horizon: int) -> np.datetime64:
        return self.last_month + horizon


def rolling_windows(panel: PanelSummary, settings: ScheduleSettings) -> dict[int, Window]:
    """Numbered by month from the sample's start. A gap in the data leaves a gap in the numbers."""
    months = np.arange(
        np.datetime64(panel.first_date, "M"), np.datetime64(panel.last_date, "M") + 1
    )
    counts = [panel.month_quotes.get(str(month), 0) for month in months]
    length = settings.train_months
    windows = {}
    for start in range(len(months) - length - len(HORIZONS) + 1)[: settings.max_windows]:
        if all(counts[start : start + length + len(HORIZONS)]):
            quotes = sum(counts[start : start + length])
            windows[start + 1] = Window(
                start + 1, months[start], months[start + length - 1], quotes
            )
    return windows


def block_of(window: int) -> int:
    return (window - 1) // BLOCK_SIZE + 1


def block_windows(block: int) -> range:
    return range((block - 1) * BLOCK_SIZE + 1, block * BLOCK_SIZE + 1)


def by_block(windows: Iterable[int]) -> dict[int, list[int]]:
    blocks: dict[int, list[int]] = {}
    for window in sorted(windows):
        blocks.setdefault(block_of(window), []).append(window)
    return blocks


def as_ranges(windows: Iterable[int], separator: str = ",") -> str:
    """The inverse of `parse_windows`."""
    numbers = np.array(sorted(windows))
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return separator.join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
