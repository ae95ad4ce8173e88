"""Figures 6-8: the gradient experiment and the rolling schedule."""

import numpy as np
from matplotlib.ticker import LogLocator, NullLocator

from skinns_cli.evaluation.results import Results
from skinns_cli.report.drawing import BLACK, BLUE, ORANGE, Drawing, grid, legend, line_style
from skinns_cli.report.table import Unavailable

SPANS = {"train": ("Train", BLUE), "test1": ("Test 1", ORANGE), "test2": ("Test 2", BLACK)}
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _power_of_ten(value: float, _position: float) -> str:
    return "10" + str(round(np.log10(value))).translate(SUPERSCRIPTS)


def gradients(results: Results, model: str) -> Drawing:
    """Figures 6 and 7."""
    bins = results.gradients[results.gradients["model"] == model]
    if bins.empty:
        raise Unavailable("the setting gradient_experiment: true")
    panels = bins.groupby(["kind", "layer"], sort=False)
    kinds = sorted(bins["kind"].unique(), reverse=True)
    keys = sorted(dict(iter(panels)), key=lambda key: kinds.index(key[0]))
    styles = {loss: line_style(number) for number, loss in enumerate(bins["loss"].unique())}
    figure, axes = grid(len(keys), bins["layer"].nunique(), 1.3)
    entries = {}
    for axis, (kind, layer) in zip(axes, keys, strict=True):
        for loss, rows in panels.get_group((kind, layer)).groupby("loss", sort=False):
            edges = np.append(rows["left"], rows["right"].iloc[-1])
            density = np.append(rows["density"], rows["density"].iloc[-1])
            entries[f"Loss: {loss}"], *_ = axis.step(edges, density, where="post", **styles[loss])
        axis.set(yscale="log", xlabel="Gradient", title=f"{kind.capitalize()}, layer {layer}")
        axis.yaxis.set_major_locator(LogLocator(numticks=5))
        axis.yaxis.set_major_formatter(_power_of_ten)
        axis.yaxis.set_minor_locator(NullLocator())
        axis.locator_params(axis="x", nbins=2, symmetric=True)
        axis.ticklabel_format(axis="x", scilimits=(-2, 3))
        if layer == keys[0][1]:
            axis.set_ylabel("Density")
    legend(figure, entries)
    note = (
        f"The density of each loss term's gradient in a trained {model}. The experiment uses "
        "simulated Black-Scholes prices with noise, whatever the study's data."
    )
    return Drawing(figure, note)


def schedule(results: Results) -> Drawing:
    """Figure 8: the first windows and the last, on an axis of months with the middle cut out."""
    windows = results.windows
    if windows.empty:
        raise Unavailable("a window")
    cut = len(windows) > 5
    shown = windows.iloc[[0, 1, 2, -2, -1]] if cut else windows
    figure, (axis,) = grid(1, 1, 0.32 * (len(shown) + cut), left=0.48, below=0.26)
    entries = {}
    for number, window in enumerate(shown.to_dict("records")):
        line = number + (cut and number > 2)
        left = float(line)
        for span, (label, colour) in SPANS.items():
            start, end = window[f"{span}_start"], window[f"{span}_end"]
            months = 12 * (end.year - start.year) + end.month - start.month + 1
            entries[label] = axis.barh(line, months, 0.8, left, color=colour, edgecolor="white")
            text = f"{start:%d %b %Y} to {end:%d %b %Y}" if span == "train" else f"{start:%b %Y}"
            ink = "black" if colour == ORANGE else "white"
            axis.text(left + months / 2, line, text, color=ink, ha="center", va="center", size=6.5)
            left += months
        axis.text(line - 0.08, line, f"Window {window['window']}", ha="right", va="center")
    if cut:
        axis.text(5, 3, "\N{DOWN RIGHT DIAGONAL ELLIPSIS}", ha="center", va="center", size=12)
    axis.set_xlim(left=-0.6)
    axis.invert_yaxis()
    axis.set_axis_off()
    legend(figure, entries)
    return Drawing(figure, "No quote of a test month reaches its fit.")
