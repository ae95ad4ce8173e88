"""Each quote's interest rate and dividend yield: given, or implied by calls and puts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.american import premiums
from skinns_cli.market.american.dividends import foreseen, yields_of
from skinns_cli.market.american.exercise import EarlyExercise
from skinns_cli.market.american.forwards import AmericanParity, timing_of
from skinns_cli.market.american.style import ExerciseStyle
from skinns_cli.market.cleaning.checks import PARITY_DAYS, Parities
from skinns_cli.market.cleaning.rate_units import check_rates, note_parity_rates
from skinns_cli.market.cleaning.set_aside import SetAside
from skinns_cli.market.cleaning.spikes import sound_curves
from skinns_cli.market.contracts import expiry_ids
from skinns_cli.market.curves import DAYS_A_YEAR, FOREVER, Curves
from skinns_cli.market.expiries import every_yield, expiries_of, expiry_medians
from skinns_cli.market.forwards import implied_forwards
from skinns_cli.market.ledger import Ledger
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.reading.series import RATE_AGE, YIELD_AGE, SeriesReader
from skinns_cli.market.reading.stock_tables import (
    adjustments,
    cash_dividends,
    exercise_style,
    holds_cash,
)
from skinns_cli.market.rows import Rows
from skinns_cli.market.sources import Sources, named
from skinns_cli.market.underlying import Underlying

_REMEDIES = {
    "rates": "a file of rates such as zerocd, a constant such as 0.03, or implied",
    "dividends": "a file such as idxdvd or distrd, a constant (the paper's is 0) or implied",
}


class Carry:
    """Takes the periods in order, each through `imply`, `add_given`, `learn` and `add_implied`.

    A setting or a file outranks the quotes' own columns `rate` and `dividend_yield`.
    """

    def __init__(
        self, sources: Sources, series: SeriesReader, record: SetAside, ledger: Ledger
    ) -> None:
        self._sources, self._series, self._record, self._ledger = sources, series, record, ledger
        self.by_parity = series.settings.forward == "parity"
        self.implies_dividends = sources.dividends == "implied" or "implied yields" in ledger
        self.style = ExerciseStyle(series.settings.exercise, ledger)
        self._given: dict[str, Curves] = {}
        self._paid: Rows | None = None  # a table of cash dividends
        if isinstance(source := sources.rates, float):
            self._given["rate"] = self._constant("Rates", source)
        elif isinstance(source, list) and source:
            self._given["rate"] = sound_curves(series.rates(source), "rate", named(source), record)

    def read_dividends(self, underlying: Underlying) -> None:
        """Also reads any table of exercise styles, once the quotes have named the underlying."""
        settings, source, kind = self._series.settings, self._sources.dividends, None
        if isinstance(source, float):
            self._given["dividend_yield"] = self._constant("Dividend yield", source)
        elif isinstance(source, list) and source and holds_cash(source, settings):
            self._paid, kind = cash_dividends(source, settings, underlying), "cash"
            self._factors = adjustments(self._sources.spot, settings, underlying)
        elif isinstance(source, list) and source:
            curves, kind = self._series.dividends(source, underlying), "yield"
            self._given["dividend_yield"] = sound_curves(
                curves, "dividend yield", named(source), self._record
            )
        self.style.consider(
            underlying, exercise_style(self._sources.styles, settings, underlying), kind
        )
        self._is_on_futures = underlying.is_called("VIX")
        if self._is_on_futures and not self.by_parity:
            raise UserError(
                f"{named(self._sources.quotes)} holds VIX options, which are priced on each "
                "expiry's future and not on the spot. Set data.forward to parity."
            )

    @property
    def columns(self) -> list[str]:
        """Those to read from the quote tables, if they have them."""
        sources = {"rate": self._sources.rates, "dividend_yield": self._sources.dividends}
        return [name for name, source in sources.items() if source == []]

    def given(self) -> dict[str, Curves]:
        """What the settings and the small tables say. A cash dividend bears on any earlier day."""
        paid = {
            name: Curves(
                np.zeros(len(column), "M8[D]"), np.zeros(len(column)), column.astype(float), FOREVER
            )
            for name, column in (self._paid or {}).items()
        }
        return self._given | paid

    @property
    def needs_every_pair(self) -> bool:
        """Whether put-call parity on a sample of the other side would be too little."""
        implied = "implied" in (self._sources.rates, self._sources.dividends)
        implied |= self._sources.dividends == []  # as they will be, if the options are American
        return self.by_parity or implied or bool(self._series.doubtful_rates)

    @property
    def rates(self) -> Curves:
        learned = self._ledger.curves("rate", RATE_AGE)
        return self._given.get("rate") or replace(learned, accrues=self.by_parity)

    def curves(self) -> dict[str, Curves]:
        """What the panel keeps, from which other contracts get the same carry as its rows."""
        yields = self._dividends
        if self.by_parity:
            yields = replace(self._ledger.curves("parity yields", RATE_AGE), accrues=True)
        early = self._exercise.curves() if self.style.name == "american" else {}
        return {"rates": self.rates, "dividends": yields} | early

    @property
    def _dividends(self) -> Curves:
        """The yields that owe nothing to the same day's parity."""
        if self.implies_dividends:
            learned = self._ledger.curves("implied yields", YIELD_AGE)
            return replace(learned, dates=learned.dates + 1)
        if self._paid:
            return replace(self._ledger.curves("cash yields", RATE_AGE), accrues=True)
        return self._given.get("dividend_yield") or self._ledger.curves("dividend_yield", YIELD_AGE)

    @property
    def _exercise(self) -> EarlyExercise:
        cash = self._ledger.curves("cash", FOREVER) if self._paid else None
        return EarlyExercise(self._ledger.curves("timing", RATE_AGE), cash)

    def imply(self, calls: Rows, puts: Rows) -> None:
        """Reads the period's style and forwards, and its rates unless given, from its quotes."""
        has = {name: self._note_column(name, calls, puts) for name in self.columns}
        lacks_rates, lacks_yields = (not has.get(name, True) for name in ("rate", "dividend_yield"))
        if lacks_rates and not self.by_parity:
            raise UserError(f"data.rates is not set. Set it to {_REMEDIES['rates']}.")
        rates = None if lacks_rates or self._sources.rates == "implied" else self.rates
        if self._paid:
            ahead = foreseen(self._paid, np.unique(expiries_of(calls, puts)["date"]), self._factors)
            self._ledger.add("cash", date=ahead.dates, days=ahead.days, value=ahead.values)
        parity = AmericanParity(calls, puts, rates, self._exercise.cash)
        self.style.tell(calls, puts, parity.misses)
        is_american = self.style.name == "american"
        if lacks_yields and not self.by_parity:
            if not is_american:
                raise UserError(f"data.dividends is not set. Set it to {_REMEDIES['dividends']}.")
            self.implies_dividends = True

        if rates:
            is_doubtful = bool(self._series.doubtful_rates)
            american = parity.implied_rates if is_american else None
            note_parity_rates(calls, puts, rates, self._ledger, is_doubtful, american)
        if not rates or self.by_parity or (is_american and self.implies_dividends):
            found = parity.forwards() if is_american else implied_forwards(calls, puts, rates)
            self._forwards = found
        if not rates:
            self._ledger.add("rate", date=found.date, days=found.days, value=found.rate)
            self._ledger.add("implied rates", date=found.date[:1])
        if is_american and self.by_parity:
            timing = timing_of(found, self._exercise.cash)
            self._ledger.add("timing", date=timing.dates, value=timing.values)
        if cash := self._exercise.cash:
            expiries = expiries_of(calls, puts)
            dates, days, spot = (expiries[name] for name in ("date", "days", "spot"))
            yields = yields_of(cash, dates, days / DAYS_A_YEAR, spot, self.rates.at(dates, days))
            self._ledger.add("cash yields", date=dates, days=days, value=yields)

    def add_given(self, rows: Rows) -> None:
        """Adds `rate`, and a `dividend_yield` by which to judge the quotes and the spot."""
        self._fill(rows, "rate", self.rates, "rates")
        if self.by_parity and len(self._forwards.id):
            # Without the spot's error, which the screening must still see.
            own = self._forwards
            yields = own.dividend_yield + own.timing() / own.years * (not self._is_on_futures)
            found = Curves(own.date, own.days, yields, 0).at(rows["date"], rows["days"])
            rows["dividend_yield"] = np.where(np.isnan(found), self._carried(rows), found)
        elif not self.implies_dividends:
            self._fill(rows, "dividend_yield", self._dividends, "dividends")

    def learn(self, calls: Rows, puts: Rows) -> None:
        """Notes the yields that the screened quotes imply."""
        if self.implies_dividends and self.style.name == "american":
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
        if self.style.name == "american":
            rows["exercised"] = premiums.is_exercised(self._exercise, rows)

    def add_premiums(self, kept: Rows, after: Days, unfiltered: list[Rows]) -> None:
        """Adds those for early exercise to a side's filtered rows, with next dates `after`."""
        if self.style.name == "american":
            premiums.add_premiums(self._exercise, kept, after, unfiltered)
        self.style.refuse_if_material(kept, self._exercise, named(self._sources.quotes))

    def conventions(self) -> Iterator[str]:
        yield self.style.sentence()
        if self._paid:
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

    def _carried(self, rows: Rows) -> Floats:
        return np.nan_to_num(self._dividends.at(rows["date"], rows["days"]))

    def _constant(self, title: str, value: float) -> Curves:
        self._series.units.append(
            f"{title}: a constant {value:.2%} a year, continuously compounded."
        )
        return Curves.constant(value)

    def _note_column(self, name: str, calls: Rows, puts: Rows) -> bool:
        """Adds each expiry's median of the quotes' own column to its curves, if there is one."""
        if name in calls and len((usual := expiry_medians(name, calls, puts))["date"]):
            self._ledger.add(name, **usual)
            return True
        return False

    def _fill(self, rows: Rows, name: str, curves: Curves, key: str) -> None:
        """Sets a column from the curves, except where the quote has its own value."""
        found = curves.at(rows["date"], rows["days"])
        if name in rows and not self.by_parity:  # a parity forward rests on its expiry's one rate
            found = np.where(np.isnan(rows[name]), found, rows[name])
        if (is_lacking := np.isnan(found)).any():
            if self._series.settings.bad_days != "skip" or not len(curves.dates):
                raise self._lacking(curves, rows["date"][is_lacking.argmax()], key)
            rows["lacks_carry"], found = (
                is_lacking | rows.get("lacks_carry", False),
                np.nan_to_num(found),
            )
        rows[name] = found

    def _lacking(self, curves: Curves, date: np.datetime64, key: str) -> UserError:
        if isinstance(files := getattr(self._sources, key), list) and files:
            earlier = curves.dates[curves.dates <= date]
            state = f"is stale: its last date is {earlier[-1]}" if len(earlier) else "has no date"
            return UserError(
                f"{named(files)} {state} before the quotes of {date}, and a value may be at most "
                f"{curves.max_age} days old. Download {key} for the whole sample, or set "
                f"data.{key} to a constant."
            )
        column, example = ("rate", 0.03) if key == "rates" else ("dividend_yield", 0.02)
        return UserError(
            f"{named(self._sources.quotes)} gives no {column} on {date}, and has no call and put "
            f"of one strike near the money to imply it. Give both sides, add a column '{column}', "
            f"or set data.{key} to a constant such as {example}."
        )
