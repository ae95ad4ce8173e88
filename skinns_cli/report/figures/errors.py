"""Errors through time, Figure 9, and fitted smiles against quotes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, NullLocator

from skinns_cli.evaluation.results import Results
from skinns_cli.evaluation.sample import WHOLE_SAMPLE
from skinns_cli.models.information import INFORMATION
from skinns_cli.report import lineup, wording
from skinns_cli.report.drawing import (
    GREY,
    Drawing,
    grid,
    legend,
    limit_height,
    line_style,
    log_axis,
    time_axis,
    years,
)
from skinns_cli.report.table import Unavailable
from skinns_cli.study.windows.split import HORIZONS

MOST_LINES = 5
FEATURED = "the baseline and the best of each kind of model"
ERRORS_NOTE = (
    f"{wording.DEFINITIONS['rmse']} {wording.HORIZON} A difference is in percent of the first "
    "model's RMSE, on a scale that is linear near zero and logarithmic beyond 1%."
)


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
        name: name if known == "training" else f"{name} ({INFORMATION[known]})"
        for name, known in models.loc[chosen, "information"].items()
    }


def _draw_errors(
    axes: Sequence[Axes], results: Results, models: Sequence[str], horizon: int
) -> list[Line2D]:
    """Errors on the first of `axes`, and on the second their difference from the first model's."""
    windows = results.windows.set_index("window")
    losses = results.losses[results.losses["horizon"] == horizon]
    errors = losses.pivot(index="window", columns="model", values="rmse")
    errors = 1e4 * errors.reindex(index=every_window(results), columns=list(models))
    times = years(windows[f"test{horizon}_start"].reindex(errors.index))
    levels, *others = axes
    lines = []
    for number, model in enumerate(models):
        style = line_style(number, len(errors))
        lines += levels.plot(times, errors[model], **style)
        for axis in others:
            axis.plot(times, 100 * (errors[model] / errors[models[0]] - 1), **style)
    log_axis(levels, "y")
    levels.set(ylabel="RMSE, bp of spot", title=f"Horizon {horizon}")
    for axis in others:
        axis.set(ylabel="Difference, %", title=f"Horizon {horizon}: difference from {models[0]}")
        # Differences of 1% and of 100% both occur, and both must be seen.
        axis.set_yscale("asinh", linear_width=1)
        axis.yaxis.set_major_locator(FixedLocator([-100, -10, -1, 0, 1, 10, 100, 1000]))
        axis.yaxis.set_major_formatter("{x:g}")
        axis.yaxis.set_minor_locator(NullLocator())
    return lines


def _align_in_time(axes: Sequence[Axes]) -> None:
    limits = [axis.get_xlim() for axis in axes if np.isfinite(axis.dataLim.intervalx).all()]
    for axis in axes:
        axis.set_xlim(np.min(limits), np.max(limits))
        time_axis(axis, 10)


def every_window(results: Results) -> pd.Index:
    """All window numbers from first to last, so that a window without a fit breaks a line."""
    numbers = results.windows["window"]
    return pd.RangeIndex(numbers.min(), numbers.max() + 1) if len(numbers) else pd.Index([])


def draw_vix(axis: Axes, results: Results, times: str, title: str) -> None:
    """The average VIX of each window's first test month, at the dates in the column `times`."""
    windows = results.windows.set_index("window").reindex(every_window(results))
    style = line_style(0, len(windows))
    style["color"] = GREY
    axis.plot(years(windows[times]), windows["vix_1"], **style)
    axis.set(ylabel="VIX", title=title)


def errors_through_time(results: Results) -> Drawing:
    if not (models := featured_models(results)):
        raise Unavailable("a model that prices, with a finished fit")
    has_vix, panels = bool(results.windows["vix_1"].notna().any()), 1 + (len(models) > 1)
    figure, axes = grid(len(HORIZONS) * panels + has_vix, 1, 1.05, below=0.22)
    for number, horizon in enumerate(HORIZONS):
        own = axes[number * panels : (number + 1) * panels]
        lines = _draw_errors(own, results, list(models), horizon)
    if has_vix:
        draw_vix(axes[-1], results, "test1_start", "Average VIX of the month")
    _align_in_time(axes)
    legend(figure, dict(zip(models.values(), lines, strict=True)), _legend_columns(models))
    return Drawing(figure, f"Each test month's pricing error, for {FEATURED}. {ERRORS_NOTE}")


def _legend_columns(models: dict[str, str]) -> int:
    return 3 if sum(map(len, models.values())) > 65 else 6


def transfer_errors(results: Results) -> Drawing:
    """Figure 9."""
    models = lineup.transfer_models(results)
    if not models:
        raise Unavailable("a transfer-learning model")
    if not results.losses["model"].isin(models).any():
        raise Unavailable("a transfer-learning model, with a finished fit")
    # The SKINN comes last in the tables, and first here as the reference.
    models = [models[-1], *models[:-1]]
    figure, axes = grid(1 + (len(models) > 1), 1, 1.7, below=0.22)
    legend(figure, dict(zip(models, _draw_errors(axes, results, models, 2), strict=True)))
    _align_in_time(axes)
    return Drawing(figure, f"Each test month's pricing error at horizon 2. {ERRORS_NOTE}")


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
        entries["Quotes"], *_ = axis.plot(
            market["moneyness"], volatility, "ko", ms=3, mfc="white", mew=0.6, zorder=3
        )
        for number, (name, label) in enumerate(models.items()):
            fitted = day[day["model"] == name]
            line = fitted["moneyness"], 100 * fitted["model_volatility"]
            entries[label], *_ = axis.plot(*line, **line_style(number))
        limit_height(axis, 0, 2 * volatility.max())
        first = market.iloc[0]
        title = f"{first['date']:%Y-%m-%d}, {first['days']:.0f} days, horizon {horizon}"
        axis.set(xlabel="Strike / spot", ylabel="Implied volatility, %", title=title)
    legend(figure, entries, _legend_columns(models))
    picked = "calmest, median and most volatile" if vix["vix_1"].notna().any() else "first to last"
    note = (
        f"One expiry on one test day of the {picked} windows, for {FEATURED}. A line breaks "
        f"where a price has no implied volatility. {wording.HORIZON}"
    )
    return Drawing(figure, note)
