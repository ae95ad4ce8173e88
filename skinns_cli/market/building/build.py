"""From the vendors' rows to the panel, a month or a few thin ones at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.building.dates import QuoteDates
from skinns_cli.market.building.next_day import NextDays, known_splits
from skinns_cli.market.building.periods import Period, gathered, merged
from skinns_cli.market.building.resuming import Checkpoint, Inputs, Start
from skinns_cli.market.building.tally import KEPT, READ, Tally
from skinns_cli.market.building.usable import UsableQuotes
from skinns_cli.market.building.writing import PanelWriter
from skinns_cli.market.carry.rates_and_yields import Carry
from skinns_cli.market.cleaning import filters, misread
from skinns_cli.market.cleaning.bad_days import BAD_DAY
from skinns_cli.market.cleaning.screening import Screening, believed_mids
from skinns_cli.market.cleaning.set_aside import NAMED_IN_SUMMARY, SetAside, write_entries
from skinns_cli.market.cleaning.spikes import sound_closes, sound_vix
from skinns_cli.market.panel import Panel
from skinns_cli.market.reading.chains import Chains
from skinns_cli.market.reading.series import SeriesReader
from skinns_cli.market.reading.stock_tables import adjustments
from skinns_cli.market.rows import Rows, take
from skinns_cli.market.settings import DataSettings, Side, Sides
from skinns_cli.market.sources import Sources, named
from skinns_cli.market.storage import COLUMNS
from skinns_cli.market.summary import DOUBTED

_COUNTS_SHOWN = 12


def build_panel(
    settings: DataSettings,
    sources: Sources,
    folder: Path | None,
    checkpoint: Checkpoint | None = None,
) -> Panel:
    """Write the panel into an empty folder, or else keep it in memory.

    With a `checkpoint`, the days before the first that has changed come from its panel.
    """
    start = checkpoint.appending() if checkpoint else Start.afresh(sources.quotes)
    builder = _Builder(settings, sources, folder, start)
    if checkpoint and (earlier := checkpoint.rewound(builder.inputs)):
        builder.chains.discard()
        builder = _Builder(settings, sources, folder, earlier)
    panel, old = builder.run(), builder.start.earlier
    if folder and old and old.summary.exercise != panel.summary.exercise:
        for path in folder.iterdir():  # the new days have shown the style of the old ones too
            path.unlink()
        return build_panel(settings, sources, folder)
    return panel


class _Builder:
    def __init__(
        self, settings: DataSettings, sources: Sources, folder: Path | None, start: Start
    ) -> None:
        self.settings, self.sources, self.folder, self.start = settings, sources, folder, start
        self.units: list[str] = []
        self.ledger = ledger = start.ledger
        self.record, self.tally = SetAside(ledger), Tally(ledger)
        series = SeriesReader(settings, self.units)
        self.carry = carry = Carry(sources, series, self.record, ledger)
        self.vix = series.vix(sources.vix)
        self.features = series.features(sources.features)
        needs = not sources.spot, carry.needs_every_pair, carry.columns
        self.chains = chains = Chains(settings, folder, *needs, self.tally, start.since)
        chains.read(start.files, start.digested if folder else ())
        self.underlying = start.underlying or chains.underlying
        for origin, date in zip(chains.origins, chains.first_dates, strict=True):
            ledger.say(date, *filters.skipped(settings.filters, origin))
        spot = series.spot(sources.spot, self.underlying)
        self.factors = adjustments(sources.spot, settings, self.underlying)
        self.dates = QuoteDates(settings, sources, spot, ledger, self.record)
        self.usable = UsableQuotes(settings, chains, self.dates, ledger)
        carry.read_dividends(self.underlying)
        self.screening = Screening(settings, ledger, self.record)
        self.writer = PanelWriter(folder)
        given = {"spot": spot, "factors": self.factors} | carry.given()
        self.inputs = Inputs(start.digests_with(chains.digests), given, chains.underlying)

    def run(self) -> Panel:
        if self.start.earlier:
            self.writer.resume(self.start.earlier, self.start.first_unwritten)
        with ThreadPoolExecutor(1) as pool:  # a period is stored while the next is cleaned
            storing = pool.submit(lambda: None)
            for periods in self._pairs():
                kept, following = self._kept(periods), [later.span[0] for later in periods[1:]]
                storing.result()
                storing = pool.submit(self.writer.write, kept, *following)
            storing.result()
        self._refuse_faults()
        return self._finish()

    def _periods(self) -> Iterator[Period]:
        """Each with its rates, yields and outliers, before any filter."""
        if last_day := self.start.last_day:
            self.dates.without_copies(last_day.sides)  # so that a copy of it is recognised
            yield last_day
        periods = map(self._screened, gathered(self.usable.months()))
        yield from (period for period in periods if period.size)
        for origin, date in zip(self.chains.origins, self.chains.first_dates, strict=True):
            self.ledger.say(date, *origin.conventions())

    def _pairs(self) -> Iterator[list[Period]]:
        """Each period with the one that follows it, and the last alone."""
        for current, following in pairwise(chain(self._periods(), [None])):
            assert current
            if following:
                yield [current, following]
                continue
            if self.folder:  # the last day's hedges close in a later run
                earlier, current = current.split(current.span[1])
                if earlier.size:
                    yield [earlier, current]
                inputs = replace(self.inputs, underlying=self.underlying)
                Checkpoint.write(self.folder, self.ledger, inputs, current)
            yield [current]

    def _screened(self, period: Period) -> Period:
        sides, studied = period.sides, self.settings.studied
        if self.carry.needs_every_pair:  # contracts from before a split must give no forward
            self.carry.imply(*(misread.without_impossible(sides[side], side) for side in sides))
        else:
            self.carry.imply(*sides.values())
        found = {}
        for side in sides if self.carry.implies_dividends else studied:
            self._add_carry(sides[side])
            found[side] = self.screening.screen(sides, side)
        self._note_bad_days(period)
        bad = self.dates.bad.dates
        self.carry.learn(*(rows | {"mid": believed_mids(rows, bad)} for rows in sides.values()))
        for side in studied:
            self.carry.add_implied(sides[side])
            self.screening.name(sides[side], side, found[side], bad)
        return Period(self.dates.without_bad({side: sides[side] for side in studied}))

    def _add_carry(self, rows: Rows) -> None:
        try:
            self.carry.add_given(rows)
        except UserError:
            # Impossible prices imply no rate, and then they are the fault to name.
            bad = self.dates.bad
            if len(misread_days := bad.dates[np.isin(bad.dates, rows["date"])]):
                raise bad.refusal(misread_days[0], self.dates.observed) from None
            raise

    def _note_bad_days(self, period: Period) -> None:
        bad = self.dates.bad
        if bad.skips:
            for date, what in self.screening.closes.contradicted_by_then(period.span[0]).items():
                bad.note(date, f"The options contradict the spot {what}.")
        # Kept outliers may be hidden from a fit, and must then not decide whether it is made.
        for side in () if self.settings.keep_outliers else self.settings.studied:
            for fault in misread.depleted_days(period.sides[side], side, self.chains.origins):
                bad.note(*fault, is_plain=False)

    def _kept(self, periods: list[Period]) -> Rows:
        """The rows of the first of two periods that pass the filters, with their next day."""
        following = NextDays.of(periods, self.dates, self.factors, self.ledger)
        sides = []
        for side in self.settings.studied:
            sides.append(kept := self._filtered(periods[0].sides, side))
            following.add_to(kept, side)
            self.carry.add_premiums(kept, following.dates_after(kept), following.unfiltered(side))
        return merged(sides)

    def _filtered(self, sides: dict[Side, Rows], side: Side) -> Rows:
        rows = sides[side]
        reasons = filters.rejections(sides, side, self.settings)
        alive = self.tally.survivors(rows, np.ones(len(rows["key"]), bool), reasons)
        names = rows.keys() & {*COLUMNS, "key", "tag", "am", "put", "cfadj"}
        kept = take({name: rows[name] for name in names}, alive)
        self.tally.count(KEPT, kept["date"])
        return kept

    def _refuse_faults(self) -> None:
        """What only the whole sample can show."""
        bad, observed = self.dates.bad, self.dates.observed
        if (fatal := bad.fatal(observed)) is None or not bad.is_plain(fatal):
            # A wrong rate or close also takes many quotes, and these checks can name it.
            self.carry.check(observed)
            if not bad.skips:
                depleted = bad.dates[:0] if fatal is None else bad.dates
                self.screening.closes.refuse_contradicted(self.dates.source, depleted)
        if fatal is not None:
            raise bad.refusal(fatal, observed)
        counts = {side: self.writer.count(side) for side in self.settings.studied}
        lacking = [side for side in counts if not counts[side]]
        if lacking and (self.settings.side != "auto" or len(lacking) == len(counts)):
            if empty := self.usable.never_given:
                raise UserError(
                    f"{named(self.sources.quotes)}: no row has {empty[0]}. Fill that column in, or "
                    "name another in data.columns."
                )
            shown = self.tally.by_year()[:_COUNTS_SHOWN]
            fates = ", ".join("{rows:,} {reason} in {year}".format(**count) for count in shown)
            hint = " An implied yield needs calls and puts on an earlier day."
            raise UserError(
                f"No {' or '.join(lacking)} in {named(self.sources.quotes)} is left ({fates}). "
                "Check data.side, data.filters and the dates asked for."
                + (hint if self.carry.implies_dividends else "")
            )

    def _finish(self) -> Panel:
        dates, splits = self.dates, known_splits(self.ledger, self.factors)
        spot = sound_closes(dates.closes(), np.append(dates.observed, splits.dates), self.record)
        vix = sound_vix(dates.on_trading_days(self.vix), self.screening.volatility, self.record)
        curves = {"spot": spot} | self.carry.curves()
        features = {f"features.{name}": series for name, series in self.features.items()}
        for date, reason in dates.bad.reasons.items():
            self.record.add(np.datetime64(date), BAD_DAY, reason)
        entries, days = self.record.entries(), self.writer.dates()
        side = self.writer.side() if self.settings.side == "auto" else self.settings.side or "call"
        emptied = np.setdiff1d(dates.observed, days)
        emptied = emptied[self.tally.on(emptied, "weekday") == 0]
        fates = {str(day): f"No quote is left ({self.tally.fates(day)})." for day in emptied}
        if self.folder:
            write_entries(entries, self.folder)
        return self.writer.finish(
            side,
            curves | {"vix": vix, "splits": splits} | features,
            {reason: self.tally.on(days, reason) for reason in (READ, *DOUBTED)},
            is_side_automatic=self.settings.side == "auto",
            simulated=self.sources.simulated,
            has_vix=bool(len(vix.dates)),
            underlying=self.underlying.title,
            spelling=self.underlying.name,
            names=sorted(self.underlying.names),
            exercise=self.carry.style.name,
            exercise_note=self.carry.style.sentence(),
            clock=self.settings.clock,
            forward=self.settings.forward,
            holding_days=dates.holding_days(),
            filter_counts=self.tally.by_year(),
            first_rows=self.tally.first_rows,
            bad_days=dates.bad.reasons | fates,
            gaps=dates.gaps(),
            units=sorted({*self.units, *self.ledger.sentences(), *self._conventions(side)}),
            set_aside=entries[:NAMED_IN_SUMMARY],
            set_aside_count=len(entries),
        )

    def _conventions(self, side: Sides) -> Iterator[str]:
        yield from self.carry.conventions()
        if (held := self.dates.holding_days()) > 1:
            yield f"Hedges: held for {held} trading days, as the quotes are that far apart."
        if side in ("both", "otm"):
            yield "Sides: calls and puts are fitted as one surface, and each is scored as quoted."
        if self.folder and not self.sources.vix:
            yield "VIX: none given, so the VIX tables are left out."
