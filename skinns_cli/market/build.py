"""From the vendors' rows to the panel, a month or a few thin ones at a time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market import contracts
from skinns_cli.market.cleaning import checks, filters
from skinns_cli.market.cleaning.screening import Screening, believed_mids
from skinns_cli.market.cleaning.set_aside import NAMED_IN_SUMMARY, SetAside
from skinns_cli.market.cleaning.spikes import sound_closes, sound_vix
from skinns_cli.market.daily import by_date
from skinns_cli.market.dates import QuoteDates
from skinns_cli.market.ledger import Ledger
from skinns_cli.market.panel import Panel
from skinns_cli.market.periods import Period, gathered, merged
from skinns_cli.market.rates_and_yields import Carry
from skinns_cli.market.reading.chains import Chains, is_other_side, year_of
from skinns_cli.market.reading.series import SeriesReader
from skinns_cli.market.rows import Rows, take
from skinns_cli.market.settings import DataSettings, Side
from skinns_cli.market.sources import Sources, named
from skinns_cli.market.storage import COLUMNS
from skinns_cli.market.writing import PanelWriter

UNLABELLED_TWINS = (
    "Twins: third-Friday options quoted twice are kept as AM and PM contracts. Nothing tells them "
    "apart, so they have no next-day price; download optionid to hedge them."
)


def build_panel(settings: DataSettings, sources: Sources, folder: Path) -> Panel:
    """Write the months and the market into an empty folder. `sources` is left to the caller."""
    return _Builder(settings, sources, folder).run()


class _Builder:
    def __init__(self, settings: DataSettings, sources: Sources, folder: Path) -> None:
        self.settings, self.sources, self.folder = settings, sources, folder
        self.units: list[str] = []
        self.record = SetAside()
        series = SeriesReader(settings, self.units)
        self.ledger = Ledger()
        self.carry = Carry(sources, series, self.record, self.ledger)
        self.vix = series.vix(sources.vix)
        self.features = series.features(sources.features)
        self.chains = Chains(settings, folder, not sources.spot, self.carry.needs_every_pair)
        self.chains.read(sources.quotes)
        self.units += filters.skipped(settings.filters, self.chains.origins)
        spot = series.spot(sources.spot, self.chains.underlying)
        self.dates = QuoteDates(settings, sources, spot, self.chains.tally, self.record)
        self.carry.read_dividends(self.chains.underlying)
        self.screening = Screening(settings, self.record)
        self.writer = PanelWriter(folder)

    def run(self) -> Panel:
        periods = map(self._screened, gathered(self._months()))
        with ThreadPoolExecutor(1) as pool:  # a period is stored while the next is cleaned
            storing = pool.submit(lambda: None)
            for current, following in pairwise(chain(periods, [None])):
                assert current
                both = [period.sides for period in (current, following) if period]
                kept = [
                    self._kept(current.month, side, [sides[side] for sides in both])
                    for side in self.settings.studied
                ]
                storing.result()
                storing = pool.submit(self.writer.write, merged(kept))
            storing.result()
        self.carry.check(self.dates.observed)
        self.screening.closes.refuse_contradicted(self.dates.source)
        self.spot = sound_closes(self.dates.closes(), self.dates.observed, self.record)
        self.vix = sound_vix(
            self.dates.on_trading_days(self.vix), self.screening.volatility, self.record
        )
        self.record.write(self.folder)
        return self._finish()

    def _months(self) -> Iterator[Period]:
        """The priced contracts of each month's trading days."""
        for month, read in self.chains.months():
            rows = self.dates.admitted(month, read)
            if len(rows["date"]):
                sides = self.dates.without_copies(self._usable(rows))
                for side in self.settings.studied:
                    checks.check_prices(sides[side], side == "put", self.chains.origins)
                yield Period(month, sides)

    def _screened(self, period: Period) -> Period:
        """The studied sides with their rates, yields and outliers, before any filter."""
        sides, studied = period.sides, self.settings.studied
        self.carry.imply(*sides.values())
        for side in sides if self.carry.implies_dividends else studied:
            self.carry.add_given(sides[side])
            self.screening.screen(sides, side)
        self.carry.learn(*(rows | {"mid": believed_mids(rows)} for rows in sides.values()))
        for side in studied:
            self.carry.add_implied(sides[side])
        return Period(period.month, {side: sides[side] for side in studied})

    def _usable(self, rows: Rows) -> dict[Side, Rows]:
        """The priced calls and puts, each in order. Those of a studied side are there once."""
        known = (rows["strike"] > 0) & ~np.isnat(rows["expiry"]) & (rows["put"] >= 0)
        self._to_points(rows, known)
        known &= (rows["strike"] < contracts.HIGHEST_STRIKE) & ~np.isnan(rows["mid"])
        unusable = [
            ("missing", ~known | (rows["bid"] < 0)),
            ("zero price", (rows["ask"] <= 0) | (rows["mid"] <= 0)),
            ("non-standard", rows["special"]),
        ]
        contracts.add_keys(rows, self.settings.clock)
        year, theirs = year_of(rows["date"][0]), is_other_side(rows["put"], self.settings)
        usable = self._survivors(year, ~theirs, unusable)
        usable |= theirs & ~np.logical_or.reduce([mask for _, mask in unusable])
        sides: dict[Side, Rows] = {
            "call": contracts.in_order(rows, usable & (rows["put"] == 0)),
            "put": contracts.in_order(rows, usable & (rows["put"] == 1)),
        }
        for side in self.settings.studied:
            contracts.check_assumed_side(sides[side], side == "put", self.chains.origins)
            repeated, twins = contracts.duplicates(sides[side], self.chains.origins)
            if twins.any():
                sides[side]["tag"][twins] = np.nan  # equal to no other day's
                self.units.append(UNLABELLED_TWINS)
            self.chains.tally[year, "repeated"] += int(repeated.sum())
            sides[side] = take(sides[side], ~repeated)
        return sides

    def _survivors(
        self, year: int, alive: np.ndarray, reasons: Iterable[tuple[str, np.ndarray]]
    ) -> np.ndarray:
        """Counts each dropped row under the first reason that applies."""
        for reason, dropped in reasons:
            self.chains.tally[year, reason] += int(np.count_nonzero(alive & dropped))
            alive = alive & ~dropped
        return alive

    def _to_points(self, rows: Rows, known: np.ndarray) -> None:
        for origin in np.flatnonzero(np.bincount(rows["origin"][known])):
            own, table = known & (rows["origin"] == origin), self.chains.origins[origin].table
            scale = checks.strike_scale(table, rows, np.flatnonzero(own))
            np.divide(rows["strike"], scale, out=rows["strike"], where=own)
            unit = checks.STRIKE_UNITS[scale]
            self.units.append(f"Strikes: column '{table.headers['strike']}', in {unit}.")

    def _kept(self, month: np.datetime64, side: Side, unfiltered: list[Rows]) -> Rows:
        """The rows of the first of two periods that pass the filters, with their next day."""
        rows = unfiltered[0]
        year, alive = year_of(month), np.ones(len(rows["key"]), bool)
        alive = self._survivors(year, alive, filters.rejections(rows, self.settings, side))
        self.chains.tally[year, "kept"] += int(alive.sum())
        names = rows.keys() & {*COLUMNS, "key", "tag", "am", "put"}
        kept = take({name: rows[name] for name in names}, alive)
        self._add_next_day(month, kept, unfiltered)
        return kept

    def _add_next_day(self, month: np.datetime64, kept: Rows, unfiltered: list[Rows]) -> None:
        dates, after, waits = self.dates.next_days(month)
        later = {n: np.concatenate([rows[n] for rows in unfiltered]) for n in ("key", "tag")}
        later["mid"] = np.concatenate([believed_mids(rows) for rows in unfiltered])
        kept["next_mid"] = contracts.next_mids(kept, by_date(dates, after, kept["date"]), later)
        kept["next_spot"] = by_date(dates, self.dates.spot.at(after), kept["date"])
        kept["next_days"] = by_date(dates, waits, kept["date"])

    def _finish(self) -> Panel:
        tally = sorted(self.chains.tally.items(), key=lambda item: item[0][0])
        counts = [{"year": year, "reason": why, "rows": n} for (year, why), n in tally if n]
        self._refuse_if_lacking(counts)
        has_vix = bool(len(self.vix.dates))
        curves = {"spot": self.spot, "rates": self.carry.rates, "dividends": self.carry.yields}
        features = {f"features.{name}": series for name, series in self.features.items()}
        return self.writer.finish(
            self.settings.side or "call",
            curves | {"vix": self.vix} | features,
            simulated=self.sources.simulated,
            has_vix=has_vix,
            vix_hash=self.vix.hash() if has_vix else None,
            underlying=self.chains.underlying.title,
            names=sorted(self.chains.underlying.names),
            clock=self.settings.clock,
            forward=self.settings.forward,
            holding_days=self.dates.holding_days(),
            closes_hash=self.spot.hash(),
            feature_hashes={name: series.hash() for name, series in self.features.items()},
            filter_counts=counts,
            gaps=self.dates.gaps(),
            units=sorted({*self.units, *self._conventions()}),
            set_aside=list(islice(self.record, NAMED_IN_SUMMARY)),
            set_aside_count=len(self.record),
        )

    def _refuse_if_lacking(self, counts: list[dict[str, Any]]) -> None:
        files = named(self.sources.quotes)
        for side in self.settings.studied:
            if not self.writer.count(side):
                fates = ", ".join(
                    f"{c['rows']:,} {c['reason']} in {c['year']}" for c in counts[:12]
                )
                hint = " An implied yield needs calls and puts on an earlier day."
                raise UserError(
                    f"No {side} in {files} is left ({fates}). Check data.side, data.filters and "
                    f"the dates asked for.{hint * self.carry.implies_dividends}"
                )

    def _conventions(self) -> Iterator[str]:
        for origin in self.chains.origins:
            yield from origin.conventions()
        yield from self.carry.conventions()
        if (held := self.dates.holding_days()) > 1:
            yield f"Hedges: held for {held} trading days, as the quotes are that far apart."
        if len(self.settings.studied) == 2:
            yield "Sides: calls and puts are fitted as one surface, and each is scored as quoted."
        if not self.sources.vix:
            yield "VIX: none given, so the VIX tables are left out."
