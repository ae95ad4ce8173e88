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
    span: tuple[np.datetime64, np.datetime64] | None = None  # its days, if it has no test months

    @property
    def horizons(self) -> tuple[int, ...]:
        return () if self.span else HORIZONS

    @property
    def training_days(self) -> tuple[np.datetime64, np.datetime64]:
        """The first and the last."""
        after = (self.last_month + 1).astype("M8[D]")
        return self.span or (self.first_month.astype("M8[D]"), after - 1)

    def test_month(self, horizon: int) -> np.datetime64:
        return self.last_month + horizon


def first_test_month(panel: PanelSummary, settings: ScheduleSettings) -> np.datetime64:
    """Window 1's month at horizon 1. Each later window and horizon adds a month."""
    return np.datetime64(panel.first_date, "M") + settings.train_months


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


def block_places(windows: Iterable[int]) -> list[int]:
    """Every window number of the blocks that hold `windows`."""
    starts = sorted({window - (window - 1) % BLOCK_SIZE for window in windows})
    return [start + place for start in starts for place in range(BLOCK_SIZE)]
