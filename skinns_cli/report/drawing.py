"""The look of every figure, and a grid of panels laid out in inches.

Fixed margins and years as plain numbers halve the time that automatic layout and date axes take.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DayLocator
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

WIDTH = 7.2
FEW_POINTS = 12
# Okabe and Ito's colours, which readers with colour blindness can tell apart. Each has a dash
# pattern of its own, so that a figure can be printed in grey.
COLOURS = ("#222222", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9")
DASHES = ("-", (0, (4, 1.5)), "-", (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2, 2.5)), (0, (8, 2)))
MARKERS = "osD^vPX"
BLACK, BLUE, ORANGE = COLOURS[:3]
GREY = "#8a8f98"
STYLE: dict[Any, Any] = {
    "font.size": 7.5,
    "axes.titlesize": 7.5,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.xmargin": 0.02,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 6.5,
    "ytick.labelsize": 6.5,
    "lines.linewidth": 0.9,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "legend.fontsize": 6.5,
    "pdf.fonttype": 42,
    "savefig.dpi": 170,
    "text.parse_math": False,
}


@dataclass(frozen=True)
class Drawing:
    figure: Figure
    note: str


def grid(
    panels: int, columns: int, height: float, *, left: float = 0.62, below: float = 0.42
) -> tuple[Figure, list[Axes]]:
    """`height` is one panel's, and `left` and `below` its margins for labels, all in inches."""
    columns = min(columns, panels)
    rows = -(-panels // columns)
    pitch = height + below + 0.22
    total = rows * pitch + 0.5
    figure = Figure(figsize=(WIDTH, total))
    span = (WIDTH - 0.24) / columns
    axes = []
    for panel in range(panels):
        row, column = divmod(panel, columns)
        x, y = column * span + left, (rows - 1 - row) * pitch + below + 0.12
        axis = figure.add_axes((x / WIDTH, y / total, (span - left) / WIDTH, height / total))
        axis.xaxis.set_major_locator(MaxNLocator(8 if columns == 1 else 4))
        axis.yaxis.set_major_locator(MaxNLocator(4))
        axes.append(axis)
    return figure, axes


def legend(figure: Figure, entries: Mapping[str, Any], columns: int = 6) -> None:
    """One legend above all panels, from labels to the artists they name."""
    figure.legend(list(entries.values()), list(entries), loc="upper center", ncols=columns)


def years(dates: pd.Series) -> np.ndarray:
    return (dates.dt.year + (dates.dt.day_of_year - 1) / 365.25).to_numpy(dtype=float)


def time_axis(axis: Axes, ticks: int) -> None:
    """Marks an axis of `years` with whole years, or with months over a short span."""
    first, last = axis.get_xlim()
    steps = (1, 2, 3, 6, 12, 24, 36, 60, 120, 240)
    months = next((step for step in steps if 12 * (last - first) / step <= ticks), steps[-1])
    marks = np.arange(np.ceil(12 * first / months), 12 * last / months).astype(int) * months
    labels = [f"{m // 12}" if months >= 12 else f"{m // 12}-{m % 12 + 1:02d}" for m in marks]
    axis.set_xticks(marks / 12, labels)


def date_axis(axis: Axes, dates: pd.Series | pd.Index) -> None:
    """Marks an axis of these `dates`, over any span from two days to decades."""
    days = (dates.max() - dates.min()).days
    locator = AutoDateLocator(minticks=4, maxticks=10) if days > 10 else DayLocator()
    axis.xaxis.set_major_locator(locator)
    formats = ["%Y", "%b %Y", "%d %b", *3 * ["%H:%M"]]
    labels = ConciseDateFormatter(locator, formats=formats, zero_formats=formats, show_offset=False)
    axis.xaxis.set_major_formatter(labels)
    margin = pd.Timedelta(days=0.02 * days)
    axis.set_xlim(dates.min() - margin, dates.max() + margin)


def limit_height(axis: Axes, lowest: float, highest: float) -> None:
    """Narrows the vertical range to within these, so that one wild value cannot flatten it."""
    axis.set_ylim(*np.clip(axis.get_ylim(), lowest, highest))


def shades(count: int) -> np.ndarray:
    """Colours for lines that have an order, from dark to light."""
    return colormaps["viridis"](np.linspace(0, 0.9, count))


def log_axis(axis: Axes, which: str) -> None:
    """Makes "x" or "y" logarithmic with plain labels, unless its values span a factor under 5."""
    low, high = getattr(axis.dataLim, f"interval{which}")
    if not high > 5 * low > 0:
        return
    axis.set(**{f"{which}scale": "log"})
    marks = getattr(axis, f"{which}axis")
    digits = (1,) if high > 3000 * low else (1, 3) if high > 30 * low else (1, 2, 5)
    marks.set_major_locator(LogLocator(subs=digits, numticks=12))
    marks.set_major_formatter("{x:g}")
    marks.set_minor_locator(NullLocator())


def line_style(number: int, points: int = FEW_POINTS) -> dict[str, Any]:
    """Options for a figure's line of this number. A line of very few `points` gets markers."""
    number %= len(COLOURS)
    marker = MARKERS[number] if points < FEW_POINTS else ""
    return {"color": COLOURS[number], "linestyle": DASHES[number], "marker": marker, "ms": 2.5}
