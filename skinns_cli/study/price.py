"""Pricing a file of contracts with a stored fit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.market.panel import Panel
from skinns_cli.market.reading.books import MARKET
from skinns_cli.models.base import Context, Fit, Model, Snapshot, contracts_of, quoted_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.study.contract_list import read_contracts
from skinns_cli.study.market_view import MarketView
from skinns_cli.study.stored import stored_fit

_ECHOED = ["date", "expiry", "strike", "side", "maturity", *MARKET]
_RANGED = ("moneyness", "maturity", "rate")
_GAMMA_STEP = 0.002  # of spot, for each root year to expiry
_LEAST_GAMMA_STEP = 2e-4  # below it, float32 deltas differ by rounding alone
# A window's rates hardly move, so only a network that standardised them is hurt by a small change.
_RATE_MARGIN = 0.01


def price_contracts(
    output: Path | str, model: str, window: int, contracts: Path | str
) -> pd.DataFrame:
    """A row for each contract in the file. `attrs["notes"]` says why a column is empty."""
    stored = stored_fit(Path(output), model, window)
    spec, panel = stored.planned.spec, stored.planned.panel
    fitted, context = spec.model(), spec.context()
    table = read_contracts(
        Path(contracts),
        context.side,
        Panel(panel),
        stored.settings.data.date_order,
        needs_mid=fitted.needs.information == "today",
    )
    columns = (table["strike"] / table["spot"], *(table[name] for name in Contracts._fields[1:]))
    points = Contracts(*(torch.tensor(column.to_numpy()) for column in columns))
    spot, is_put = (torch.tensor(c.to_numpy()) for c in (table["spot"], table["side"] == "put"))
    # Parity turns the side that was fitted into the other: a call is a put plus a forward.
    forwards = float(context.side == "put") - is_put.double()
    if fitted.needs.information == "training":
        price, delta, curvature = _predicted(fitted, context, stored.fit, points, None)
    else:
        mid = torch.tensor(table["mid"].to_numpy()) / spot - forwards * points.forward_value()
        asked = torch.stack([*points, mid])
        price, delta, curvature = _day_by_day(
            fitted, context, stored.fit, panel, table, asked, Path(contracts)
        )
    outside = _outside(fitted, stored.fit, points)
    priced = table[_ECHOED].assign(
        price=((price + forwards * points.forward_value()) * spot).numpy(),
        implied_volatility=quoted_volatility(points, price, context.side).numpy(),
        delta=(delta + forwards * points.discounted_spot()).numpy(),
        gamma=(curvature / spot).numpy(),
        out_of_range=outside != "",
        outside=outside,
    )
    priced.attrs["notes"] = table.attrs["notes"] + _notes(model, fitted, priced)
    return priced


def _predicted(
    model: Model, context: Context, fit: Fit, points: Contracts, snapshot: Snapshot | None
) -> Tensor:
    """[3, contracts]: price over spot, delta, and gamma times spot; NaN where there is none."""
    nothing = torch.full_like(points.moneyness, torch.nan)
    price, delta = (
        nothing if part is None else part for part in model.predict(fit, points, context, snapshot)
    )
    if not model.has_gamma:
        return torch.stack([price, delta, nothing])
    step = (_GAMMA_STEP * points.maturity.sqrt()).clamp(min=_LEAST_GAMMA_STEP)
    up, down = (
        model.predict(
            fit, points._replace(moneyness=points.moneyness / factor), context, snapshot
        ).delta
        for factor in (1 + step, 1 - step)
    )
    assert up is not None and down is not None
    return torch.stack([price, delta, (up - down) / (2 * step)])


def _day_by_day(
    model: Model,
    context: Context,
    fit: Fit,
    panel: Path,
    table: pd.DataFrame,
    asked: Tensor,
    path: Path,
) -> Tensor:
    """`_predicted` with each day's market. `asked` is [5, contracts]: their fields, then mid."""
    market, dates = MarketView(panel), table["date"].to_numpy("M8[D]")
    if model.needs.information == "today" and (unquoted := asked[-1].isnan().nonzero()).numel():
        raise UserError(
            f"{path}, contract {int(unquoted[0]) + 1}: mid is missing. {model.name} starts from "
            "each option's own price. Add a column 'mid', in index points."
        )
    results, is_done = asked.new_empty(3, len(table)), np.zeros(len(table), bool)
    for month in np.unique(dates[~np.isnat(dates)].astype("M8[M]")):
        for day, snapshot in market.days(month, model.needs):
            rows = np.flatnonzero(dates == snapshot.date)
            is_done[rows] = True
            if snapshot.mid is None:
                for spot in table["spot"][rows].unique():
                    same = rows[table["spot"][rows] == spot]
                    points = Contracts(*asked[:-1, same])
                    results[:, same] = _predicted(
                        model, context, fit, points, replace(snapshot, spot=spot)
                    )
            elif len(rows):
                chain = torch.stack([*contracts_of(market.month(month)[day]), snapshot.mid])
                places = table["panel_row"][rows].fillna(day.start).to_numpy(int) - day.start
                results[:, rows] = _beside(
                    model, context, fit, snapshot, chain, asked[:, rows], places
                )
    if not is_done.all():
        row = int(is_done.argmin())
        raise UserError(
            f"{path}, contract {row + 1}: date is {dates[row]}. {model.name} uses the market as "
            "of that day, so give a date on which the study's panel has quotes."
        )
    return results


