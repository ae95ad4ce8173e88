"""Errors through time, Figure 9, and fitted smiles against quotes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from skinns_cli.evaluation.results import Results
from skinns_cli.evaluation.sample import WHOLE_SAMPLE
from skinns_cli.report import lineup
from skinns_cli.report.drawing import COLOURS, GREY, Drawing, grid, legend, points, time_axis, years
from skinns_cli.report.table import Unavailable
from skinns_cli.study.schedule import HORIZONS

MOST_LINES = 5
FEATURED = "the baseline and the best of each kind of model"


def featured_models(results: Results) -> dict[str, str]:
    """The few pricing models to draw, and labels that name any extra information they use."""
    levels, models = results.levels, lineup.ordered(results)
    levels = levels[(levels["metric"] == "rmse") & (levels["era"] == WHOLE_SAMPLE)]
    means = levels.groupby("model")["mean"].mean().sort_values()
    best_first = models.loc[means.index]
    wanted = [
        *best_first.index.intersection([results.evaluation.baseline]),
        *best_first.drop_duplicates("information").index,
        *best_first.drop_duplicates(["family", "information"]).index,
        *best_first.index,
    ]
    chosen = list(dict.fromkeys(wanted))[:MOST_LINES]
    return {
        name: name if known == "training" else f"{name} ({lineup.INFORMATION[known]})"
        for name, known in models.loc[chosen, "information"].items()
    }


def _draw_errors(axis: Axes, results: Results, models: Sequence[str], horizon: int) -> list[Line2D]:
    windows = results.windows.set_index("window")
    losses = results.losses[results.losses["horizon"] == horizon]
    errors = losses.pivot(index="window", columns="model", values="rmse")
    errors = 1e4 * errors.reindex(index=every_window(results), columns=list(models))
    if not (errors > 0).any(axis=None):
        raise Unavailable("a model that prices, with a finished fit")
    times = years(windows[f"test{horizon}_start"].reindex(errors.index))
    lines = axis.plot(times, errors.to_numpy(), **points(len(errors)))
    if errors.max(axis=None) > 5 * errors.min(axis=None):
        axis.set_yscale("log")
        axis.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=12))
        axis.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.yaxis.set_minor_locator(NullLocator())
    axis.set(ylabel="RMSE, bp of spot", title=f"Horizon {horizon}")
    time_axis(axis, 10)
    return lines


def every_window(results: Results) -> pd.Index:
    """All window numbers from first to last, so that a window without a fit breaks a line."""
    numbers = results.windows["window"]
    return pd.RangeIndex(numbers.min(), numbers.max() + 1) if len(numbers) else pd.Index([])


def draw_vix(axis: Axes, results: Results, times: str, title: str) -> None:
    """The average VIX of each window's first test month, at the dates in the column `times`."""
    windows = results.windows.set_index("window").reindex(every_window(results))
    axis.plot(years(windows[times]), windows["vix_1"], color=GREY, **points(len(windows)))
    axis.set(ylabel="VIX", title=title)


def errors_through_time(results: Results) -> Drawing:
    models = featured_models(results)
    has_vix = bool(results.windows["vix_1"].notna().any())
    figure, axes = grid(2 + has_vix, 1, 1.15)
    for horizon, axis in zip(HORIZONS, axes, strict=False):
        lines = _draw_errors(axis, results, list(models), horizon)
    if has_vix:
        draw_vix(axes[2], results, "test1_start", "Average VIX of the month")
    limits = axes[0].get_xlim()[0], axes[1].get_xlim()[1]
    for axis in axes:
        axis.set_xlim(limits)
        time_axis(axis, 10)
    legend(figure, dict(zip(models.values(), lines, strict=True)), _legend_columns(models))
    return Drawing(figure, f"Each test month's pricing error, for {FEATURED}.")


def _legend_columns(models: dict[str, str]) -> int:
    return 3 if sum(map(len, models.values())) > 65 else 6


def transfer_errors(results: Results) -> Drawing:
    """Figure 9."""
    models = lineup.transfer_models(results)
    if not models:
        raise Unavailable("a transfer-learning model")
    figure, (axis,) = grid(1, 1, 2.4)
    legend(figure, dict(zip(models, _draw_errors(axis, results, models, 2), strict=True)))
    return Drawing(figure, "Each test month's pricing error at horizon 2.")


def smiles(results: Results) -> Drawing:
    quotes, models = results.smiles, featured_models(results)
    if quotes.empty:
        raise Unavailable("a model that prices, with a finished fit")
    vix = results.windows.set_index("window").sort_values("vix_1")
    windows = vix.index.intersection(quotes["window"], sort=False)
    figure, axes = grid(2 * len(windows), len(windows), 1.45)
    days = [(horizon, window) for horizon in HORIZONS for window in windows]
    entries = {}
    for axis, (horizon, window) in zip(axes, days, strict=True):
        day = quotes[(quotes["horizon"] == horizon) & (quotes["window"] == window)]
        day = day.sort_values("moneyness")
        market = day.drop_duplicates("moneyness").dropna(subset="market_volatility")
        if market.empty:
            axis.set_axis_off()
            continue
        volatility = 100 * market["market_volatility"]
        entries["Quotes"], *_ = axis.plot(market["moneyness"], volatility, "ko", ms=2.5, zorder=3)
        for colour, (name, label) in zip(COLOURS, models.items(), strict=False):
            fitted = day[day["model"] == name]
            line = fitted["moneyness"], 100 * fitted["model_volatility"]
            entries[label], *_ = axis.plot(*line, color=colour)
        axis.set_ylim(*np.clip(axis.get_ylim(), 0, 2 * volatility.max()))
        first = market.iloc[0]
        title = f"{first['date']:%Y-%m-%d}, {first['days']:.0f} days, horizon {horizon}"
        axis.set(xlabel="K/S", ylabel="Implied volatility, %", title=title)
    legend(figure, entries, _legend_columns(models))
    picked = "calmest, median and most volatile" if vix["vix_1"].notna().any() else "first to last"
    note = (
        f"One expiry on one test day of the {picked} windows, for {FEATURED}. A line breaks "
        "where a price has no implied volatility."
    )
    return Drawing(figure, note)
