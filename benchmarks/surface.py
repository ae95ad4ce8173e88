"""One day's surface: a SKINN against SVI fitted to each expiry, on strikes that neither saw."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch

from benchmarks.ratio import Ratio
from benchmarks.studies import ingested, real_market, scratch
from benchmarks.timing import one_core, warm_seconds
from skinns_cli import api
from skinns_cli.surface.svi import FEWEST_QUOTES, fit_svi

_MODEL, _SETTINGS = "SKINN+HSV", {"training.loss": "vega", "training.lambda": 0.01}
_QUOTED = ["date", "strike", "maturity", "side", "mid", "spot", "rate", "dividend_yield"]
_DELTA_RANGE = (0.02, 0.98)
_TOLERANCE = 2e-6  # of the forward, as in the study's own count of arbitrage

Surface = Callable[[pd.DataFrame], np.ndarray]
"""The implied volatility of each contract."""


def measure(*dates: str) -> Iterator[Ratio]:
    """The given days of the 2019 chain, or else its middle one. Without it, a simulated day."""
    if (data := real_market("spx-chain-2019")) is None:
        api.simulate(data := scratch("one-month"), "full", first="2019-06-03", last="2019-06-28")
    panel = ingested(data, "--set", "data.side=otm", "--set", "data.forward=parity")
    quotes = pd.concat(map(pd.read_parquet, sorted(panel.glob("[0-9]*.parquet"))))
    days = quotes["date"].astype(str)
    for date in dates or [days.unique()[days.nunique() // 2]]:
        with one_core():
            ratio = _compare(f"{date} of {data.name}", _informative(quotes[days == date]))
        yield ratio


def _informative(day: pd.DataFrame) -> pd.DataFrame:
    """The quotes whose price says something of volatility, in expiries that SVI can fit."""
    day = day[_QUOTED].sort_values(["maturity", "strike"])
    columns = (day["strike"] / day["spot"], day["maturity"], day["rate"], day["dividend_yield"])
    contracts = api.Contracts(*map(_tensor, columns))
    parity = contracts.forward_value() * _tensor(day["side"] == "put")
    volatility = api.implied_volatility(contracts, _tensor(day["mid"] / day["spot"]) + parity)
    delta = api.black_scholes_delta(contracts, volatility) / contracts.discounted_spot()
    day = day.assign(k=contracts.log_moneyness().numpy(), volatility=volatility.numpy())
    day = day[((delta > _DELTA_RANGE[0]) & (delta < _DELTA_RANGE[1])).numpy()]
    day = day.drop_duplicates(["maturity", "strike"], ignore_index=True)
    return day[day.groupby("maturity")["strike"].transform("size") >= 2 * FEWEST_QUOTES]


def _compare(label: str, day: pd.DataFrame) -> Ratio:
    is_fitted = day.groupby("maturity").cumcount() % 2 == 0
    fits = partial(_svi, day[is_fitted]), partial(_skinn, day[is_fitted])
    seconds, held_out, notes = warm_seconds(*fits), day[~is_fitted], []
    for name, fit in zip(("SVI", "ours"), fits, strict=True):
        surface = fit()
        error = 100 * np.sqrt(np.mean((surface(held_out) - held_out["volatility"].to_numpy()) ** 2))
        notes.append(f"{name}: RMSE {error:.3f} volatility points; {_arbitrage(surface, day)}")
    size = f"{is_fitted.sum():,} quotes of {day['maturity'].nunique()} expiries"
    return Ratio(f"{_MODEL} on {label}, {size}", "SVI", *seconds, 10, "\n    ".join(notes))


def _svi(quotes: pd.DataFrame) -> Surface:
    smiles = {
        maturity: fit_svi(rows["k"].to_numpy(), rows["volatility"].to_numpy(), maturity)
        for maturity, rows in quotes.groupby("maturity")
    }

    def surface(contracts: pd.DataFrame) -> np.ndarray:
        by_expiry = contracts.groupby("maturity")["k"]
        return by_expiry.transform(lambda k: smiles[k.name](k.to_numpy())).to_numpy()

    return surface


def _skinn(quotes: pd.DataFrame) -> Surface:
    fit = api.fit_options(quotes[_QUOTED], _MODEL, settings=_SETTINGS)
    return lambda rows: fit.price(rows[_QUOTED].drop(columns="mid"))[
        "implied_volatility"
    ].to_numpy()


def _arbitrage(surface: Surface, day: pd.DataFrame) -> str:
    """Negative spreads on a grid of strikes over the forward, within each expiry's quoted range."""
    ranges = day.groupby("maturity")["k"].agg(["min", "max"]).reset_index()
    shares = pd.DataFrame({"share": np.arange(*np.exp(day["k"].agg(["min", "max"])), 0.005)})
    grid = day.drop_duplicates("maturity").merge(ranges).merge(shares, how="cross")
    grid["strike"] *= grid["share"] / np.exp(grid["k"])
    grid["k"] = np.log(grid["share"])
    grid = grid[grid["k"].between(grid["min"], grid["max"])]
    forwards = api.Contracts(_tensor(grid["share"]), _tensor(grid["maturity"]), *torch.zeros(2))
    grid = grid.assign(call=api.black_scholes_call(forwards, _tensor(surface(grid))).numpy())
    calls = grid.pivot(index="maturity", columns="share", values="call").to_numpy()
    spreads = {"butterflies": np.diff(calls, 2), "calendar spreads": np.diff(calls, axis=0)}
    counts = (
        f"{(s < -_TOLERANCE).sum()} of {np.isfinite(s).sum():,} {n}" for n, s in spreads.items()
    )
    return f"{' and '.join(counts)} are negative"


def _tensor(column: pd.Series | np.ndarray) -> torch.Tensor:
    return torch.tensor(np.asarray(column, float))
