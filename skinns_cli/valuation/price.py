"""Pricing a table of contracts with a fitted model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from pandas.api.extensions import ExtensionArray
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.estimation.threads import one_thread
from skinns_cli.market.panel import Panel
from skinns_cli.market.quotes import Days
from skinns_cli.market.reading.books import MARKET, OptionBook
from skinns_cli.market.settings import DateOrder
from skinns_cli.market.sources import Source
from skinns_cli.models import extent
from skinns_cli.models.base import Context, Fit, Model
from skinns_cli.models.index_path import history_share
from skinns_cli.models.surfaces import Surface
from skinns_cli.pricing.black_scholes import (
    black_scholes_delta,
    black_scholes_vega,
    implied_volatility,
)
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import theta_with_carry
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.valuation.american import AmericanBook
from skinns_cli.valuation.contract_list import read_contracts
from skinns_cli.valuation.day_by_day import day_by_day, starts_from_mid
from skinns_cli.valuation.greeks import ROUNDING, Valuation
from skinns_cli.valuation.judgement import staleness

_ECHOED = ["date", "expiry", "strike", "side", "maturity", *MARKET]
_DELTA_ROUNDING = 1e-4
_SPOT_RATIO = 1.5  # beyond any stress test of the fit's own underlying
_DAYS_TO_NEXT_CLOSE = 2  # weekdays, of which one may be a holiday
_AMPLE_HISTORY = 0.8  # about five months


@one_thread()
def price_table(
    model: Model,
    fit: Fit,
    context: Context,
    contracts: Source | OptionBook,
    *,
    panel: Panel | None = None,
    date_order: DateOrder | None = None,
) -> pd.DataFrame:
    """A row for each contract: the inputs as used, the price, its sensitivities and the flags.

    Prices are in index points. Vega is for one unit of volatility and theta for one year.
    `attrs["notes"]` says what was assumed, and why a column is empty, and `attrs["warnings"]` that
    the fit is out of date. `fit` must hold its `training_extent`. The panel fills in what the
    contracts lack, and only a model that follows the market cannot do without it.
    """
    last, needs_mid = extent.training_days(fit)[1], starts_from_mid(model)
    table = read_contracts(
        contracts, context.side, panel, date_order, needs_mid=needs_mid, day=last
    )
    spot, strike = (torch.tensor(table[name].to_numpy()) for name in ("spot", "strike"))
    others = (torch.tensor(table[name].to_numpy()) for name in Contracts._fields[1:])
    points = Contracts(strike / spot, *others)
    is_put = torch.tensor((table["side"] == "put").to_numpy())
    american = AmericanBook(table, panel, last)
    if needs_mid:
        table["mid"] = american.european(table["mid"].to_numpy())
    valuation = Valuation(model, fit, context)
    if model.needs.information == "training":
        price, delta, gamma, theta = valuation.of(points, is_put)
    elif panel:
        price, delta, gamma, theta = day_by_day(valuation, MarketView(panel), table, points, is_put)
    else:
        raise UserError(
            f"{model.name} follows the market, so it needs its study's panel. "
            "Price with the study's output folder."
        )

    call = price + is_put * points.forward_value()
    volatility = implied_volatility(points, call)
    vega = black_scholes_vega(points, volatility)
    implied_delta = black_scholes_delta(points, volatility) - is_put * points.discounted_spot()
    if model.needs.lookback_days:
        growth = vega * volatility / (2 * points.maturity)
        theta = theta_with_carry(points, price, implied_delta, growth)
    is_stale, stale = staleness(model, fit, table["date"].to_numpy("M8[D]"))
    beyond = {"date": is_stale, "spot": _is_of_another_level(table, panel, last)}
    is_outside, outside = _flags(_beyond_quotes(model, fit, points) | beyond)
    is_impossible, impossible = _flags(_beyond_bounds(points, call, delta, is_put))
    results = {
        "price": price * spot,
        "implied_volatility": volatility,
        "delta": delta,
        "gamma": gamma / spot,
        "vega": vega * spot,
        "theta": theta * spot,
        "implied_delta": implied_delta,
    }
    if band := model.volatility_band(fit, points):
        results["volatility_low"], results["volatility_high"] = band
    columns = {name: column.numpy() for name, column in results.items()}
    if len(american.rows):
        implied_gamma = vega / (volatility * points.maturity * spot)
        american.add_premiums(columns, implied_gamma.numpy(), table["mid"].to_numpy())
        table.attrs["notes"].append(
            f"{len(american.rows):,} of {len(table):,} contracts are priced as American."
        )
    priced = pd.DataFrame(
        {name: table[name] for name in _ECHOED}
        | columns
        | {"out_of_range": is_outside, "outside": outside}
        | {"impossible": is_impossible, "impossible_in": impossible},
        copy=False,
    )
    if (is_expired := table["expired"]).any():
        priced.loc[is_expired, list(columns)] = np.nan
        priced.loc[is_expired, "maturity"] = 0.0
        table.attrs["notes"].append(
            f"{is_expired.sum():,} of {len(table):,} contracts have no time left, and so no price."
        )
    if isinstance(contracts, pd.DataFrame):
        priced.index = contracts.index
    closes = panel.series("closes")[0] if panel and "closes" in model.needs.series else None
    cautions = _cautions(fit, priced, closes)
    notes = [*table.attrs["notes"], *_omissions(model), *cautions]
    priced.attrs = {"notes": notes, "warnings": [stale] * bool(stale)}
    return priced


def _beyond_quotes(model: Model, fit: Fit, contracts: Contracts) -> dict[str, np.ndarray]:
    beyond = extent.outside(model, fit, contracts)
    if isinstance(model, Surface):  # it knows each expiry's last strikes
        place = (contracts.log_moneyness().numpy(), contracts.maturity.numpy())
        beyond["moneyness"] = model.surface(fit).is_extrapolated(*place) & ~beyond["maturity"]
    return beyond


def _is_of_another_level(
    table: pd.DataFrame, panel: Panel | None, last: np.datetime64
) -> np.ndarray:
    """Whether each spot is far from its date's close, or else the fit's last, as another's is."""
    if not panel:
        return np.zeros(len(table), bool)
    codes, dates = pd.factorize(table["date"].fillna(last), sort=True)
    closes = panel.curves["spot"].at(dates.to_numpy("M8[D]"))
    closes[np.isnan(closes)] = panel.curves["spot"].at(np.array([last]))
    ratio = table["spot"].to_numpy() / closes[codes]
    return (ratio > _SPOT_RATIO) | (ratio < 1 / _SPOT_RATIO)


