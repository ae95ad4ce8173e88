"""The names that users' tables give to our columns, and their spellings of call and put.

Every reader takes its columns from here, so a file that one command reads suits the others.
"""

from dataclasses import dataclass, replace
from typing import Literal

# A fraction is a number that a percent sign divides by 100. A name is text in which only a blank
# is missing, since NA and NULL are tickers. A time is in hours.
Kind = Literal["date", "number", "fraction", "text", "name", "time"]


@dataclass(frozen=True)
class Column:
    """A wanted column. Its aliases, best first, ignore case and punctuation; `*` is a wildcard."""

    kind: Kind
    aliases: tuple[str, ...] = ()
    required: bool = True
    own_name: bool = True  # whether our name for it is the last alias
    small: bool = False  # always below 1,000, so 1.250 cannot be a count of thousands

    def also(self, *aliases: str) -> "Column":
        return replace(self, aliases=(*self.aliases, *aliases))


def _column(kind: Kind, aliases: str, *, small: bool = False) -> Column:
    return Column(kind, tuple(alias.strip() for alias in aliases.split("|")), small=small)


COLUMNS = {
    # The contract.
    "expiry": _column(
        "date",
        "exdate | Expiration Date* | expiration | expire_date | expiry_date | expiry | exp_date"
        "| maturity_date | XpryDt | expiry_dt",
    ),
    "maturity": _column(
        "number", "maturity | time_to_maturity | time_to_expiry | years | ttm | tau | T", small=True
    ),
    "days_to_expiry": _column("number", "days_to_expiry | days_to_maturity | dte"),
    "side": _column(
        "text",
        "cp_flag | C=Call, P=Put | option_type | call_put | put_call | right | option_right | C/P"
        "| P/C | opt_type | contract_type | OptnTp | option_typ | type",
    ),
    "strike": _column(
        "number",
        "strike_price | Strike Price* | strike | exercise_price | StrkPric | strike_pr | K",
    ),
    "optionid": _column("number", "optionid | Unique ID*"),
    "contract": _column("text", "root | Root of the Option*"),
    "symbol": _column("name", "symbol | Option Symbol"),
    "am_settlement": _column("text", "am_settlement | AM Settlement*"),
    "ss_flag": _column("text", "ss_flag | Settlement Flag* | Special Settlement*"),
    "exercise_style": _column(
        "text", "exercise_style | (A)merican, (E)uropean* | option_style | exercise_type | style"
    ),
    "cfadj": _column("number", "cfadj | Cumulative Adjustment Factor*"),
    "secid": _column("text", "secid | Security ID"),
    "underlying": _column(
        "name",
        "underlying_symbol | underlying_ticker | ticker | Ticker Symbol | TckrSymb | act_symbol"
        "| stock_symbol",
    ),
    # Its quote.
    "date": _column(
        "date",
        "date | The Date* | quote_date | observation_date | trade_date | caldt | data_date"
        "| trading_date | valuation_date | as_of_date | TradDt | quote_datetime | datetime"
        "| timestamp",
    ),
    "time": _column(
        "time",
        "quote_datetime | quote_readtime | quote_time | snapshot_time | time | datetime | timestamp"
        "| quote_time_hours",
    ),
    "bid": _column("number", "best_bid | Highest Closing Bid* | bid_eod | bid | bid_price"),
    "ask": _column(
        "number", "best_offer | Lowest Closing Ask* | ask_eod | offer | ask | ask_price"
    ),
    "mid": _column("number", "mid | mid_price | midpoint"),
    "last": _column(
        "number",
        "ClsPric | close | last | last_price | LastPric | SttlmPric | settle_pr | settle"
        "| settlement_price",
    ),
    "volume": _column("number", "volume | trade_volume | TtlTradgVol | contracts"),
    "open_interest": _column("number", "open_interest | Open Interest* | open_int | OpnIntrst"),
    # The market.
    "spot": _column(
        "number",
        "spot | underlying_last | underlying_price | spot_price | active_underlying_price"
        "| underlying_close | index_level | UndrlygPric | S | S0",
    ),
    "rate": _column(
        "fraction", "rate | interest_rate | risk_free_rate | risk_free | rf | r", small=True
    ),
    "dividend_yield": _column(
        "fraction", "dividend_yield | div_yield | dividend_rate | div_rate | q", small=True
    ),
    # A day's prices of a stock or an index.
    "ticker": _column("name", "permno | ticker | symbol | tic | stock | name"),
    "open": _column("number", "open | open price"),
    "high": _column("number", "high | high price"),
    "low": _column("number", "low | low price"),
    "close": _column(
        "number", "close | Close Price* | Closing Price* | Close (or Bid-Ask Average* | Close/Last"
    ),
    "adjusted": _column("number", "adj close* | adjusted close* | close adj*"),
}

# CE and PE are India's European calls and puts.
_SIDES: dict[str, Literal["call", "put"]] = {
    **dict.fromkeys(("c", "call", "calls", "ce"), "call"),
    **dict.fromkeys(("p", "put", "puts", "pe"), "put"),
}
SIDE_SPELLINGS = "call or put (also C, P, CE or PE, in any case)"
STYLES = {"a": 1, "american": 1, "e": 0, "european": 0}  # whether it is American
FUTURES = {"xx", "f", "fut", "future", "futures"}  # in a column of sides


def side_of(text: str) -> Literal["call", "put"] | None:
    """The side that `text` spells, or None."""
    return _SIDES.get(text.strip().lower())


def required(*names: str) -> dict[str, Column]:
    return {name: COLUMNS[name] for name in names}


def optional(*names: str) -> dict[str, Column]:
    return {name: replace(COLUMNS[name], required=False) for name in names}
