"""Figures 10-14: what the SKINNs learned."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skinns_cli.evaluation.parameters import calibrated_counterparts
from skinns_cli.evaluation.results import Results
from skinns_cli.report import lineup, wording
from skinns_cli.report.drawing import (
    Drawing,
    grid,
    legend,
    limit_height,
    line_style,
    shades,
    time_axis,
    years,
)
from skinns_cli.report.figures.errors import draw_vix, every_window
from skinns_cli.report.table import Unavailable

MOST_PANELS = 30
# The estimates of a parameter: each one's label, and the number of its line style.
METHODS = {
    "calibrated": ("Calibrated", 2),
    "learned": ("SKINN-learned", 0),
    "converged": ("SKINN, converged", 1),
}


def _first_model(results: Results, frame: pd.DataFrame) -> pd.DataFrame:
    """The rows of SKINN+MOPA, or else of its first variant."""
    if frame.empty:
        raise Unavailable("SKINN+MOPA")
    model = lineup.ordered(results).index.intersection(frame["model"], sort=False)[0]
    return frame[frame["model"] == model]


def _training_ends(results: Results) -> np.ndarray:
    return years(results.windows.set_index("window")["train_end"].reindex(every_window(results)))


def variances(results: Results) -> Drawing:
    """Figure 10."""
    rows = _first_model(results, results.variances)
    tenors = rows.pivot(index="window", columns="parameter", values="value")
    tenors = tenors.reindex(every_window(results))
    has_vix = bool(results.windows["vix_1"].notna().any())
    figure, axes = grid(1 + has_vix, 1, 1.5)
    marker = line_style(0, len(tenors))["marker"]
    axes[0].set_prop_cycle(color=shades(tenors.shape[1]))
    lines = axes[0].plot(_training_ends(results), tenors.to_numpy(), marker=marker, ms=2)
    axes[0].set(ylabel="Variance", title=f"{rows['model'].iloc[0]}: risk-neutral variance")
    if has_vix:
        draw_vix(axes[1], results, "train_end", "Average VIX of the next month")
    for axis in axes:
        time_axis(axis, 10)
    legend(figure, {f"Tenor {k}": line for k, line in enumerate(lines, start=1)}, 5)
    return Drawing(figure, "By the end of each training period; tenor 1 is the shortest.")


def densities(results: Results) -> Drawing:
    """Figure 12."""
    windows = _first_model(results, results.densities).groupby("window")
    dates = results.windows.set_index("window")
    figure, axes = grid(len(windows), 2, 2.0)
    for axis, (window, rows) in zip(axes, windows, strict=True):
        tenors = rows.pivot(index="state", columns="tenor", values="probability")
        axis.set_prop_cycle(color=shades(tenors.shape[1]))
        lines = axis.plot(tenors.index, tenors.to_numpy())
        start, end = dates.loc[window, ["train_start", "train_end"]]
        title = f"Window {window}: {start:%Y-%m-%d} to {end:%Y-%m-%d}"
        axis.set(xlabel="Index at expiry / spot", ylabel="Probability", title=title)
    legend(figure, {f"T = {t:g}": line for t, line in zip(tenors, lines, strict=True)}, 5)
    note = (
        "August-October 2008 and February-April 2020, as in the paper, where the study has them; "
        "otherwise its most volatile or calmest window."
    )
    return Drawing(figure, note)


def _within_limit(sizes: pd.Series, models: Sequence[str], needs: str) -> tuple[list[str], str]:
    """The models whose panels fit one page, and a sentence naming the rest."""
    sizes = sizes.reindex(models).dropna()
    if sizes.empty:
        raise Unavailable(needs)
    fits = sizes.cumsum() <= MOST_PANELS
    rest = "" if fits.all() else f" No room for {', '.join(sizes.index[~fits])}."
    return list(sizes.index[fits]), rest


def paths(results: Results, through_network: bool) -> Drawing:
    """Figures 11 and 14."""
    frame, counterparts = results.parameter_paths, calibrated_counterparts(results.models)
    needs = lineup.KNOWLEDGE[through_network]
    sizes = frame.groupby("model")["parameter"].nunique()
    models, rest = _within_limit(sizes, lineup.skinns(results, through_network), needs)
    series = {
        key: rows.set_index("window").reindex(every_window(results))
        for key, rows in frame.groupby(["model", "parameter"], sort=False)
    }
    keys = [key for model in models for key in series if key[0] == model]
    figure, axes = grid(len(keys), 3, 0.72 if len(keys) > 9 else 1.1, left=0.48, below=0.26)
    times = _training_ends(results)
    entries: dict[str, Any] = {}
    for axis, (model, parameter) in zip(axes, keys, strict=True):
        bands = []
        for method, name in {"calibrated": counterparts.get(model), "learned": model}.items():
            if (path := series.get((name, parameter))) is None:
                continue
            value, lower, upper = path["value"], path["interval_lower"], path["interval_upper"]
            label, style = METHODS[method][0], line_style(METHODS[method][1], len(times))
            entries[label], *_ = axis.plot(times, value, **style)
            if path["converged_value"].notna().any():
                style = line_style(METHODS["converged"][1], len(times))
                minimum = path["converged_value"]
                entries[METHODS["converged"][0]], *_ = axis.plot(times, minimum, **style)
            if lower.notna().any():
                bands.append((f"{label}, interval", style["color"], lower, upper))
        low, high = axis.get_ylim()
        for label, colour, lower, upper in bands:
            entries[label] = axis.fill_between(times, lower, upper, color=colour, alpha=0.25, lw=0)
        limit_height(axis, 2 * low - high, 2 * high - low)
        axis.set_title(f"{model}: {lineup.symbol(parameter)}")
        time_axis(axis, 4)
    legend(figure, entries)
    note = "By the end of each training period."
    note += wording.CONVERGED * (METHODS["converged"][0] in entries)
    if frame.loc[frame["model"].isin(models), "interval_lower"].notna().any():
        note += (
            " Bands are confidence intervals (95% by default) around the objective's minimum, "
            "which training need not reach. They break at a bound or where it is unidentified."
        )
    return Drawing(figure, note + rest)


def stability(results: Results) -> Drawing:
    """Figure 13."""
    steps = results.parameter_steps
    needs = "a SKINN and its calibrated model on consecutive windows"
    sizes = pd.Series(2, index=steps["model"].unique())
    models, rest = _within_limit(sizes, lineup.skinns(results, False), needs)
    figure, axes = grid(len(models), 2, 1.35, below=0.52)
    entries = {}
    for axis, model in zip(axes, models, strict=True):
        rows = steps[steps["model"] == model]
        edges = np.linspace(0, rows["step"].quantile(0.99) or 1, 31)
        medians = []
        for method, (label, number) in METHODS.items():
            if (step := rows.loc[rows["method"] == method, "step"]).empty:
                continue
            counts, _ = np.histogram(step.clip(upper=edges[-1]), edges)
            outline = {key: line_style(number)[key] for key in ("color", "linestyle")}
            entries[label] = axis.stairs(counts, edges, fill=method == "calibrated", **outline)
            medians.append(f"{step.median():.3g} {method}")
        axis.locator_params(axis="y", integer=True)
        title = f"{model}, medians:\n{', '.join(medians)}"
        axis.set(xlabel="Change in φ between windows, l2 norm", ylabel="Windows", title=title)
    legend(figure, entries)
    note = "The last bin includes the largest 1% of changes."
    return Drawing(figure, note + wording.CONVERGED * (METHODS["converged"][0] in entries) + rest)
