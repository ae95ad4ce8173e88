"""Each quote's interest rate and dividend yield, checked against put-call parity."""

from collections.abc import Iterator

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.cleaning.checks import Parities
from skinns_cli.market.cleaning.set_aside import SetAside
from skinns_cli.market.cleaning.spikes import sound_curves
from skinns_cli.market.curves import Curves
from skinns_cli.market.forwards import ParityForwards
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.reading.series import RATE_AGE, SeriesReader
from skinns_cli.market.rows import Rows
from skinns_cli.market.sources import Sources, named

RATE_MISMATCH = 0.08  # between the curve and put-call parity, far above any funding spread
DOUBTFUL_RATE_MISMATCH = 0.01


class Carry:
    """Reads the rates at once, and the yields when the quotes have named their security."""

    def __init__(self, sources: Sources, series: SeriesReader, record: SetAside) -> None:
        self.forwards = ParityForwards() if series.settings.forward == "parity" else None
        self._sources, self._series, self._record = sources, series, record
        self.implies_dividends = sources.dividends == "implied"
        self._parity_rates: list[tuple[Days, Floats, Floats]] = []  # implied, the curve's
        if isinstance(files := sources.rates, list):
            self.rates = sound_curves(series.rates(files), "rate", named(files), record)
        else:
            self.rates = self._constant("Rates", files)

    def read_dividends(self, secid: str | None) -> None:
        if isinstance(source := self._sources.dividends, float):
            self.dividends = self._constant("Dividend yield", source)
        else:
            files = source if isinstance(source, list) else []
            curves = self._series.dividends(files, secid)
            self.dividends = sound_curves(curves, "dividend yield", named(files), self._record)

    @property
    def uses_parity(self) -> bool:
        """Whether the panel's yields come from both sides' prices."""
        return self.implies_dividends or self.forwards is not None

    @property
    def needs_every_pair(self) -> bool:
        """Whether put-call parity on Wednesdays would be too little."""
        return self.uses_parity or bool(self._series.doubtful_rates)

    def _constant(self, title: str, value: float) -> Curves:
        self._series.units.append(
            f"{title}: a constant {value:.2%} a year, continuously compounded."
        )
        return Curves.constant(value)

    def add_given(self, rows: Rows) -> None:
        """Adds `rate`, and `dividend_yield` unless it has yet to be implied."""
        rows["rate"] = _looked_up(self.rates, rows, self._sources.rates, "rates")
        if not self.implies_dividends:
            source = self._sources.dividends
            rows["dividend_yield"] = _looked_up(self.dividends, rows, source, "dividends")

    def learn(self, calls: Rows, puts: Rows) -> None:
        """Notes what a month's parity says of rates and, if they are to be implied, of yields."""
        pairs = Parities(calls, puts, every_day=self.needs_every_pair)
        rates = self.rates.at(pairs.dates, pairs.days)
        self._parity_rates.append((pairs.dates, pairs.rates(), rates))
        if self.implies_dividends:
            yields, known_on = pairs.dividend_yields(rates).round(11), pairs.dates + 1
            self.dividends = self.dividends.extended(known_on, pairs.days.astype(float), yields)
        if self.forwards:
            self.forwards.learn(calls, puts, self.rates, self.dividends)

    def add_implied(self, rows: Rows) -> None:
        """Sets `dividend_yield` if parity gives it; NaN where it has given none."""
        if self.uses_parity:
            rows["dividend_yield"] = self.yields.at(rows["date"], rows["days"])

    @property
    def yields(self) -> Curves:
        """The dividend yields that the panel's rows have."""
        return self.forwards.yields if self.forwards else self.dividends

    def conventions(self) -> Iterator[str]:
        if self.forwards:
            yield self.forwards.sentence()
        if self.implies_dividends:
            yield "Dividend yield: implied by put-call parity at the previous close."

    def check_rates(self, observed: Days) -> None:
        """Refuses rates in the wrong unit, once every month has been learned from."""
        if not self._parity_rates:
            return
        dates, by_parity, given = map(np.concatenate, zip(*self._parity_rates, strict=True))
        known = ~np.isnan(by_parity + given)
        for refusal, first, last in self._series.doubtful_rates:
            misses = (by_parity - given)[known & (dates >= first) & (dates <= last)]
            in_use = ((observed >= first) & (observed <= last + RATE_AGE)).any()
            if in_use and not (len(misses) and np.median(misses) < DOUBTFUL_RATE_MISMATCH):
                raise refusal
        if known.sum() >= 3:
            implied, rate = np.median(by_parity[known]), np.median(given[known])
            if abs(implied - rate) > RATE_MISMATCH:
                files = self._sources.rates
                raise UserError(
                    f"{named(files) if isinstance(files, list) else 'data.rates'} gives rates of "
                    f"about {rate:.2%}, but put-call parity in the quotes implies {implied:.2%}. "
                    "A file holds percent unless data.rate_unit says otherwise, and a constant "
                    "is a decimal."
                )


def _looked_up(curves: Curves, rows: Rows, source: object, key: str) -> Floats:
    found = curves.at(rows["date"], rows["days"])
    if isinstance(source, list) and np.isnan(found).any():
        date = rows["date"][np.isnan(found).argmax()]
        earlier = curves.dates[curves.dates <= date]
        state = f"is stale: its last date is {earlier[-1]}" if len(earlier) else "has no date"
        raise UserError(
            f"{named(source)} {state} before the quotes of {date}, and a value may be at most "
            f"{curves.max_age} days old. Download {key} for the whole sample, or set "
            f"data.{key} to a constant."
        )
    return found
