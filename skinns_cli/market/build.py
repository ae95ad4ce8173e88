"""From the vendors' rows to the panel, a month at a time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market import checks, contracts, filters
from skinns_cli.market.carry import Carry
from skinns_cli.market.curves import DAYS_A_YEAR
from skinns_cli.market.daily import by_date
from skinns_cli.market.dates import QuoteDates
from skinns_cli.market.panel import COLUMNS, MonthWriter, PanelSummary, write_market
from skinns_cli.market.reading.chains import Chains, Rows, take, year_of
from skinns_cli.market.reading.series import SeriesReader
from skinns_cli.market.screening import Screening
from skinns_cli.market.set_aside import NAMED_IN_SUMMARY, SetAside
from skinns_cli.market.settings import DataSettings, Side
from skinns_cli.market.settlement import SP500
from skinns_cli.market.sources import Sources, named
from skinns_cli.market.spikes import sound_closes, sound_vix

UNLABELLED_TWINS = (
    "Twins: third-Friday options quoted twice are kept as AM and PM contracts. Nothing tells them "
    "apart, so they have no next-day price; download optionid to hedge them."
)


def build_panel(settings: DataSettings, sources: Sources, folder: Path) -> PanelSummary:
    """Write the months and the market into an empty folder. `sources` is left to the caller."""
    return _Builder(settings, sources, folder).run()


class _Builder:
    def __init__(self, settings: DataSettings, sources: Sources, folder: Path) -> None:
        self.settings, self.sources, self.folder = settings, sources, folder
        self.side: Side = settings.side or "call"
        self.is_put = self.side == "put"
        self.units: list[str] = []
        self.record = SetAside()
        series = SeriesReader(settings, self.units)
        self.carry = Carry(sources, series, self.record)
        self.vix = series.vix(sources.vix)
        self.chains = Chains(settings, folder, not sources.spot, self.carry.needs_every_pair)
        self.chains.read(sources.quotes)
        self.units += filters.skipped(settings.filters, self.chains.origins)
        spot = series.spot(sources.spot, self.chains.secid)
        self.dates = QuoteDates(settings, sources, spot, self.chains.tally, self.record)
        self.carry.read_dividends(self.chains.secid)
        self.screening = Screening(settings.filters, self.record)
        self.writer = MonthWriter(folder, self.side)

    def run(self) -> PanelSummary:
        with ThreadPoolExecutor(1) as pool:  # a month is stored while the next is cleaned
            storing = pool.submit(lambda: None)
            for current, following in pairwise(chain(self._months(), [None])):
                assert current
                month, rows = current
                columns = self._kept(
                    month, rows, following[1] if following else take(rows, slice(0))
                )
                storing.result()
                storing = pool.submit(self.writer.write, month, columns)
            storing.result()
        self.carry.check_rates(self.dates.observed)
        self.screening.closes.refuse_contradicted(self.dates.source)
        self.spot = sound_closes(self.dates.closes(), self.dates.observed, self.record)
        self.vix = sound_vix(
            self.dates.on_trading_days(self.vix), self.screening.volatility, self.record
        )
        rates, dividends = self.carry.rates, self.carry.dividends
        write_market(self.folder, spot=self.spot, rates=rates, dividends=dividends, vix=self.vix)
        self.record.write(self.folder)
        return self._summary()

    def _months(self) -> Iterator[tuple[np.datetime64, Rows]]:
        """Our side's priced contracts, once each, in order and screened, before any filter."""
        for month, read in self.chains.months():
            rows = self.dates.admitted(month, read)
            if not len(rows["date"]):
                continue
            ours, other = self._usable(rows)
            ours, other = self.dates.without_copies(ours, other)
            checks.check_prices(ours, self.is_put, self.chains.origins)
            self.carry.add_given(ours)
            self.screening.screen(ours, other, self.is_put)
            believed = ours | {"mid": self.screening.believed_mids(ours)}
            if self.carry.implies_dividends:
                self.carry.add_given(other)
                other["mid"] = self.screening.mids_unrecorded(other, not self.is_put)
            self.carry.learn(*((other, believed) if self.is_put else (believed, other)))
            self.carry.add_implied(ours)
            yield month, ours

    def _usable(self, rows: Rows) -> tuple[Rows, Rows]:
        """The priced contracts of our side, once each, and of the other side. Both are in order."""
        known = (rows["strike"] > 0) & ~np.isnat(rows["expiry"]) & (rows["put"] >= 0)
        self._to_points(rows, known)
        known &= (rows["strike"] < contracts.HIGHEST_STRIKE) & ~np.isnan(rows["mid"])
        unusable = [
            ("missing", ~known | (rows["bid"] < 0)),
            ("zero price", (rows["ask"] <= 0) | (rows["mid"] <= 0)),
            ("non-standard", rows["special"]),
        ]
        contracts.add_keys(rows)
        theirs = rows["put"] == (not self.is_put)
        usable = ~np.logical_or.reduce([mask for _, mask in unusable])
        other = contracts.in_order(rows, theirs & usable)
        year = year_of(rows["date"][0])
        ours = contracts.in_order(rows, self._survivors(year, ~theirs, unusable))
        repeated, twins = contracts.duplicates(ours, self.chains.origins)
        if twins.any():
            ours["tag"][twins] = np.nan  # equal to no other day's
            self.units.append(UNLABELLED_TWINS)
        self.chains.tally[year, "repeated"] += int(repeated.sum())
        return take(ours, ~repeated), other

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

    def _kept(self, month: np.datetime64, rows: Rows, following: Rows) -> Rows:
        """The panel's columns for the rows that pass the filters."""
        rows["maturity"] = rows["days"] / DAYS_A_YEAR
        year, alive = year_of(month), np.ones(len(rows["key"]), bool)
        reasons = filters.rejections(rows, self.settings.filters, self.is_put)
        alive = self._survivors(year, alive, reasons)
        self.chains.tally[year, "kept"] += int(alive.sum())
        kept = take(
            {name: rows[name] for name in rows.keys() & {*COLUMNS, "key", "tag", "am"}}, alive
        )
        self._add_next_day(month, kept, [rows, following])
        return {name: kept[name] for name in COLUMNS} | {"am_settlement": kept["am"].astype(bool)}

    def _add_next_day(self, month: np.datetime64, kept: Rows, unfiltered: list[Rows]) -> None:
        dates, after, waits = self.dates.next_days(month)
        later = {n: np.concatenate([rows[n] for rows in unfiltered]) for n in ("key", "tag")}
        later["mid"] = np.concatenate([self.screening.believed_mids(rows) for rows in unfiltered])
        kept["next_mid"] = contracts.next_mids(kept, by_date(dates, after, kept["date"]), later)
        kept["next_spot"] = by_date(dates, self.dates.spot.at(after), kept["date"])
        kept["next_days"] = by_date(dates, waits, kept["date"])

    def _summary(self) -> PanelSummary:
        tally = sorted(self.chains.tally.items(), key=lambda item: item[0][0])
        counts = [{"year": year, "reason": why, "rows": n} for (year, why), n in tally if n]
        if not self.writer.month_quotes:
            fates = ", ".join(f"{c['rows']:,} {c['reason']} in {c['year']}" for c in counts[:12])
            hint = " An implied yield needs calls and puts on an earlier day."
            raise UserError(
                f"No {self.side} in {named(self.sources.quotes)} is left ({fates}). "
                f"Check data.side and data.filters.{hint * self.carry.implies_dividends}"
            )
        quotes, has_vix = sum(self.writer.month_quotes.values()), bool(len(self.vix.dates))
        return PanelSummary(
            hash=self.writer.digest.hexdigest()[:16],
            simulated=self.sources.simulated,
            side=self.side,
            first_date=str(self.writer.dates[0]),
            last_date=str(self.writer.dates[-1]),
            quotes=quotes,
            month_quotes=self.writer.month_quotes,
            has_vix=has_vix,
            vix_hash=self.vix.hash() if has_vix else None,
            underlying="S&P 500" if self.chains.secid in SP500 else self.chains.secid or "",
            closes_hash=self.spot.hash(),
            sources={},
            filter_counts=counts,
            gaps=self.dates.gaps(),
            next_day_share=self.writer.hedged / quotes,
            units=sorted({*self.units, *self._conventions()}),
            set_aside=list(islice(self.record, NAMED_IN_SUMMARY)),
            set_aside_count=len(self.record),
        )

    def _conventions(self) -> Iterator[str]:
        for origin in self.chains.origins:
            yield from origin.conventions()
        if self.carry.implies_dividends:
            yield "Dividend yield: implied by put-call parity at the previous close."
        if not self.sources.vix:
            yield "VIX: none given, so the VIX tables are left out."
