"""Pricing a book with a fit in a study's folder."""

from pathlib import Path

import pandas as pd

from skinns_cli.market.sources import Source
from skinns_cli.models.extent import training_days
from skinns_cli.study.stored import LATEST, stored_fit
from skinns_cli.valuation.fitted import FittedModel


def price_contracts(
    output: Path | str, model: str, window: int | str, contracts: Source | str
) -> pd.DataFrame:
    """A row for each contract, from the model's fit on `window`, which may be "latest"."""
    fitted = FittedModel.of(stored_fit(Path(output), model, window))
    priced, (first, last) = fitted.price(contracts), training_days(fitted.fit)
    if window == LATEST:
        days = f"{first} to {last}" if first < last else last
        priced.attrs["notes"].insert(0, f"The latest fit is on the quotes of {days}.")
    return priced
