"""From the vendors' rows to the panel, a month at a time."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market import checks, contracts, filters
from skinns_cli.market.curves import DAYS_A_YEAR, Curves, runs
from skinns_cli.market.panel import COLUMNS, MonthWriter, PanelSummary, write_market
from skinns_cli.market.reading.chains import Chains, Rows, take, year_of
from skinns_cli.market.reading.series import RATE_AGE, SeriesReader
from skinns_cli.market.settings import DataSettings, Side
from skinns_cli.market.sources import Sources

RATE_MISMATCH = 0.08  # between the curve and put-call parity, far above any funding spread
DOUBTFUL_RATE_MISMATCH = 0.01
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
        self.implies_dividends = sources.dividends == "implied"
        self.units: list[str] = []
        self.series = SeriesReader(settings, self.units)
        self.rates = self._constant_or(sources.rates, "Rates") or self.series.rates(
            _files(sources.rates)
        )
        self.vix = self.series.vix(sources.vix)
        every_pair = self.implies_dividends or bool(self.series.doubtful_rates)
        self.chains = Chains(settings, folder, not sources.spot, every_pair)
        self.chains.read(sources.quotes)
        self.units += filters.skipped(settings.filters, self.chains.origins)
        self.spot = self.series.spot(sources.spot, self.chains.secid)
        self.dividends = self._constant_or(sources.dividends, "Dividend yield") or (
            self.series.dividends(_files(sources.dividends), self.chains.secid)
        )
        self.observed = np.empty(0, "M8[D]")  # the dates with any quote, so far
        self.parity_rates: list[tuple[np.datetime64, float, float]] = []  # implied, and the curve's
        self.writer = MonthWriter(folder, self.side)

    def _constant_or(self, source: object, title: str) -> Curves | None:
        if not isinstance(source, float):
            return None
        self.units.append(f"{title}: a constant {source:.2%} a year, continuously compounded.")
        return Curves.constant(source)

    def run(self) -> PanelSummary:
        months = ((month, self._usable(rows)) for month, rows in self.chains.months())
        with ThreadPoolExecutor(1) as pool:  # a month is stored while the next is cleaned
            storing = pool.submit(lambda: None)
            for current, following in pairwise(chain(months, [None])):
                assert current
                month, rows = current
                columns = self._kept(
                    month, rows, following[1] if following else take(rows, slice(0))
                )
                storing.result()
                storing = pool.submit(self.writer.write, month, columns)
            storing.result()
        self._check_rates()
        write_market(
            self.folder, spot=self.spot, rates=self.rates, dividends=self.dividends, vix=self.vix
        )
        return self._summary()

    def _usable(self, rows: Rows) -> Rows:
        """Our side's priced contracts, once each and in order, before any filter."""
        dates = np.unique(rows["date"][[run.start for run in runs(rows["date"].view(np.int64))]])
        if dates[0] < np.datetime64("1970-01-01"):
            problem = f"{dates[0]} is before options were listed. Correct it or remove its row."
            raise self.chains.origins[rows["origin"][0]].table.refusal("date", problem)
        self.observed = np.append(self.observed, dates)
        self._add_spot(rows, dates)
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
        year = year_of(dates[0])
        ours = contracts.in_order(rows, self._survivors(year, ~theirs, unusable))
        repeated, twins = contracts.duplicates(ours, self.chains.origins)
        if twins.any():
            ours["tag"][twins] = np.nan  # equal to no other day's
            self.units.append(UNLABELLED_TWINS)
        self.chains.tally[year, "repeated"] += int(repeated.sum())
        ours = take(ours, ~repeated)
        checks.check_prices(ours, self.is_put, self.chains.origins)
        self._learn_from_parity(list(checks.parities(ours, other, self.is_put)))
        return ours

    def _survivors(
        self, year: int, alive: np.ndarray, reasons: Iterable[tuple[str, np.ndarray]]
    ) -> np.ndarray:
        """Counts each dropped row under the first reason that applies."""
        for reason, dropped in reasons:
            self.chains.tally[year, reason] += int(np.count_nonzero(alive & dropped))
            alive = alive & ~dropped
        return alive

    def _add_spot(self, rows: Rows, dates: np.ndarray) -> None:
        if self.chains.needs_spot:
            levels = [rows["spot"][(rows["date"] == date) & (rows["spot"] > 0)] for date in dates]
            closes = [np.median(level) if len(level) else np.nan for level in levels]
            self.spot = self.spot.extended(dates, np.zeros(len(dates)), np.array(closes))
        closes_found = self.spot.at(dates)
        if len(lacking := dates[np.isnan(closes_found)]):
            raise UserError(
                f"{_named(self.sources.spot or self.sources.quotes)} has no spot for the quotes of "
                f"{', '.join(map(str, lacking[:3]))}{' and later days' * (len(lacking) > 3)}. "
                "Download the index closes for every quote date, and name them in data.spot."
            )
        rows["spot"] = _by_date(dates, closes_found, rows["date"])

    def _to_points(self, rows: Rows, known: np.ndarray) -> None:
        for origin in np.flatnonzero(np.bincount(rows["origin"][known])):
            own, table = known & (rows["origin"] == origin), self.chains.origins[origin].table
            scale = checks.strike_scale(table, rows["strike"][own], rows["spot"][own])
            np.divide(rows["strike"], scale, out=rows["strike"], where=own)
            unit = checks.STRIKE_UNITS[scale]
            self.units.append(f"Strikes: column '{table.headers['strike']}', in {unit}.")

    def _learn_from_parity(self, pairs: list[checks.Parity]) -> None:
        dates = np.array([pair.date for pair in pairs], "M8[D]")
        days = np.array([pair.days for pair in pairs], float)
        rated = list(zip(pairs, self.rates.at(dates, days), strict=True))
        self.parity_rates += [(pair.date, pair.rate(), rate) for pair, rate in rated]
        if self.implies_dividends:
            yields = np.array([pair.dividend_yield(rate) for pair, rate in rated]).round(11)
            self.dividends = self.dividends.extended(dates + 1, days, yields)  # known a day later

    def _kept(self, month: np.datetime64, rows: Rows, following: Rows) -> Rows:
        """The panel's columns for the rows that pass the filters."""
        rows["maturity"] = rows["days"] / DAYS_A_YEAR
        rows["rate"] = self._carry(self.rates, rows, self.sources.rates, "rates")
        rows["dividend_yield"] = self._carry(
            self.dividends, rows, self.sources.dividends, "dividends"
        )
        year, alive = year_of(month), np.ones(len(rows["key"]), bool)
        reasons = filters.rejections(rows, self.settings.filters, self.is_put)
        alive = self._survivors(year, alive, reasons)
        self.chains.tally[year, "kept"] += int(alive.sum())
        kept = take(
            {name: rows[name] for name in rows.keys() & {*COLUMNS, "key", "tag", "am"}}, alive
        )
        self._add_next_day(month, kept, [rows, following])
        return {name: kept[name] for name in COLUMNS} | {"am_settlement": kept["am"].astype(bool)}

    def _carry(self, curves: Curves, rows: Rows, source: object, key: str) -> np.ndarray:
        found = curves.at(rows["date"], rows["days"])
        if isinstance(source, list) and np.isnan(found).any():
            date = rows["date"][np.isnan(found).argmax()]
            earlier = curves.dates[curves.dates <= date]
            state = f"is stale: its last date is {earlier[-1]}" if len(earlier) else "has no date"
            raise UserError(
                f"{_named(source)} {state} before the quotes of {date}, and a value may be at most "
                f"{curves.max_age} days old. Download {key} for the whole sample, or set "
                f"data.{key} to a constant."
            )
        return found

    def _add_next_day(self, month: np.datetime64, kept: Rows, unfiltered: list[Rows]) -> None:
        dates = self.observed[self.observed >= month]
        after = np.append(dates[1:], np.datetime64("NaT", "D"))
        waits = np.append(np.diff(dates.view(np.int64)), np.nan)
        missed = waits > contracts.LONGEST_CLOSURE
        after[missed], waits[missed] = np.datetime64("NaT", "D"), np.nan
        later = {n: np.concatenate([rows[n] for rows in unfiltered]) for n in ("key", "tag", "mid")}
        kept["next_mid"] = contracts.next_mids(kept, _by_date(dates, after, kept["date"]), later)
        kept["next_spot"] = _by_date(dates, self.spot.at(after), kept["date"])
        kept["next_days"] = _by_date(dates, waits, kept["date"])

    def _check_rates(self) -> None:
        evidence = [found for found in self.parity_rates if not np.isnan(found[1] + found[2])]
        for refusal, first, last in self.series.doubtful_rates:
            misses = [implied - rate for date, implied, rate in evidence if first <= date <= last]
            in_use = ((self.observed >= first) & (self.observed <= last + RATE_AGE)).any()
            if in_use and not (misses and np.median(misses) < DOUBTFUL_RATE_MISMATCH):
                raise refusal
        if len(evidence) >= 3:
            implied, rate = np.median([found[1:] for found in evidence], axis=0)
            if abs(implied - rate) > RATE_MISMATCH:
                raise UserError(
                    f"{_named(_files(self.sources.rates)) or 'data.rates'} gives rates of about "
                    f"{rate:.2%}, but put-call parity in the quotes implies {implied:.2%}. "
                    "A file holds percent unless data.rate_unit says otherwise, and a constant "
                    "is a decimal."
                )

    def _summary(self) -> PanelSummary:
        tally = sorted(self.chains.tally.items(), key=lambda item: item[0][0])
        counts = [{"year": year, "reason": why, "rows": n} for (year, why), n in tally if n]
        if not self.writer.month_quotes:
            fates = ", ".join(f"{c['rows']:,} {c['reason']} in {c['year']}" for c in counts[:12])
            hint = (
                " An implied yield needs calls and puts on an earlier day." * self.implies_dividends
            )
            raise UserError(
                f"No {self.side} in {_named(self.sources.quotes)} is left ({fates}). "
                f"Check data.side and data.filters.{hint}"
            )
        quotes, has_vix = sum(self.writer.month_quotes.values()), bool(len(self.vix.dates))
        vix_digest = hashlib.sha256(self.vix.dates.tobytes() + self.vix.values.tobytes())
        return PanelSummary(
            hash=self.writer.digest.hexdigest()[:16],
            simulated=self.sources.simulated,
            side=self.side,
            first_date=str(self.writer.dates[0]),
            last_date=str(self.writer.dates[-1]),
            quotes=quotes,
            month_quotes=self.writer.month_quotes,
            has_vix=has_vix,
            vix_hash=vix_digest.hexdigest()[:16] if has_vix else None,
            sources={},
            filter_counts=counts,
            gaps=_gaps(self.observed),
            next_day_share=self.writer.hedged / quotes,
            units=sorted({*self.units, *self._conventions()}),
        )

    def _conventions(self) -> Iterator[str]:
        for origin in self.chains.origins:
            yield from origin.conventions()
        if self.implies_dividends:
            yield "Dividend yield: implied by put-call parity at the previous close."
        if not self.sources.vix:
            yield "VIX: none given, so the VIX tables are left out."


def _by_date(dates: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The value of each wanted date, all of which are among the sorted `dates`."""
    table = np.empty((dates[-1] - dates[0]).astype(int) + 1, values.dtype)
    table[(dates - dates[0]).view(np.int64)] = values
    return table[wanted.view(np.int64) - dates[0].astype(int)]


def _files(source: object) -> list[Path]:
    return source if isinstance(source, list) else []


def _named(files: list[Path]) -> str:
    return (
        f"{files[0]} (with {len(files) - 1} more)" if len(files) > 1 else "".join(map(str, files))
    )


def _gaps(observed: np.ndarray) -> list[str]:
    sessions = contracts.sessions_around(observed)
    sessions = sessions[(sessions >= observed[0]) & (sessions <= observed[-1])]
    absent = ~np.isin(sessions, observed)
    stretches = [sessions[rows] for rows in runs(absent) if absent[rows.start]]
    return [
        f"no quotes on {days[0]}"
        if len(days) == 1
        else f"no quotes from {days[0]} to {days[-1]} ({len(days)} trading days)"
        for days in stretches
    ]
