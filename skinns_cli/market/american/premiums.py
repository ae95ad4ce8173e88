"""Taking the premium for early exercise off the quotes that enter a panel."""

import numpy as np

from skinns_cli.market.american.exercise import ROWS_AT_ONCE, TERM_COLUMNS, EarlyExercise, Terms
from skinns_cli.market.contracts import next_mids
from skinns_cli.market.quotes import Days, Floats
from skinns_cli.market.rows import Rows, joined, take

_NEEDED = (*TERM_COLUMNS, "put", "mid", "key", "tag")


def is_exercised(exercise: EarlyExercise, rows: Rows) -> np.ndarray:
    """[rows]: bid at no more than an exercise value that a European option would fall below.

    Such a quote fits any volatility up to some level.
    """
    with np.errstate(divide="ignore", invalid="ignore"):  # for expired options
        terms = exercise.retimed(Terms.of(rows, rows["put"] == 1))
        asset = terms.spot * np.exp(-terms.dividend_yield * terms.maturity)
    paid, value = terms.strike * np.exp(-terms.rate * terms.maturity), terms.exercise_value()
    floor = np.where(terms.is_put, paid - asset, asset - paid).clip(0)
    return (np.fmin(rows["bid"], rows["mid"]) <= value * (1 + 1e-9)) & (value > floor)


def add_premiums(exercise: EarlyExercise, kept: Rows, after: Days, unfiltered: list[Rows]) -> None:
    """Sets `premium`, and `next_premium` from each contract's own quote on its date `after`."""
    kept["premium"] = _premiums(exercise, kept)
    following = next_mids(kept, after, kept | {"mid": kept["premium"]})
    if len(left_out := np.flatnonzero(np.isnan(following) & ~np.isnan(kept["next_mid"]))):
        pool = joined([{name: rows[name] for name in _NEEDED} for rows in unfiltered])
        numbered = pool | {"mid": np.arange(len(pool["key"]), dtype=float)}
        at = next_mids(take(kept, left_out), after[left_out], numbered).astype(int)
        following[left_out] = _premiums(exercise, take(pool, at))
    kept["next_premium"] = np.nan_to_num(following)


def _premiums(exercise: EarlyExercise, rows: Rows) -> Floats:
    terms, premium = Terms.of(rows, rows["put"] == 1), np.zeros(len(rows["mid"]))
    alive = np.flatnonzero((terms.maturity > 0) & ~np.isnan(terms.dividend_yield))
    for start in range(0, len(alive), ROWS_AT_ONCE):
        at = alive[start : start + ROWS_AT_ONCE]
        premium[at] = exercise.options(terms.at(at)).premium_within(rows["mid"][at])
    return premium.round(9)  # the last bit depends on the batch, and a day's hash must not