def _beyond_bounds(
    contracts: Contracts, call: Tensor, delta: Tensor, is_put: Tensor
) -> dict[str, np.ndarray]:
    """`call` is each price turned into a call's by parity, which keeps it within or beyond."""
    floor, ceiling = contracts.forward_value().clamp(min=0), contracts.discounted_spot()
    size = delta.where(~is_put, -delta)
    return {
        "price": ((call < floor - ROUNDING) | (call > ceiling + ROUNDING)).numpy(),
        "delta": (
            (size < -_DELTA_ROUNDING) | (size > ceiling.clamp(min=1) + _DELTA_ROUNDING)
        ).numpy(),
    }


def _flags(masks: dict[str, np.ndarray]) -> tuple[np.ndarray, ExtensionArray]:
    """Whether any mask holds in each row, and the names of those that do."""
    code = np.packbits(list(masks.values()), axis=0, bitorder="little")[0]
    texts = [
        " ".join(name for place, name in enumerate(masks) if number >> place & 1)
        for number in range(2 ** len(masks))
    ]
    return code > 0, pd.Series(texts).array.take(code.astype(int))


def _omissions(model: Model) -> Iterator[str]:
    if not model.prices:
        yield f"Only delta is given: {model.name} gives hedges only."
        return
    if not model.hedges:
        yield f"Delta and gamma are empty: {model.name} gives prices only."
    elif not model.has_gamma:
        yield (
            f"Gamma is empty: {model.name} is a ReLU network, whose price is piecewise linear in "
            "spot, so it has no useful gamma."
        )
    if model.needs.lookback_days:
        yield f"Theta holds the implied volatility constant, as {model.name} follows the quotes."


def _cautions(fit: Fit, priced: pd.DataFrame, closes: Days | None) -> Iterator[str]:
    """`closes` are the dates of the index's closes, for a model that reads them."""
    first, last = extent.training_days(fit)
    dates = priced["date"]
    remarks = {
        "have no implied volatility or vega, as the price is at or beyond a no-arbitrage bound": (
            priced["implied_volatility"].isna() & priced["price"].notna()
        ),
        "have a price or a delta that is impossible; see 'impossible_in'": priced["impossible"],
        "are outside the range that the fit saw; see 'outside'": priced["out_of_range"],
        f"are dated inside the fit's training months, {first} to {last}, so they are in sample": (
            dates.between(first, last) & (first < last)
        ),
        f"are dated before the fit's training days, which begin on {first}": dates < first,
    }
    if closes is not None:
        days = dates.to_numpy("M8[D]")
        remarks |= {
            f"lack the index's closes after {closes[-1]}, so only its whole move since then "
            "counts; extend data.spot": np.busday_count(closes[-1], days) > _DAYS_TO_NEXT_CLOSE,
            f"rest on a short history, as the index's closes begin on {closes[0]}; give earlier "
            "ones in data.spot": history_share(closes[0], days) < _AMPLE_HISTORY,
        }
    for remark, applies in remarks.items():
        if count := applies.sum():
            yield f"{count:,} of {len(priced):,} contracts {remark}."
