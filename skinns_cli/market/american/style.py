"""Whether a panel's options are American or European, and how that is known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skinns_cli.common.errors import UserError
from skinns_cli.market.american.exercise import EarlyExercise, Terms
from skinns_cli.market.building.ledger import Ledger
from skinns_cli.market.quotes import Floats
from skinns_cli.market.rows import Rows
from skinns_cli.market.settings import Style
from skinns_cli.market.thinning import spread
from skinns_cli.market.underlying import Underlying

# Indices with European options, by ticker and by OptionMetrics' id. OEX is not among them.
_EUROPEAN = (
    *("SPX", "XSP", "NDX", "XND", "MNX", "RUT", "MRUT", "RUI", "DJX", "XEO", "VIX", "MXEA", "MXEF"),
    *("SX5E", "OESX", "STOXX50E", "ODAX", "GDAXI", "UKX", "FTSE", "N225", "NKY", "HSI", "XJO"),
    *("NIFTY", "BANKNIFTY", "FINNIFTY", "MIDCPNIFTY", "SENSEX", "102434", "102456", "102480"),
)
_CLEAR_LEAD, _CLEAR_RATIO = 10.0, 0.7  # of one style's misfit over the other's
_USUAL_MISS = 0.2  # of a pair from parity, in spreads
_LONG_DAYS, _FEWEST_BELOW = 60, 5
_MOSTLY, _OFTEN = 0.5, 0.1
_MATERIAL, _MATERIAL_SHARE = 0.002, 0.05  # a premium as a share of spot, and of the quotes
_SAMPLE = 400
_TIE_RATIO, _STOCK_PRICE = 1.1, 1000  # most indices are above that level
_UNTOLD = "the style, which nothing tells, hardly matters to these quotes"


class _Verdict(NamedTuple):
    style: Style
    reason: str
    is_told: bool = True  # or else it stands only while it hardly matters


_LIE_BELOW = _Verdict("european", "quotes deep in the money are below their exercise value")


class ExerciseStyle:
    """Takes the periods in order, and keeps to the first firm answer."""

    def __init__(self, setting: str, ledger: Ledger) -> None:
        self._ledger = ledger
        self._stated: _Verdict | None = None
        self._presumed: _Verdict | None = None
        if setting != "auto":
            self._stated = _Verdict(
                "american" if setting == "american" else "european",
                "data.exercise says so",
            )

    def consider(self, underlying: Underlying, tabled: Style | None, dividends: str | None) -> None:
        """`tabled` is a table's word on the style. A table of `dividends` is `cash` or `yield`."""
        if tabled and not self._stated:
            self._stated = _Verdict(tabled, "the table of options says so")
        self._is_index = any(map(underlying.is_called, _EUROPEAN))
        if self._is_index:
            self._presumed = _Verdict("european", f"{underlying.name} is an index")
        elif dividends == "cash":
            self._presumed = _Verdict(
                "american", "the underlying pays cash dividends, as a stock does"
            )
        elif dividends == "yield" and not underlying.is_called("OEX"):
            self._presumed = _Verdict(
                "european", "the underlying has a table of yields, as an index does"
            )
        elif underlying.name:
            self._presumed = _Verdict(
                "american", f"{underlying.name} is not an index that skinns knows"
            )

    @property
    def _verdict(self) -> _Verdict:
        if not len(self._ledger.dates("style")):
            return _Verdict("european", _UNTOLD, is_told=False)
        return _Verdict(*(self._ledger["style"][name][-1].item() for name in _Verdict._fields))

    @property
    def name(self) -> Style:
        return self._verdict.style

    def tell(self, calls: Rows, puts: Rows, misses: Callable[[], tuple[Floats, Floats]]) -> None:
        """`misses` gives the pairs' distances from parity as European and as American options."""
        if not self._verdict.is_told and (verdict := self._judge(calls, puts, misses)):
            first = np.concatenate([calls["date"][:1], puts["date"][:1]]).min(keepdims=True)
            row = {name: np.array([value]) for name, value in verdict._asdict().items()}
            self._ledger.add("style", date=first, **row)

    def _judge(
        self, calls: Rows, puts: Rows, misses: Callable[[], tuple[Floats, Floats]]
    ) -> _Verdict | None:
        if verdict := self._stated or _by_column(calls, puts):
            return verdict
        if self._is_index:
            return self._presumed
        if calls["am"].any() or puts["am"].any():
            return _Verdict("european", "some settle in the morning, as only an index's do")
        # Stale quotes of a stock may lie below their exercise value too, so its pairs decide.
        is_stock = self._presumed is not None and self._presumed.style == "american"
        below = 0.0 if is_stock and len(calls["key"]) and len(puts["key"]) else _below(calls, puts)
        if below > _MOSTLY:
            return _LIE_BELOW
        european, american = (np.log1p((miss / _USUAL_MISS) ** 2).sum() for miss in misses())
        if american + _CLEAR_LEAD < _CLEAR_RATIO * european:
            return _Verdict("american", "the quotes hold a premium for early exercise")
        if european + _CLEAR_LEAD < _CLEAR_RATIO * american:
            return _Verdict("european", "the quotes keep a parity that American ones would not")
        if below > _OFTEN and not is_stock:
            return _LIE_BELOW
        if "dividend_yield" in calls and not self._presumed and not _rest_on_value(puts):
            return _Verdict("european", "the quotes come with a yield, as an index's do")
        is_tie = european > 1 and american < _TIE_RATIO * european
        if is_tie and not self._presumed and calls["spot"][0] < _STOCK_PRICE:
            return _Verdict("american", f"most options are, and {_UNTOLD}", is_told=False)
        return self._presumed

    def refuse_if_material(self, kept: Rows, exercise: EarlyExercise, label: str) -> None:
        """Asks for the style, if it is still unknown and these quotes would be fitted otherwise."""
        if self._verdict.is_told or not len(kept["mid"]):
            return
        at = spread(len(kept["mid"]), _SAMPLE)
        terms = Terms.of(kept, kept["put"] == 1).at(at)
        premium = exercise.options(terms).premium_within(kept["mid"][at])
        matters = premium > np.fmax(kept["ask"][at] - kept["bid"][at], _MATERIAL * terms.spot)
        if matters.mean() > _MATERIAL_SHARE:
            raise UserError(
                f"Nothing in {label} says whether the options are American or European, and early "
                f"exercise would be worth up to {premium.max():.3g} points of a quote. Set "
                "data.exercise to american, as for a stock or a fund, or to european, as for most "
                "indices."
            )

    def sentence(self) -> str:
        return f"Exercise: {self.name.title()}, since {self._verdict.reason}."


