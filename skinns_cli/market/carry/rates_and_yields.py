"""Each quote's interest rate and dividend yield: given, or implied by calls and puts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.american import premiums
from skinns_cli.market.american.dividends import yields_of
from skinns_cli.market.american.exercise import EarlyExercise
from skinns_cli.market.american.forwards import AmericanParity, timing_of
from skinns_cli.market.american.style import ExerciseStyle
from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.carry.expiries import every_yield, expiries_of
from skinns_cli.market.carry.forwards import Forwards, implied_forwards
from skinns_cli.market.carry.given import GivenCarry, unset
from skinns_cli.market.cleaning.checks import PARITY_DAYS, Parities
from skinns_cli.market.cleaning.rate_units import check_rates, note_parity_rates
from skinns_cli.market.cleaning.set_aside import SetAside
from skinns_cli.market.contracts import expiry_ids
from skinns_cli.market.curves import DAYS_A_YEAR, FOREVER, Curves
from skinns_cli.market.quotes import Days
from skinns_cli.market.reading.series import RATE_AGE, YIELD_AGE, SeriesReader
from skinns_cli.market.reading.stock_tables import exercise_style
from skinns_cli.market.rows import Rows
from skinns_cli.market.sources import Sources, named
from skinns_cli.market.underlying import Underlying


class Carry:
    """Takes the periods in order, each through `imply`, `add_given`, `learn` and `add_implied`."""

    def __init__(
        self, sources: Sources, series: SeriesReader, record: SetAside, ledger: Ledger
    ) -> None:
        self._sources, self._series, self._ledger = sources, series, ledger
        self._given = GivenCarry(sources, series, record)
        self.columns, self.given = self._given.columns, self._given.tables
        self.by_parity = series.settings.forward == "parity"
        self.implies_dividends = sources.dividends == "implied" or "implied yields" in ledger
        self.style = ExerciseStyle(series.settings.exercise, ledger)

    def read_dividends(self, underlying: Underlying) -> None:
        """Also reads any table of exercise styles, once the quotes have named the underlying."""
        self._given.read_dividends(underlying)
        tabled = exercise_style(self._sources.styles, self._series.settings, underlying)
        self.style.consider(underlying, tabled, self._given.dividend_table)
        self._is_on_futures = underlying.is_called("VIX")
        if self._is_on_futures and not self.by_parity:
            raise self._needs_futures("Set data.forward to parity.")

    def _needs_futures(self, remedy: str) -> UserError:
        return UserError(
            f"{named(self._sources.quotes)} holds VIX options, which are priced on each "
            f"expiry's future and not on the spot. {remedy}"
        )

    @property
    def needs_every_pair(self) -> bool:
        """Whether put-call parity on a sample of the other side would be too little."""
        implied = "implied" in (self._sources.rates, self._sources.dividends)
        implied |= self._sources.dividends == []  # as they will be, if the options are American
        return self.by_parity or implied or bool(self._series.doubtful_rates)

    @property
    def rates(self) -> Curves:
        learned = self._ledger.curves("rate", RATE_AGE)
        return self._given.curves.get("rate") or replace(learned, accrues=self.by_parity)

    def curves(self) -> dict[str, Curves]:
        """What the panel keeps, from which other contracts get the same carry as its rows."""
        yields = self._dividends
        if self.by_parity:
            yields = replace(self._ledger.curves("parity yields", RATE_AGE), accrues=True)
        early = self._exercise.curves() if self._is_american else {}
        return {"rates": self.rates, "dividends": yields} | early

    @property
    def _dividends(self) -> Curves:
        """The yields that owe nothing to the same day's parity."""
        if self.implies_dividends:
            learned = self._ledger.curves("implied yields", YIELD_AGE)
            return replace(learned, dates=learned.dates + 1)
        if self._given.paid:
            return replace(self._ledger.curves("cash yields", RATE_AGE), accrues=True)
        return self._given.curves.get("dividend_yield") or self._ledger.curves(
            "dividend_yield", YIELD_AGE
        )

    @property
    def _is_american(self) -> bool:
        return self.style.name == "american"

    @property
    def _exercise(self) -> EarlyExercise:
        cash = self._ledger.curves("cash", FOREVER) if self._given.paid else None
        return EarlyExercise(self._ledger.curves("timing", RATE_AGE), cash)

    def imply(self, calls: Rows, puts: Rows) -> None:
        """Reads the period's style and forwards, and its rates unless given, from its quotes."""
        lacking = self._given.note_columns(calls, puts, self._ledger)
        if "rate" in lacking and not self.by_parity:
            raise unset("rate")
        rates = None if "rate" in lacking or self._sources.rates == "implied" else self.rates
        if self._given.paid:
            ahead = self._given.cash_ahead(np.unique(expiries_of(calls, puts)["date"]))
            self._ledger.add("cash", date=ahead.dates, days=ahead.days, value=ahead.values)
        parity = AmericanParity(calls, puts, rates, self._exercise.cash)
        self.style.tell(calls, puts, parity.misses)
        if "dividend_yield" in lacking and not self.by_parity:
            if not self._is_american:
                raise unset("dividend_yield")
            self.implies_dividends = True

        if rates:
            is_doubtful = bool(self._series.doubtful_rates)
            american = parity.implied_rates if self._is_american else None
            note_parity_rates(calls, puts, rates, self._ledger, is_doubtful, american)
        if not rates or self.by_parity or (self._is_american and self.implies_dividends):
            found = parity.forwards() if self._is_american else implied_forwards(calls, puts, rates)
            self._note_forwards(found, with_rates=not rates)
        if cash := self._exercise.cash:
            expiries = expiries_of(calls, puts)
            dates, days, spot = (expiries[name] for name in ("date", "days", "spot"))
            yields = yields_of(cash, dates, days / DAYS_A_YEAR, spot, self.rates.at(dates, days))
            self._ledger.add("cash yields", date=dates, days=days, value=yields)

    def _note_forwards(self, found: Forwards, with_rates: bool) -> None:
        if self._is_on_futures and not len(found.id):
            raise self._needs_futures("Give calls and puts of the same strikes, which imply it.")
        self._forwards = found
        if with_rates:
            self._ledger.add("rate", date=found.date, days=found.days, value=found.rate)
            self._ledger.add("implied rates", date=found.date[:1])
        if self._is_american and self.by_parity:
            timing = timing_of(found, self._exercise.cash)
            self._ledger.add("timing", date=timing.dates, value=timing.values)

    def add_given(self, rows: Rows) -> None:
        """Adds `rate`, and a `dividend_yield` by which to judge the quotes and the spot."""
        self._given.fill(rows, "rate", self.rates)
        if self.by_parity and len(self._forwards.id):
            # Without the spot's error, which the screening must still see.
            own = self._forwards
            yields = own.dividend_yield + own.timing() / own.years * (not self._is_on_futures)
            found = Curves(own.date, own.days, yields, 0).at(rows["date"], rows["days"])
            carried = np.nan_to_num(self._dividends.at(rows["date"], rows["days"]))
            rows["dividend_yield"] = np.where(np.isnan(found), carried, found)
        elif not self.implies_dividends:
            self._given.fill(rows, "dividend_yield", self._dividends)

    def learn(self, calls: Rows, puts: Rows) -> None:
        """Notes the yields that the screened quotes imply."""
        if self.implies_dividends and self._is_american:
            own = self._forwards
            yields = own.dividend_yield + own.timing() / own.years
            long = own.days >= PARITY_DAYS.start
            self._ledger.add(
                "implied yields", date=own.date[long], days=own.days[long], value=yields[long]
            )
        elif self.implies_dividends:
            pairs = Parities(calls, puts)
            yields = pairs.dividend_yields(self.rates.at(pairs.dates, pairs.days)).round(11)
            self._ledger.add("implied yields", date=pairs.dates, days=pairs.days, value=yields)
        if self.by_parity:
            expiries = expiries_of(calls, puts)
            self._expiries, dates, days = expiries["id"], expiries["date"], expiries["days"]
            self._yields, paired = every_yield(self._forwards, expiries, self._dividends)
            self._ledger.add(
                "parity yields", date=dates, days=days, value=self._yields, paired=paired
            )

    def add_implied(self, rows: Rows) -> None:
        """Sets `dividend_yield` if parity gives it; NaN where it has given none."""
        if self.by_parity:
            expiry = np.searchsorted(self._expiries, expiry_ids(rows["key"]))
            yields = np.append(self._yields, np.nan)[expiry]
            rows["dividend_yield"] = np.where(rows["days"] > 0, yields, np.nan)
        elif self.implies_dividends:
            rows["dividend_yield"] = self._dividends.at(rows["date"], rows["days"])
        if "lacks_carry" in rows:
            rows["dividend_yield"][rows["lacks_carry"]] = np.nan
        if self._is_american:
            rows["exercised"] = premiums.is_exercised(self._exercise, rows)

    def add_premiums(self, kept: Rows, after: Days, unfiltered: list[Rows]) -> None:
        """Adds those for early exercise to a side's filtered rows, with next dates `after`."""
        if self._is_american:
            premiums.add_premiums(self._exercise, kept, after, unfiltered)
        self.style.refuse_if_material(kept, self._exercise, named(self._sources.quotes))

    def conventions(self) -> Iterator[str]:
        yield self.style.sentence()
        if self._given.paid:
            yield (
                "Dividends: cash amounts, each known from its declaration if that is given. "
                "Beyond the last one known, the usual amount repeats at the usual interval."
            )
        if "implied rates" in self._ledger:
            yield "Rates: from put-call parity in the same day's quotes, on test days too."
        if self.by_parity and (paired := self._ledger["parity yields"]["paired"]).any():
            yield (
                "Forwards: from put-call parity in the same day's quotes, on test days too, so "
                f"they are not out of sample. {paired.mean():.0%} of the expiries have pairs of "
                "their own; the others follow the day's nearest, or else carry."
            )
        elif self.by_parity:
            yield "Forwards: from the rate and the yield, as no call has a put of its strike."
        if self.implies_dividends:
            yield "Dividend yield: implied by put-call parity at the previous close."

    def check(self, observed: Days) -> None:
        """Refuses rates in the wrong unit, once every period has been learned from."""
        check_rates(self._ledger, self._series.doubtful_rates, observed, self._sources.rates)
