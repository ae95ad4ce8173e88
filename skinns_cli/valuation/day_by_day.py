"""Valuing contracts with a model that follows the market, each as of its own date."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.market.calendar import trading_days
from skinns_cli.models.base import MarketDays, Model, Snapshot, all_on, contracts_of
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.split import Selector
from skinns_cli.valuation.greeks import Valuation

_BATCH_ROWS, _LARGEST_SHARING = 1 << 16, 1 << 14  # a larger day may be read from a table


def starts_from_mid(model: Model) -> bool:
    """Whether the model hedges each option from that option's own price."""
    return model.needs.information == "today" and not model.prices


def day_by_day(
    valuation: Valuation,
    market: MarketView,
    table: pd.DataFrame,
    contracts: Contracts,
    is_put: Tensor,
) -> Tensor:
    """`Valuation.of` the contracts, which are the rows of `table`, with each day's market."""
    if starts_from_mid(valuation.model):
        return _hedges(valuation, market, table, contracts, is_put)
    values = contracts.moneyness.new_empty(4, len(table))
    for rows, days in _batches(valuation.model, market, table):
        values[:, rows] = valuation.of(contracts.at(rows), is_put[rows], days)
    return values


def _batches(
    model: Model, market: MarketView, table: pd.DataFrame
) -> Iterator[tuple[np.ndarray, MarketDays]]:
    """Rows to value together, with a market for each of their dates and spots.

    A call costs as much as thousands of contracts, so a surface's small days share one. A day
    without quotes does not, since its spot may stand in for its close.
    """
    spots, held = table["spot"].to_numpy(), list[int]()
    days: list[tuple[slice, Snapshot]] = []
    for rows, listed, snapshot in _days(model, market, table):
        for spot, same in pd.Series(rows).groupby(spots[rows]).indices.items():
            at_spot = replace(snapshot, spot=spot, mid=None)
            if listed is None or not model.is_surface or len(same) > _LARGEST_SHARING:
                yield rows[same], all_on(at_spot)
                continue
            days.append((slice(len(held), len(held) + len(same)), at_spot))
            held += rows[same].tolist()
            if len(held) > _BATCH_ROWS:
                yield np.array(held), days
                held, days = [], []
    if held:
        yield np.array(held), days


def _hedges(
    valuation: Valuation,
    market: MarketView,
    table: pd.DataFrame,
    contracts: Contracts,
    is_put: Tensor,
) -> Tensor:
    model = valuation.model
    if (lacks := table["mid"].isna()).any():
        remedy = "starts from each option's own price. Add a column 'mid', in index points."
        raise _refusal(table, int(lacks.argmax()), f"mid is missing. {model.name} {remedy}")
    parity = valuation.forwards_held(is_put) * contracts.forward_value()
    asked = torch.stack(
        [*contracts, torch.tensor((table["mid"] / table["spot"]).to_numpy()) - parity]
    )
    values, places = asked.new_empty(4, len(table)), table["panel_row"].to_numpy()
    for rows, listed, snapshot in _days(model, market, table):
        values[:, rows] = _in_chain(
            valuation, market, snapshot, listed, asked[:, rows], places[rows]
        )
    return valuation.for_sides(values, contracts, is_put)


def _days(
    model: Model, market: MarketView, table: pd.DataFrame
) -> Iterator[tuple[np.ndarray, slice | None, Snapshot]]:
    """For each date: its rows of the table, its rows of the panel's month, and its market."""
    if (lacks := table["date"].isna()).any():
        problem = f"date is missing. {model.name} uses the market as of that day. Add a date."
        raise _refusal(table, int(lacks.argmax()), problem)
    dates = table["date"].to_numpy("M8[D]")
    by_date = {dates[rows[0]]: rows for rows in table.groupby("date").indices.values()}
    for month in np.unique(np.array([*by_date], "M8[D]").astype("M8[M]")):
        for listed, snapshot in market.days(Selector.months(month), model.needs):
            if (rows := by_date.pop(snapshot.date, None)) is not None:
                yield rows, listed, snapshot
    for date, rows in by_date.items():
        # A model that reads the previous days' quotes would be out of date any later.
        is_next = date > market.last_date and not len(trading_days(market.last_date + 1, date - 1))
        if model.needs.lookback_days and not (is_next and np.is_busday(date)):
            raise _refusal(
                table,
                int(rows[0]),
                f"date is {date}. {model.name} uses the market as of that day, so give a date on "
                f"which the study's panel has quotes, or the trading day after {market.last_date}.",
            )
        yield rows, None, market.unquoted_day(date, table["spot"].iloc[rows[0]], model.needs)


def _in_chain(
    valuation: Valuation,
    market: MarketView,
    snapshot: Snapshot,
    listed: slice | None,
    asked: Tensor,
    places: np.ndarray,
) -> Tensor:
    """For a model that reads today's market from the options it is given: the day's whole chain.

    `asked` is [5, contracts]: their fields, then the fitted side's mid. `places` are their rows in
    the panel's month, or NaN. On a day without quotes they are the whole chain.
    """

    def valued(options: Tensor) -> Tensor:
        today = all_on(replace(snapshot, mid=options[-1]))
        return valuation.fitted_side(Contracts(*options[:-1]), today)

    if listed is None:
        return valued(asked)
    assert snapshot.mid is not None
    quotes = market.month(snapshot.date.astype("M8[M]"))[listed]
    chain = torch.stack([*contracts_of(quotes), snapshot.mid])
    at = np.nan_to_num(places - listed.start).astype(int)
    values, is_new = valued(chain)[:, at], ~torch.isclose(chain[:, at], asked, rtol=1e-7).all(0)
    if is_new.any():
        values[:, is_new] = valued(torch.cat([chain, asked[:, is_new]], 1))[:, chain.shape[1] :]
    return values


def _refusal(table: pd.DataFrame, row: int, problem: str) -> UserError:
    return UserError(f"{table.attrs['label']}, contract {row + 1}: {problem}")