def _by_column(calls: Rows, puts: Rows) -> _Verdict | None:
    if "american" not in calls:
        return None
    flags = np.append(calls["american"], puts["american"])
    american, european = (flags == 1).any(), (flags == 0).any()
    if american and european:
        raise UserError(
            "The quotes' column of exercise styles holds both American and European options. "
            "Keep the rows of one style, or set data.exercise to treat all alike."
        )
    if american or european:
        return _Verdict("american" if american else "european", "the quotes say so")
    return None


def _below(calls: Rows, puts: Rows) -> float:
    """The share of long options without time value that cost clearly less than exercise yields."""
    below, at_value = np.add(_below_and_at_value(calls, 1), _below_and_at_value(puts, -1))
    return below / (below + at_value) if below >= _FEWEST_BELOW else 0.0


def _rest_on_value(puts: Rows) -> bool:
    """Whether deep puts fall to their exercise value and no further, as American ones do."""
    below, at_value = _below_and_at_value(puts, -1)
    return not below and at_value >= _FEWEST_BELOW


def _below_and_at_value(rows: Rows, sign: int) -> tuple[int, int]:
    """How many long options deep in the money cost less than exercise yields, and just that."""
    value = sign * (rows["spot"] - rows["strike"])
    deep = np.flatnonzero((rows["days"] > _LONG_DAYS) & (value > 0.05 * rows["spot"]))
    short = (value[deep] - np.fmax(rows["ask"][deep], rows["mid"][deep])) / rows["spot"][deep]
    gaps = np.abs(value[deep] - rows["mid"][deep]) / rows["spot"][deep]
    return int(np.count_nonzero(short > 2 * _MATERIAL)), int(np.count_nonzero(gaps < _MATERIAL))
