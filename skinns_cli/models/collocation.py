"""Collocation points: the contracts at which the network is compared with the theory."""

from collections.abc import Sequence

import numpy as np
import torch

from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Floats, Quotes
from skinns_cli.models.base import History, Side
from skinns_cli.models.level import volatility_level
from skinns_cli.models.settings import OptionTraining
from skinns_cli.pricing.contracts import Contracts

# Steps take the sets in turn. A sample of quotes is noisier than a grid, so it needs more.
_SETS = {"grid": 4, "standard": 4, "data": 20}
_QUANTILE_ROWS, _STRAY_SHARE = 4096, 0.005
_SHORTEST, _LOWEST_MONEYNESS = 5 / DAYS_A_YEAR, 0.02
_STREAM = 1
# The standard region: from a week to two years, and this many deviations from the forward. Under
# the usual skews it holds every delta from 0.02 to 0.98.
STANDARD_MATURITIES, STANDARD_DEVIATIONS = (7 / DAYS_A_YEAR, 2.0), 3.5

Axis = Sequence[float] | None


def collocate(
    histories: Sequence[History],
    settings: OptionTraining,
    maturities: Axis = None,
    moneyness: Axis = None,
    side: Side = "call",
) -> list[Contracts]:
    """Sets of points [windows, maturities, strikes], with one maturity for each row of strikes.

    Give `maturities` or `moneyness` for knowledge that is defined only at those values.
    """
    sets = _SETS[settings.collocation]
    rows = len(maturities) if maturities is not None else settings.collocation_maturities
    columns = len(moneyness) if moneyness is not None else settings.collocation_strikes
    shape = (sets, rows, columns)
    place = _at_quotes if settings.collocation == "data" else _on_grid
    windows = []
    for history in histories:
        random = np.random.default_rng([settings.seed, history.window, _STREAM])
        strikes, terms, rates, yields = place(history.quotes, shape, settings, random)
        if settings.collocation == "standard":
            strikes, terms = _standard(history.quotes, side, shape, maturities, random)
        if maturities is not None:
            terms = np.broadcast_to(np.array(maturities)[:, None], (sets, rows, 1))
        if moneyness is not None:
            strikes = np.broadcast_to(np.array(moneyness), shape)
            rates = np.broadcast_to(np.median(history.quotes.rate), shape)
        windows.append((strikes, terms, rates, yields))
    fields = [torch.from_numpy(np.stack(f, axis=1)).float() for f in zip(*windows, strict=True)]
    return [Contracts(*(field[index] for field in fields)) for index in range(sets)]


def _on_grid(
    quotes: Quotes,
    shape: tuple[int, int, int],
    settings: OptionTraining,
    random: np.random.Generator,
) -> tuple[Floats, Floats, Floats, Floats]:
    """A jittered grid: half its density is even over the widened range, half follows the quotes."""
    margin, (across, down) = settings.collocation_margin, _jittered(shape, random)
    every = slice(None, None, -(-len(quotes) // _QUANTILE_ROWS))
    strikes = quotes.strike[every] / quotes.spot[every]
    # One stray strike would spend half of the grid where nothing trades.
    strikes = strikes.clip(*np.quantile(strikes, [_STRAY_SHARE, 1 - _STRAY_SHARE]))
    moneyness = _blended_quantile(strikes, across, margin, _LOWEST_MONEYNESS)
    maturity = _blended_quantile(quotes.maturity[every], down[..., None], margin, _SHORTEST)
    rate = random.uniform(*_widened(quotes.rate, margin, -np.inf), shape)
    return moneyness, maturity, rate, np.full((*shape[:2], 1), quotes.dividend_yield.mean())


def _standard(
    quotes: Quotes,
    side: Side,
    shape: tuple[int, int, int],
    maturities: Axis,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Strikes and maturities of a jittered grid. Only its level of volatility is the quotes'."""
    across, down = _jittered(shape, random)
    shortest, longest = STANDARD_MATURITIES
    terms = shortest * (longest / shortest) ** down if maturities is None else np.array(maturities)
    distance = np.sinh((2 * across - 1) * np.arcsinh(STANDARD_DEVIATIONS))
    terms = terms[..., None]
    return np.exp(distance * volatility_level(quotes, side) * np.sqrt(terms)), terms


def _jittered(shape: tuple[int, int, int], random: np.random.Generator) -> tuple[Floats, Floats]:
    """Shares of the range of strikes [sets, rows, columns], and of maturities [sets, rows]."""
    sets, rows, columns = shape
    across = (np.arange(columns) + random.random((sets, rows, 1))) / columns
    return across, (np.arange(rows) + (np.arange(sets)[:, None] + random.random()) / sets) / rows


def _at_quotes(
    quotes: Quotes, shape: tuple[int, int, int], _: OptionTraining, random: np.random.Generator
) -> tuple[Floats, Floats, Floats, Floats]:
    """Sampled quotes. A row shares one date and expiry, and every quote is equally likely."""
    sets, rows, columns = shape
    changes = (np.diff(quotes.maturity) != 0) | (quotes.date[1:] != quotes.date[:-1])
    edges = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(quotes)]])
    shares = (np.arange(sets * rows) + random.random()) / (sets * rows)
    by_maturity = np.argsort(quotes.maturity, kind="stable")
    anchors = by_maturity[(shares * len(quotes)).astype(int)].reshape(rows, sets).T[..., None]
    expiry = np.searchsorted(edges, anchors, side="right") - 1
    across = (np.arange(columns) + random.random((sets, rows, 1))) / columns
    chosen = edges[expiry] + (across * np.diff(edges)[expiry]).astype(int)
    moneyness = quotes.strike[chosen] / quotes.spot[chosen]
    return moneyness, quotes.maturity[anchors], quotes.rate[chosen], quotes.dividend_yield[anchors]


def _widened(values: Floats, margin: float, floor: float) -> tuple[float, float]:
    low, high = values.min(), values.max()
    return max(low - margin * (high - low), min(floor, low)), high + margin * (high - low)


def _blended_quantile(values: Floats, shares: Floats, margin: float, floor: float) -> Floats:
    low, high = _widened(values, margin, floor)
    knots = np.concatenate([[low], np.sort(values), [high]])
    even = (knots - low) / max(high - low, 1e-12)
    return np.interp(shares, (even + np.linspace(0, 1, len(knots))) / 2, knots)
