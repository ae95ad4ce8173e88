"""Pricing a file of contracts with a stored fit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skinns_cli.common.errors import UserError
from skinns_cli.market.panel import Panel
from skinns_cli.models.base import Fit, Known, Model, parity_gap
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.study.contract_list import MARKET, read_contracts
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
    fitted, panel = stored.planned.recipe.build(), stored.planned.panel
    table = read_contracts(Path(contracts), Panel(panel), stored.settings.data.date_order)
    columns = (table["strike"] / table["spot"], *(table[name] for name in Contracts._fields[1:]))
    points = Contracts(*(torch.tensor(column.to_numpy()) for column in columns))
    spot, is_put = (torch.tensor(c.to_numpy()) for c in (table["spot"], table["side"] == "put"))
    # Parity turns the side that was fitted into the other: a call is a put plus a forward.
    forwards = float(fitted.side == "put") - is_put.double()
    if fitted.information == "training":
        price, delta, curvature = _predicted(fitted, stored.fit, points, None)
    else:
        mid = torch.tensor(table["mid"].to_numpy()) / spot - forwards * points.forward_value()
        days = _known_by_day(fitted, panel, table, mid, Path(contracts))
        price, delta, curvature = results = spot.new_empty(3, len(table))
        for rows, known in days:
            day = Contracts(*(field[rows] for field in points))
            results[:, rows] = _predicted(fitted, stored.fit, day, known)
    outside = _outside(fitted, stored.fit, points)
    priced = table[_ECHOED].assign(
        price=((price + forwards * points.forward_value()) * spot).numpy(),
        implied_volatility=implied_volatility(
            points, price - parity_gap(points, fitted.side)
        ).numpy(),
        delta=(delta + forwards * points.discounted_spot()).numpy(),
        gamma=(curvature / spot).numpy(),
        out_of_range=outside != "",
        outside=outside,
    )
    priced.attrs["notes"] = _notes(model, fitted, priced)
    return priced


def _has_gamma(model: Model) -> bool:
    return model.has_gamma and model.prices and model.hedges


def _predicted(model: Model, fit: Fit, points: Contracts, known: Known | None) -> Tensor:
    """[3, contracts]: price over spot, delta, and gamma times spot; NaN where there is none."""
    nothing = torch.full_like(points.moneyness, torch.nan)
    price, delta = (nothing if part is None else part for part in model.predict(fit, points, known))
    if not _has_gamma(model):
        return torch.stack([price, delta, nothing])
    step = (_GAMMA_STEP * points.maturity.sqrt()).clamp(min=_LEAST_GAMMA_STEP)
    up, down = (
        model.predict(fit, points._replace(moneyness=points.moneyness / factor), known).delta
        for factor in (1 + step, 1 - step)
    )
    assert up is not None and down is not None
    return torch.stack([price, delta, (up - down) / (2 * step)])


def _known_by_day(
    model: Model, panel: Path, table: pd.DataFrame, mid: Tensor, path: Path
) -> list[tuple[Tensor, Known]]:
    market, dates = MarketView(panel), table["date"].to_numpy("M8[D]")
    days = {
        known.date: known
        for month in np.unique(dates[~np.isnat(dates)].astype("M8[M]"))
        for _, known in market.days(month, model)
    }
    found = []
    for date in np.unique(dates):
        if date not in days:
            raise UserError(
                f"{path}: date is {'missing' if np.isnat(date) else date}. {model.name} uses the "
                "market as of that day, so give dates on which the study's panel has quotes."
            )
        rows = torch.from_numpy(np.flatnonzero(dates == date))
        if model.information == "today" and mid[rows].isnan().any():
            raise UserError(
                f"{path}, contract {rows[mid[rows].isnan()][0] + 1}: mid is missing. {model.name} "
                "starts from each option's own price. Add a column 'mid', in index points."
            )
        own = mid[rows] if model.information == "today" else None
        found.append((rows, replace(days[date], mid=own)))
    return found


def _outside(model: Model, fit: Fit, points: Contracts) -> np.ndarray:
    """For each contract, the names of the inputs that lie beyond the training quotes'."""
    is_standardised = bool(model.network) and model.settings.training.scaling == "window"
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
        is_relu = model.network.get("activation") == "relu"
        cause = "is a ReLU network, whose price is piecewise linear" if is_relu else "is not smooth"
        notes.append(f"Gamma is empty: {name} {cause} in spot, so it has no useful gamma.")
    if model.prices and (count := priced["implied_volatility"].isna().sum()):
        notes.append(
            f"{count} of {len(priced)} prices are at or beyond a no-arbitrage bound, "
            "and have no implied volatility."
        )
    if count := priced["out_of_range"].sum():
        notes.append(f"{count} of {len(priced)} contracts are outside the range that the fit saw.")
    return notes
