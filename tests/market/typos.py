"""One mistyped cell at a time in a simulated market, and what it does to a window's errors.

`python -m tests.market.typos 2000` tries that many and lists those that slip through.
"""

import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import ndtr

from skinns_cli.common.errors import UserError
from skinns_cli.market.ingest import ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.quotes import Quotes
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.simulation import simulate
from skinns_cli.models.hedging import printed_gains, scaled_gains

MONTHS = np.arange(np.datetime64("2005-01"), np.datetime64("2005-06"))
COLUMNS = {
    "opprcd2005": ["date", "exdate", "strike_price", *["best_bid", "best_offer", "both"] * 2],
    "secprd": ["date", "close", "close", "close"],
    "zerocd": ["date", "days", "rate", "rate"],
    "idxdvd": ["date", "rate", "rate", "rate"],
    "vix": ["date", "vix", "vix", "vix"],
}
FACTORS = (10, 1000, 0.1, 0.001, -1)


class Outcome(NamedTuple):
    table: str
    typo: str
    verdict: str  # refused, unnamed (refused without the place), harmless or slipped
    change: float  # the largest relative change in an error


def outcomes(folder: Path, cases: int, seed: int = 0, side="call", sides="CP") -> Iterator[Outcome]:
    """`sides` are those left in the file."""
    data, random = folder / "data", np.random.default_rng(seed)
    simulate(data, first="2005-01-03", last="2005-05-31")
    tables = {name: pd.read_parquet(data / f"{name}.parquet") for name in COLUMNS}
    quotes = tables["opprcd2005"]
    quotes = tables["opprcd2005"] = quotes[quotes.cp_flag.isin([*sides])].reset_index(drop=True)
    quotes.to_parquet(data / "opprcd2005.parquet")
    settings = DataSettings(source=data, side=side)
    clean = errors(settings, folder / "panel")
    for _ in range(cases):
        name = random.choice([*COLUMNS, *["opprcd2005"] * 3])
        table = tables[name]
        rows = table.index[table.cp_flag == side[0].upper()] if "cp_flag" in table else table.index
        row = random.choice(rows)
        spoiled, typo = mistyped(table, row, random.choice(COLUMNS[name]), random)
        spoiled.to_parquet(data / f"{name}.parquet")
        try:
            change = float(np.abs(errors(settings, folder / "panel") / clean - 1).max())
            yield Outcome(name, typo, "harmless" if change < 0.01 else "slipped", change)
        except UserError as error:
            places = {str(table.date[row]), *re.findall(r"\d{4}-\d\d-\d\d", typo)}
            named = any(place in str(error) for place in places)
            yield Outcome(name, f"{typo}: {error}", "refused" if named else "unnamed", 0)
        table.to_parquet(data / f"{name}.parquet")


def mistyped(table: pd.DataFrame, row: int, column: str, random) -> tuple[pd.DataFrame, str]:
    """The column `both` scales bid and offer together, as a typo does in a file of mids."""
    if column == "both":
        prices, factor = ["best_bid", "best_offer"], random.choice(FACTORS[:4])
        spoiled = table.copy()
        spoiled.loc[row, prices] *= factor
        return spoiled, f"{table.date[row]} price {table.best_offer[row]} times {factor:g}"
    is_date = column.endswith("date")
    spoiled, old = table.astype({column: str if is_date else float}), table[column][row]
    if is_date or random.random() < 0.4:
        text = str(old) if is_date else f"{old:.7g}".replace("nan", "10")
        digits = [at for at, character in enumerate(text.partition("e")[0]) if character.isdigit()]
        letters, at = list(text), random.integers(max(len(digits) - 1, 1))
        one, other = digits[at], digits[min(at + 1, len(digits) - 1)]
        letters[one], letters[other] = letters[other], letters[one]
        new = "".join(letters) if is_date else float("".join(letters))
    else:
        new = float(old) * random.choice(FACTORS)
    spoiled.loc[row, column] = new
    return spoiled, f"{table.date[row]} {column} {old} as {new}"


def errors(settings: DataSettings, folder: Path) -> np.ndarray:
    """Of Black-Scholes fitted to three months: each later month's three errors, and its VIX."""
    shutil.rmtree(folder, ignore_errors=True)
    ingest(settings, folder)
    panel, is_put = Panel(folder), settings.side == "put"

    def priced(quotes: Quotes, volatility: float) -> tuple[np.ndarray, np.ndarray]:
        asset = np.exp(-quotes.dividend_yield * quotes.maturity)
        cash = quotes.strike / quotes.spot * np.exp(-quotes.rate * quotes.maturity)
        deviation = volatility * np.sqrt(quotes.maturity)
        d1 = np.log(asset / cash) / deviation + deviation / 2
        delta = asset * (ndtr(d1) - is_put)
        return delta - cash * (ndtr(d1 - deviation) - is_put) - quotes.mid / quotes.spot, delta

    training = Quotes.join([panel.month(month) for month in MONTHS[:3]])
    fit = minimize_scalar(lambda v: np.sum(priced(training, v)[0] ** 2), bounds=(0.01, 2))
    found = []
    for month in MONTHS[3:]:
        quotes = panel.month(month)
        miss, delta = priced(quotes, fit.x)
        daily = pd.Series(printed_gains(quotes).error(delta)).groupby(quotes.date).mean()
        mshe = np.nanmean(scaled_gains(quotes).error(delta) ** 2)
        vix = panel.mean_vix(month, month)[0]
        found += [np.sqrt(np.mean(miss**2)), daily.abs().mean(), mshe, vix]
    return np.array(found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = list(outcomes(Path(scratch), int(sys.argv[1]), 1, *sys.argv[2:]))
    print(pd.Series(Counter((one.table, one.verdict) for one in results)).unstack(fill_value=0))
    for one in sorted(results, key=lambda one: (one.table, -one.change)):
        if one.verdict in ("slipped", "unnamed"):
            print(f"{one.table} {one.typo}: {one.verdict}, {one.change:.1%}")