def _beside(
    model: Model,
    context: Context,
    fit: Fit,
    snapshot: Snapshot,
    chain: Tensor,
    asked: Tensor,
    places: np.ndarray,
) -> Tensor:
    """For a model that reads today's market from the options it is given: the whole `chain`."""

    def predicted(options: Tensor) -> Tensor:
        return _predicted(
            model, context, fit, Contracts(*options[:-1]), replace(snapshot, mid=options[-1])
        )

    results = predicted(chain)[:, places]
    is_new = ~torch.isclose(chain[:, places], asked, rtol=1e-7).all(0)
    if is_new.any():
        results[:, is_new] = predicted(torch.cat([chain, asked[:, is_new]], 1))[:, chain.shape[1] :]
    return results


def _outside(model: Model, fit: Fit, points: Contracts) -> np.ndarray:
    """For each contract, the names of the inputs that lie beyond the training quotes'."""
    is_standardised = (
        "training.scaling" in model.needs.settings and model.settings.training.scaling == "window"
    )
    margins = (0, 0, 0 if is_standardised else _RATE_MARGIN)
    ranges = zip(points, fit.tensors["training_range"], margins, strict=False)
    code = sum(
        2**place * ((values < low - margin - 1e-8) | (values > high + margin + 1e-8))
        for place, (values, (low, high), margin) in enumerate(ranges)
    )
    texts = [
        " ".join(name for place, name in enumerate(_RANGED) if number >> place & 1)
        for number in range(2 ** len(_RANGED))
    ]
    return np.array(texts, dtype=object)[np.asarray(code)]


def _notes(name: str, model: Model, priced: pd.DataFrame) -> list[str]:
    notes = []
    if not model.prices:
        notes.append(f"Price, implied volatility and gamma are empty: {name} gives hedges only.")
    elif not model.hedges:
        notes.append(f"Delta and gamma are empty: {name} gives prices only.")
    elif not model.has_gamma:
        notes.append(
            f"Gamma is empty: {name} is a ReLU network, whose price is piecewise linear in spot, "
            "so it has no useful gamma."
        )
    if model.prices and (count := priced["implied_volatility"].isna().sum()):
        notes.append(
            f"{count} of {len(priced)} prices are at or beyond a no-arbitrage bound, "
            "and have no implied volatility."
        )
    if count := priced["out_of_range"].sum():
        notes.append(f"{count} of {len(priced)} contracts are outside the range that the fit saw.")
    return notes
