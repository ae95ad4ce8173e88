"""Pricing a book with a fit in a study's folder."""

from pathlib import Path

import pandas as pd

from skinns_cli.market.sources import Source
from skinns_cli.models.extent import training_days
from skinns_cli.study.folder import StudyFolder
from skinns_cli.study.stored import LATEST, stored_fit
from skinns_cli.valuation.fitted import FittedModel
from skinns_cli.valuation.own_surfaces import price_by_surface


def price_contracts(
    output: Path | str,
    model: str | None,
    window: int | str,
    contracts: Source,
    underlying: str | None = None,
) -> pd.DataFrame:
    """A row for each contract, from the model's fit on `window`, which may be "latest".

    Among surfaces, "latest" gives each contract the surface of its own date.
    """
    folder = StudyFolder.open(output)
    model = model or folder.only_model()
    if folder.holds_surfaces:
        return price_by_surface(folder, model, str(window).strip().lower(), contracts, underlying)
    fitted = FittedModel.of(stored_fit(folder, model, window, underlying))
    priced, (first, last) = fitted.price(contracts), training_days(fitted.fit)
    if window == LATEST:
        days = f"{first} to {last}" if first < last else last
        priced.attrs["notes"].insert(0, f"The latest fit is on the quotes of {days}.")
    return priced
