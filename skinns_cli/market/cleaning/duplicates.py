"""Contracts that a day lists twice: copies, unlabelled twins, snapshots, or an unmarked side."""

import numpy as np

from skinns_cli.market.cleaning.bad_days import BadDay
from skinns_cli.market.contracts import expiry_ids
from skinns_cli.market.curves import runs
from skinns_cli.market.reading.layouts import Origin
from skinns_cli.market.reading.settlement import is_monthly
from skinns_cli.market.reading.snapshots import refuse_snapshots
from skinns_cli.market.rows import Rows, take

FIRST_TWINS = np.datetime64("2011-01-01")  # no PM-settled third Friday was listed before
FEWEST_TWINS = 3
TWIN_GAP = 0.005  # of spot
_OTHER_SIDE = 0.2  # of the steps between strikes, in number and in size


def duplicates(rows: Rows, origins: list[Origin]) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the later copies of a row, and of unlabelled AM and PM twins.

    Any other contract with two prices on one day is refused.
    """
    repeated = np.zeros(len(rows["key"]), bool)
    repeated[1:] = (rows["key"][1:] == rows["key"][:-1]) & (rows["tag"][1:] == rows["tag"][:-1])
    copies = np.flatnonzero(repeated)
    twinned = np.zeros(len(repeated), bool)
    for chain in runs(expiry_ids(rows["key"][copies])):
        later = copies[chain]
        differs = rows["mid"][later] != rows["mid"][later - 1]
        differs |= np.abs(rows["bid"][later] - rows["bid"][later - 1]) > 0
        if differs.any():
            at, are_twins = later[differs][0], _are_twins(rows, later[differs], origins)
            if not are_twins or (chain.start == 0 and _all_repeat(rows, repeated, at)):
                tables = [origins[rows["origin"][row]].table for row in (at - 1, at)]
                refuse_snapshots(tables, rows["date"][at])
            if not are_twins:
                raise _conflict(rows, at, origins)
            # Twins may be quoted alike, but a third row shows that the file repeats itself.
            twins = later[differs] if repeated[later - 1].any() else later
            repeated[twins], twinned[twins] = False, True
    return repeated, np.isin(rows["key"], rows["key"][twinned])


def check_assumed_side(rows: Rows, is_put: bool, origins: list[Origin]) -> None:
    """Refuse a table with no column of sides whose ordered prices are partly the other side's."""
    is_assumed = np.array([origin.used.isdisjoint({"side", "c_bid"}) for origin in origins])
    if not is_assumed.any():
        return
    compared = (np.diff(expiry_ids(rows["key"])) == 0) & is_assumed[rows["origin"][1:]]
    rises = np.diff(rows["mid"]) * (-1 if is_put else 1) * compared
    wrong = np.count_nonzero(rises > 0)
    is_common = wrong > max(1, _OTHER_SIDE * np.count_nonzero(rises))
    if is_common and rises.clip(0).sum() > _OTHER_SIDE * np.abs(rises).sum():
        raise origins[rows["origin"][rises.argmax() + 1]].table.lacking(
            "call/put",
            f"Its prices are not all those of {'puts' if is_put else 'calls'}. Add a column "
            "'side', name one in data.columns.side, or set data.side if all are of one side.",
        )


def _all_repeat(rows: Rows, repeated: np.ndarray, at: int) -> bool:
    """Whether row `at`'s day quotes its contracts twice or more on average, as snapshots do."""
    return bool(repeated[rows["date"] == rows["date"][at]].mean() >= 0.5)


def _are_twins(rows: Rows, later: np.ndarray, origins: list[Origin]) -> bool:
    """Whether second quotes on one date and expiry are SPXW beside SPX in a file that hides it.

    Both are listed only for a month's third Friday, over many strikes and at nearly equal prices.
    A table of maturities alone cannot show the Friday.
    """
    first = take(rows, later[0])
    gaps = np.abs(rows["mid"][later] - rows["mid"][later - 1])
    used = origins[first["origin"]].used
    if used & {"optionid", "contract", "symbol", "am_settlement"}:
        return False
    if np.quantile(gaps, 0.9) >= TWIN_GAP * np.nan_to_num(first["spot"], nan=first["strike"]):
        return False
    return "expiry" not in used or bool(
        first["date"] >= FIRST_TWINS
        and is_monthly(rows["expiry"][later[:1]])[0]
        and len(set(rows["key"][later])) == len(later) >= FEWEST_TWINS
        and (rows["origin"][later] == rows["origin"][later - 1]).all()
    )


def _conflict(rows: Rows, at: int, origins: list[Origin]) -> BadDay:
    labels = dict.fromkeys(origins[rows["origin"][row]].table.label for row in (at - 1, at))
    origin = origins[rows["origin"][at]]
    return BadDay(
        f"{' and '.join(labels)}: conflicting duplicates in {origin.price_columns()}. On "
        f"{rows['date'][at]} the option of strike {rows['strike'][at]:g} expiring "
        f"{rows['expiry'][at]} has two quotes, with mids {rows['mid'][at - 1]:g} and "
        f"{rows['mid'][at]:g}. If they are different contracts, download `optionid` and "
        "`am_settlement` too, or set data.columns.contract; otherwise remove the wrong row.",
        rows["date"][at],
    )
