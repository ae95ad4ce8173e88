"""The simulated market as tables in OptionMetrics' names and units."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from skinns_cli.market.american.exercise import Terms
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.quotes import Days
from skinns_cli.market.rows import Rows
from skinns_cli.market.simulation import stock
from skinns_cli.market.simulation.economy import CURVE_DAYS, draw_economy
from skinns_cli.market.simulation.listing import Expiry, expiries, listing
from skinns_cli.market.simulation.quoting import activity, bid_and_offer, spoil
from skinns_cli.market.simulation.surface import JumpDiffusionSurface
from skinns_cli.market.simulation.truth import KnownSurface

SECID = 108105  # the S&P 500's


class Market:
    def __init__(
        self,
        date: Days,
        full: bool,
        seed: int,
        truth: Mapping[str, float] | None,
        noise: bool,
        american: bool = False,
    ) -> None:
        self.full, self.noise = full, noise
        self.surface = JumpDiffusionSurface() if truth is None else KnownSurface(truth)
        self.random = np.random.default_rng(seed)
        self.economy = draw_economy(date, self.random, self.surface.variance)
        self.vix = self.surface.vix(self.economy.state)
        self.expiries = expiries(date[0], date[-1], full)
        self.secid, self.stock = SECID, None
        if american:
            self.secid, self.stock = stock.SECID, stock.Stock(self.economy)
            self.economy, self.expiries = self.stock.economy, stock.at_the_close(self.expiries)

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        """File stems and their contents, one year of options at a time and the rest last."""
        economy, date = self.economy, self.economy.date
        years = date.astype("M8[Y]")
        for year in np.unique(years):
            yield f"opprcd{year}", self._options(years == year)
        index = {"secid": np.full(len(date), self.secid), "date": date}
        curve = {
            "date": np.repeat(date, len(CURVE_DAYS)),
            "days": np.tile(CURVE_DAYS, len(date)),
            "rate": economy.curve.ravel(),
        }
        yield "zerocd", pa.table(curve)
        if self.stock:
            yield from self.stock.tables().items()
        else:
            yield "idxdvd", pa.table(index | {"rate": economy.dividend_yield})
        yield "vix", pa.table({"date": date, "vix": self.vix.round(2)})
        yield "secprd", pa.table(index | {"close": economy.spot})

    def _options(self, wanted: np.ndarray) -> pa.Table:
        parts = [
            side
            for number, expiry in enumerate(self.expiries, start=1)
            for side in self._sides(number, expiry, wanted)
        ]
        columns = {name: np.concatenate([p.pop(name) for p in parts]) for name in list(parts[0])}
        rows = spoil(columns, self.random) if self.noise else np.arange(len(columns["date"]))
        rows = rows[np.argsort(columns["date"][rows].astype(np.int32), kind="stable")]
        table = {"secid": pa.array(np.full(len(rows), self.secid, dtype=np.int32))}
        for name in list(columns):
            table[name] = pa.array(columns.pop(name)[rows], from_pandas=True)
        table["cp_flag"] = pa.array(["C", "P"]).take(table["cp_flag"])
        table["ss_flag"] = table["ss_flag"].cast(pa.string())
        return pa.table(table)

    def _sides(self, number: int, expiry: Expiry, wanted: np.ndarray) -> Iterator[Rows]:
        """The calls of one expiry, then its puts."""
        economy = self.economy
        chain = listing(expiry, economy.date, economy.spot, self.full, wanted)
        if not (count := len(chain.strike)):
            return
        row, days = chain.rows[chain.day], chain.days[chain.day]
        spot, vix, maturity = economy.spot[row], self.vix[row], days / DAYS_A_YEAR
        date, rate, yields = (
            economy.date[row],
            economy.rate(row, days),
            economy.dividend_yield[row] / 100,
        )
        if self.stock:
            yields = self.stock.yields(date, maturity, spot, rate)
        # Both are present values, so their ratio is the strike over the forward.
        asset, cash = spot * np.exp(-yields * maturity), chain.strike * np.exp(-rate * maturity)
        log_strike = np.log(cash / asset)
        state = economy.state[chain.rows]
        call = asset * self.surface.calls(state, chain.days, chain.day, log_strike)
        for side, fair in enumerate([call, call - asset + cash]):
            price = np.maximum(fair, 0)
            if self.stock:
                is_put = np.full(count, bool(side))
                terms = Terms(date, spot, chain.strike * 1.0, maturity, rate, yields, is_put, date)
                price = self.stock.prices(terms, price)
            bid, offer = bid_and_offer(price, spot, vix, self.random)
            volume, open_interest = activity(log_strike, days, vix, self.random)
            yield {
                "date": date,
                "exdate": np.full(count, expiry.exdate),
                "cp_flag": np.full(count, side, dtype=np.int8),
                "strike_price": chain.strike * 1000,
                "best_bid": bid if self.noise else price,
                "best_offer": offer if self.noise else price,
                "volume": volume,
                "open_interest": open_interest,
                "optionid": (2 * number + side) * 100_000 + chain.strike // 5,
                "am_settlement": np.full(count, expiry.morning, dtype=np.int8),
                "ss_flag": np.zeros(count, dtype=np.int8),
            }
