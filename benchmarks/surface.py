"""One day's surface: `Surface` against SVI fitted to each expiry, on strikes that neither saw.

Our time is the whole of `fit_options` on the vendor's rows. SVI's is its fit alone, to quotes that
are already clean and have deltas of 0.02 to 0.98.
"""

import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch

from benchmarks.ratio import Ratio
from benchmarks.studies import real_market
from benchmarks.timing import one_core, warm_seconds
from skinns_cli import api
from skinns_cli.surface.observations import Observations
from skinns_cli.surface.svi import fit_svi
from tests.surface import markets

_DELTAS = (0.02, 0.98)
_SIZES = (1_000, 10_000, 100_000)


def measure(*dates: str) -> Iterator[Ratio]:
    """The given days of the 2019 chain, or else its middle one, and then simulated chains."""
    warnings.simplefilter("ignore", UserWarning)
    if data := real_market("spx-chain-2019"):
        rows = pd.read_parquet(data / "opprcd.parquet").query("expiration != quotedate")
        days = pd.to_datetime(rows["quotedate"]).astype(str)
        for date in dates or [days.unique()[days.nunique() // 2]]:
            yield _compared(f"{date} of {data.name}", rows[days == date], "expiration", "strike")
    for size in () if dates else _SIZES:
        expiries = np.geomspace(3, 730, round(size**0.5 / 3))
        chain = markets.chain(markets.heston, expiries, size // len(expiries))
        yield _compared("a simulated day", chain, "maturity", "strike")


def halves(chain: pd.DataFrame, expiry: str, strike: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every second strike of each expiry, and the rest."""
    is_seen = chain.groupby(expiry)[strike].rank(method="dense") % 2 == 1
    return chain[is_seen], chain[~is_seen]


def scored(
    fit: api.OptionFit, rows: pd.DataFrame, bid: str = "bid", ask: str = "ask"
) -> pd.DataFrame:
    """The fit's prices of those rows that are out of the money and offered, beside their quotes."""
    priced = fit.price(rows).reset_index(drop=True)
    priced = priced.assign(bid=rows[bid].to_numpy(), ask=rows[ask].to_numpy())
    names = ("strike", "spot", "maturity", "rate", "dividend_yield", "bid", "ask")
    strike, spot, *market, bids, asks = (torch.tensor(priced[n].to_numpy(float)) for n in names)
    contracts, is_put = (
        api.Contracts(strike / spot, *market),
        torch.tensor(priced["side"].eq("put").to_numpy()),
    )
    calls = (bids + asks) / (2 * spot) + is_put * contracts.forward_value()
    quoted, k = api.implied_volatility(contracts, calls), contracts.log_moneyness()
    delta = api.black_scholes_delta(contracts, quoted) / contracts.discounted_spot()
    priced = priced.assign(k=k.numpy(), quoted=quoted.numpy(), quoted_delta=delta.numpy())
    priced = priced[(is_put == (k < 0)).numpy() & priced["quoted"].gt(0)]
    return priced.assign(
        is_central=priced["quoted_delta"].between(*_DELTAS) & priced["bid"].gt(0),
        inside=priced["price"].between(priced["bid"], priced["ask"]),
        error=100 * (priced["implied_volatility"] - priced["quoted"]),
    )


def svi_quotes(priced: pd.DataFrame) -> Observations:
    central = priced[priced["is_central"]].sort_values(["maturity", "k"])
    k, maturity, volatility = central[["k", "maturity", "quoted"]].to_numpy().T
    return Observations(k, maturity, np.log(volatility), *np.full((2, len(k)), np.nan))


def errors(seen: pd.DataFrame, hidden: pd.DataFrame) -> tuple[float, float]:
    """SVI's and ours, in volatility points, from the two halves as `scored` gives them."""
    central = hidden[hidden["is_central"]]
    svi = fit_svi(svi_quotes(seen)).volatility(*central[["k", "maturity"]].to_numpy().T)
    return tuple(np.mean(e**2) ** 0.5 for e in (100 * (svi - central["quoted"]), central["error"]))


def _compared(label: str, chain: pd.DataFrame, expiry: str, strike: str) -> Ratio:
    seen, hidden = halves(chain, expiry, strike)
    tracemalloc.start()
    fit = api.fit_options(seen)
    megabytes = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    fitted, held_out = scored(fit, seen), scored(fit, hidden)
    with one_core():
        seconds = warm_seconds(partial(fit_svi, svi_quotes(fitted)), partial(api.fit_options, seen))
    theirs, ours = errors(fitted, held_out)
    note = (
        f"RMSE {ours:.3f} volatility points, and SVI's {theirs:.3f}; "
        f"{held_out['inside'].mean():.1%} inside the spread; {megabytes:.1f} MB"
    )
    work = f"Surface on {label}, {len(seen):,} rows of {fitted['maturity'].nunique()} expiries"
    return Ratio(work, "SVI", *seconds, 2, note, ours <= theirs)
