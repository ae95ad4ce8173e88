"""The picture of one fit: smiles against quotes, the surface and the density."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats, Quotes
from skinns_cli.market.thinning import spread
from skinns_cli.models.base import contracts_of, prices_of, quoted_volatility
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.report.drawing import COLOURS, DASHES, MARKERS, STYLE
from skinns_cli.valuation.density import density
from skinns_cli.valuation.last_day import LastDay

_SMILES, _QUOTES_A_SMILE, _GRID = 4, 30, 60
_MOST_DEVIATIONS = 3  # further from the forward, a price says little of volatility
_TAIL = 0.002  # the probability left out of the picture on each side


def fit_figure(name: str, day: LastDay) -> Figure:
    quotes, side = day.quotes, day.side
    contracts = contracts_of(quotes)
    volatility = quoted_volatility(contracts, prices_of(quotes), side).numpy()
    distance = np.abs(contracts.log_moneyness().numpy()) / np.sqrt(quotes.maturity)
    at_the_money = np.nanmedian(volatility[distance <= np.quantile(distance, 0.25)])
    is_near = np.isfinite(volatility) & (distance < _MOST_DEVIATIONS * at_the_money)
    shown = is_near if is_near.any() else slice(None)
    quotes, volatility = quotes[shown], volatility[shown]
    maturities = np.unique(quotes.maturity)
    maturities = maturities[spread(len(maturities), _SMILES)]
    with plt.style.context(STYLE):
        figure, axes = plt.subplots(1, 3, figsize=(9, 2.9), layout="constrained", dpi=120)
        figure.suptitle(f"{name} on {quotes.date[0]}", x=0.01, ha="left", weight="bold")
        _smiles(axes[0], quotes, volatility, maturities, day)
        _surface(axes[1], quotes, day)
        _densities(axes[2], maturities, day)
    if "ipykernel" in sys.modules:
        plt.close(figure)  # else a notebook shows it once by itself and once as the cell's value
    return figure


def _smiles(axes: Axes, quotes: Quotes, quoted: Floats, maturities: Floats, day: LastDay) -> None:
    moneyness = quotes.strike / quotes.spot
    for maturity, colour, dashes, marker in zip(maturities, COLOURS, DASHES, MARKERS, strict=False):
        rows = np.flatnonzero(quotes.maturity == maturity)
        line = np.linspace(moneyness[rows].min() - 0.01, moneyness[rows].max() + 0.01, _GRID)
        fitted = _volatility(day, line, maturity)
        axes.plot(line, 100 * fitted, c=colour, ls=dashes, label=_days(maturity))
        rows = rows[spread(len(rows), _QUOTES_A_SMILE)]
        axes.plot(
            moneyness[rows], 100 * quoted[rows], marker, c=colour, ms=2.5, mfc="none", mew=0.5
        )
    axes.set(title="Smiles (lines) and quotes", xlabel="strike / spot", ylabel="volatility, %")
    axes.legend()


def _surface(axes: Axes, quotes: Quotes, day: LastDay) -> None:
    moneyness, maturity = quotes.strike / quotes.spot, quotes.maturity
    across = np.linspace(min(moneyness.min(), 0.95), max(moneyness.max(), 1.05), _GRID)
    down = np.linspace(maturity.min(), 1.1 * maturity.max(), _GRID // 3)
    surface = 100 * _volatility(day, across, down[:, None]).reshape(len(down), -1)
    filled = axes.contourf(across, down * DAYS_A_YEAR, surface, 12, cmap="cividis")
    axes.figure.colorbar(filled, ax=axes)
    axes.set(title="Implied volatility, %", xlabel="strike / spot", ylabel="days to expiry")


def _densities(axes: Axes, maturities: Floats, day: LastDay) -> None:
    for maturity, colour, dashes in zip(maturities, COLOURS, DASHES, strict=False):
        found = density(day, maturity)
        below = (found * np.gradient(found.index)).cumsum()
        found = found[below.between(_TAIL, below.iloc[-1] - _TAIL)]
        axes.plot(found.index, found, c=colour, ls=dashes, label=_days(maturity))
    axes.set(title="Risk-neutral density", xlabel="index at expiry")
    axes.legend()


def _volatility(day: LastDay, moneyness: Floats, maturity: Floats) -> Floats:
    contracts = day.contracts(moneyness, maturity)
    return implied_volatility(contracts, day.calls(contracts)).numpy()


def _days(maturity: float) -> str:
    return f"{maturity * DAYS_A_YEAR:.0f} days"
