"""Small markets whose volatility and forward are known."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import ndtr

from skinns_cli.market.quotes import Quotes
from skinns_cli.market.thinning import day_rows
from skinns_cli.models.base import (
    Context,
    DailySeries,
    History,
    Snapshot,
    all_on,
    contracts_of,
    prices_of,
)
from skinns_cli.models.frontier.filter.chain import variance_years
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings

NO_VIX = DailySeries(np.empty(0, "M8[D]"), np.empty(0))
RATE, YIELD = 0.03, 0.01


def day(date, spot, volatility, *, gap=0.0, side="call", moneyness=None):
    """A flat surface, on a forward that is `gap` above the index's."""
    date = np.datetime64(date, "D")
    moneyness = np.linspace(0.9, 1.1, 11) if moneyness is None else moneyness
    strike, days = (x.ravel() for x in np.meshgrid(moneyness * spot, [20, 60, 200]))
    ones = np.ones(len(days))
    quotes = Quotes(
        *(np.full(len(days), date), date + days, strike, spot * ones, days / 365),
        *(RATE * ones, YIELD * ones, *np.full((4, len(days)), np.nan)),
    )
    return replace(quotes, mid=value(quotes, date, spot * np.exp(gap), volatility, side))


def value(quotes, date, spot, volatility, side):
    years = (quotes.expiry - date).astype(int) / 365
    width = volatility * np.sqrt(variance_years(date, quotes.expiry))
    index, cash = spot * np.exp(-YIELD * years), quotes.strike * np.exp(-RATE * years)
    d1, sign = np.log(index / cash) / width + width / 2, 1 if side == "call" else -1
    return sign * (index * ndtr(sign * d1) - cash * ndtr(sign * (d1 - width)))


def responsive_market(count, response, side="call"):
    """Days on which log volatility moves by `response` for a return of one daily deviation.

    `response` may be one number for each day.
    """
    dates = np.busday_offset("2005-01-03", np.arange(count + 1))
    shocks = np.random.default_rng(0).standard_normal(count + 1)
    shocks[1::2] = -shocks[:-1:2]  # so that the level stays put and returns have no skew
    volatility = 0.2 * np.exp((response * shocks).cumsum())
    spot = 1000 * np.exp((shocks * np.roll(volatility, 1) / 16).cumsum())
    days = []
    for i in range(count):
        quotes = day(dates[i], spot[i], volatility[i], side=side)
        ones = np.ones(len(quotes))
        following = value(quotes, dates[i + 1], spot[i + 1], volatility[i + 1], side)
        wait = (dates[i + 1] - dates[i]).astype(int)
        days.append(
            replace(quotes, next_mid=following, next_spot=spot[i + 1] * ones, next_days=wait * ones)
        )
    return days


def history_of(days):
    return History(1, Quotes.join(days), series_of(days))


def series_of(days):
    dates, spots = (np.array([getattr(day, name)[0] for day in days]) for name in ("date", "spot"))
    return {"vix": NO_VIX, "closes": DailySeries(dates, spots)}


def fitted(name, days, side="call", **settings):
    model, context = REGISTRY[name].configured(ModelSettings(**settings)), Context(side)
    (fit,) = model.fit([history_of(days)], context)
    assert not fit.failure
    return model, (fit, context)


def predicted(model, fitted, past, today):
    """Price over spot and delta, as arrays or None."""
    assert len(day_rows(today)) == 1
    (fit, context), information = fitted, model.needs.information
    mid = prices_of(today) if information == "today" else None
    snapshot = Snapshot(today.date[0], today.spot[0], past[-20:], series_of([*past, today]), mid)
    parts = model.predict(
        fit, contracts_of(today), context, () if information == "training" else all_on(snapshot)
    )
    return [part.numpy() if torch.is_tensor(part) else None for part in parts]
