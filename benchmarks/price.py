"""Pricing large books with a stored Heston fit, from a CSV file to CSV text, in one process.

The rival is the plain way to the same columns: pandas reads and writes, Lewis's integral is
evaluated at each distinct maturity, and gamma and theta are its central differences.
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.ratio import Ratio
from skinns_cli.cli.price import csv_parts
from skinns_cli.knowledge.heston import Heston
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import Context, Fit
from skinns_cli.models.extent import training_extent
from skinns_cli.models.structural import Calibrated
from skinns_cli.pricing.black_scholes import black_scholes_vega, implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.valuation.price import price_table

MODEL = Calibrated(name="HSV", summary="", knowledge=Heston())
PHI = torch.tensor([0.04, 0.05, 2.0, 0.6, -0.7], dtype=torch.float64)
SPOT, STEP = 1300.0, 1e-3


def measure() -> Iterator[Ratio]:
    random = np.random.default_rng(0)
    maturities = {
        "a million contracts of 350 maturities": random.integers(10, 360, 10**6) / 365,
        "100,000 contracts of distinct maturities": random.uniform(0.02, 1, 10**5),
    }
    for work, maturity in maturities.items():
        book = pd.DataFrame({"strike": 5.0 * random.integers(200, 320, len(maturity))})
        book = book.assign(maturity=maturity, spot=SPOT, rate=0.02, dividend_yield=0.015)
        blank = np.zeros(len(book), "M8[D]")
        seen = Quotes(
            blank, blank, book.strike.values, book.spot.values, maturity, *[book.rate.values] * 6
        )
        fit = Fit({"phi": PHI} | training_extent(seen))
        with tempfile.TemporaryDirectory() as folder:
            book.to_csv(path := Path(folder) / "book.csv", index=False)
            started = time.perf_counter()
            ours = price_table(MODEL, fit, Context(), path)
            b"".join(csv_parts(ours))
            middle = time.perf_counter()
            plain = _plain(path, fit)
            plain.to_csv(index=False)
            ended = time.perf_counter()
        gaps = (ours[["price", "theta"]] - plain[["price", "theta"]]).abs().max() / SPOT
        note = (
            f"prices differ by {gaps['price']:.0e} of spot at most, thetas by {gaps['theta']:.0e}"
        )
        yield Ratio(work, "plain differences", ended - middle, middle - started, 3, note)


def _plain(path: Path, fit: Fit) -> pd.DataFrame:
    book = pd.read_csv(path)
    strike, maturity, spot, *carry = torch.tensor(book.to_numpy().T.copy())

    def predicted(dearer: float = 1, longer: float = 1) -> list[torch.Tensor]:
        contracts = Contracts(strike / (spot * dearer), maturity * longer, *carry)
        return list(MODEL.predict(fit, contracts, Context()))

    contracts, (price, delta) = Contracts(strike / spot, maturity, *carry), predicted()
    volatility = implied_volatility(contracts, price)
    decay = predicted(longer=1 - STEP)[0] - predicted(longer=1 + STEP)[0]
    return book.assign(
        price=price * spot,
        implied_volatility=volatility,
        delta=delta,
        gamma=(predicted(1 + STEP)[1] - predicted(1 - STEP)[1]) / (2 * STEP * spot),
        vega=black_scholes_vega(contracts, volatility) * spot,
        theta=decay * spot / (2 * STEP * maturity),
    )
