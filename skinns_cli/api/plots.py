"""The picture of one fit: some expiries' smiles, errors and densities, and the term structure."""

import sys
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats, Quotes
from skinns_cli.market.thinning import spread
from skinns_cli.models.base import Side, contracts_of, prices_of, quoted_volatility
from skinns_cli.report.drawing import BLACK, BLUE, GREY, ORANGE, STYLE
from skinns_cli.valuation.density import density
from skinns_cli.valuation.last_day import LastDay

_EXPIRIES, _FEW_QUOTES, _GRID = 4, 8, 200
_MOST_DEVIATIONS = 2.5  # further from the forward, a price says little of volatility
_TAIL = 0.005  # the probability left out of the picture on each side
_POINTS = 100  # of volatility


class _Quoted(NamedTuple):
    """Quotes as volatilities. A bid with no time value is zero, and an unknown one is NaN."""

    strike: Floats
    log_moneyness: Floats
    maturity: Floats
    bid: Floats
    mid: Floats
    ask: Floats

    def at(self, rows: np.ndarray) -> "_Quoted":
        return _Quoted(*(column[rows] for column in self))


def fit_figure(name: str, day: LastDay) -> Figure:
    quoted = _near_the_money(day.quotes, day.side)
    expiries, counts = np.unique(quoted.maturity, return_counts=True)
    shown = expiries[counts >= min(_FEW_QUOTES, counts.max())]
    shown = shown[spread(len(shown), _EXPIRIES)]
    with plt.style.context(STYLE):
        figure = plt.figure(figsize=(9, 7), layout="constrained", dpi=120)
        figure.suptitle(f"{name} on {day.date}", x=0.01, ha="left", weight="bold")
        cells = figure.add_gridspec(4, len(shown), height_ratios=(3, 2, 2, 2.5))
        for column, maturity in enumerate(shown):
            top, middle, bottom = (figure.add_subplot(cells[row, column]) for row in range(3))
            middle.sharex(top)
            expiry = quoted.at(quoted.maturity == maturity)
            _smile(top, expiry, day)
            _errors(middle, expiry, day)
            _density(bottom, maturity, day)
            if not column:
                top.set_ylabel("volatility, %")
                middle.set_ylabel("quote less fit, points")
                bottom.set_ylabel("risk-neutral density")
                top.legend()
        _term_structure(figure.add_subplot(cells[3, :]), quoted, day)
    if "ipykernel" in sys.modules:
        plt.close(figure)  # else a notebook shows it once by itself and once as the cell's value
    return figure


def _near_the_money(quotes: Quotes, side: Side) -> _Quoted:
    contracts, prices = contracts_of(quotes), prices_of(quotes)
    bid, mid, ask = (
        quoted_volatility(contracts, prices.new_tensor(price / quotes.spot), side).numpy()
        for price in (quotes.bid, quotes.mid, quotes.ask)
    )
    bid = np.where(np.isnan(bid) & np.isfinite(ask), 0, bid)
    k = contracts.log_moneyness().numpy()
    is_near = np.abs(k) < _MOST_DEVIATIONS * mid * np.sqrt(quotes.maturity)
    quoted = _Quoted(quotes.strike, k, quotes.maturity, bid, mid, ask)
    return quoted.at(is_near) if is_near.any() else quoted


def _smile(axes: Axes, quoted: _Quoted, day: LastDay) -> None:
    maturity, forward = quoted.maturity[0], quoted.strike[0] / np.exp(quoted.log_moneyness[0])
    reach = np.nan_to_num(quoted.mid[0]) * maturity**0.5 / 2
    ends = min(quoted.log_moneyness[0], -reach), max(quoted.log_moneyness[-1], reach)
    k, years = np.linspace(*ends, _GRID), np.full(_GRID, maturity)
    _fitted(axes, forward * np.exp(k), k, years, day)
    axes.plot(quoted.strike, _POINTS * quoted.mid, ".", c=BLACK, ms=1.5, label="midpoint")
    limits = axes.get_ylim()
    _bars(axes, quoted.strike, quoted.bid, quoted.ask)
    days = maturity * DAYS_A_YEAR
    axes.set(title=f"{round(days, 2 if days < 2 else 0):g}-day expiry", ylim=limits)
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _errors(axes: Axes, quoted: _Quoted, day: LastDay) -> None:
    fitted = day.smiles.volatility(quoted.log_moneyness, quoted.maturity)
    axes.axhline(0, c=BLUE)
    _bars(axes, quoted.strike, quoted.bid - fitted, quoted.ask - fitted)
    is_outside = (fitted < quoted.bid) | (fitted > quoted.ask)
    errors, colours = _POINTS * (quoted.mid - fitted), np.where(is_outside, ORANGE, BLACK)
    axes.scatter(quoted.strike, errors, 3, colours, linewidths=0, zorder=3)
    # A few wide spreads or wild quotes would hide all the rest.
    sizes = np.fmax(np.abs(errors), _POINTS * (quoted.ask - quoted.bid) / 2)
    limit = 2 * np.quantile(np.nan_to_num(sizes), 0.8) + 0.01
    axes.set(xlabel="strike", ylim=(-limit, limit))


def _density(axes: Axes, maturity: float, day: LastDay) -> None:
    found = density(day, maturity)
    below = (found * np.gradient(found.index)).cumsum()
    found = found[below.between(_TAIL, below.iloc[-1] - _TAIL)]
    axes.fill_between(found.index, found, color=BLUE, alpha=0.15, lw=0)
    axes.plot(found.index, found, c=BLUE)
    axes.set(xlabel="level at expiry", yticks=[0])
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _term_structure(axes: Axes, quoted: _Quoted, day: LastDay) -> None:
    expiries = np.unique(quoted.maturity)
    years = np.union1d(np.geomspace(0.7 * expiries[0], 1.4 * expiries[-1], _GRID), expiries)
    _fitted(axes, years * DAYS_A_YEAR, np.zeros_like(years), years, day)
    smiles = (quoted.at(quoted.maturity == maturity) for maturity in expiries)
    middles = [np.interp(0, smile.log_moneyness, smile.mid, np.nan, np.nan) for smile in smiles]
    axes.plot(expiries * DAYS_A_YEAR, _POINTS * np.array(middles), ".", c=BLACK, ms=3)
    axes.set(title="Term structure at the money", xlabel="days to expiry", xscale="log")
    axes.set_ylabel("volatility, %")
    days = np.array([0.1, 0.3, 1, 3, 7, 14, 30, 60, 91, 182, 365, 730, 1825])
    axes.set_xticks(days[(days >= years[0] * DAYS_A_YEAR) & (days <= years[-1] * DAYS_A_YEAR)])
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator())


def _fitted(axes: Axes, x: Floats, log_moneyness: Floats, maturity: Floats, day: LastDay) -> None:
    axes.plot(x, _POINTS * day.smiles.volatility(log_moneyness, maturity), c=BLUE, label="fit")
    low, high = day.smiles.band(log_moneyness, maturity)
    if np.isfinite(low).any():
        band = _POINTS * low, _POINTS * high
        axes.fill_between(x, *band, color=BLUE, alpha=0.15, lw=0, label="95% band")


def _bars(axes: Axes, strike: Floats, bid: Floats, ask: Floats) -> None:
    if np.isfinite(ask).any():
        axes.vlines(strike, _POINTS * bid, _POINTS * ask, GREY, lw=0.5, label="bid to ask")
