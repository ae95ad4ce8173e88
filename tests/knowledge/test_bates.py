import numpy as np
import pytest
import QuantLib as ql
import torch

from benchmarks import quantlib_heston as oracle
from skinns_cli.knowledge.bates import Bates
from skinns_cli.pricing.contracts import Contracts

RATE, YIELD = 0.03, 0.01
NAMES = (*oracle.NAMES, "lambda", "jump_mean", "jump_deviation")


@pytest.mark.parametrize(
    "values",
    [
        (0.04, 1.5, 0.04, 0.3, -0.7, 0.3, -0.08, 0.1),
        (0.008, 4.0, 0.02, 0.6, -0.85, 0.1, -0.3, 0.05),  # calm, with a rare crash
        (0.18, 0.3, 0.9, 2.0, -0.6, 3.0, -0.1, 0.2),
        (0.02, 2.0, 0.03, 0.4, 0.2, 8.0, 0.04, 0.03),
    ],
)
def test_prices_match_quantlib(values, phi_of):
    strikes, days = (a.ravel() for a in np.meshgrid([0.5, 0.9, 1, 1.1, 1.6], [7, 60, 365]))
    ql.Settings.instance().evaluationDate = oracle.TODAY
    market = oracle.flat_curve(RATE), oracle.flat_curve(YIELD), ql.QuoteHandle(ql.SimpleQuote(1))
    engine = ql.BatesEngine(ql.BatesModel(ql.BatesProcess(*market, *values)), 1e-10, 1_000_000)
    expected = oracle.prices(oracle.call_options(strikes, days), engine)

    columns = np.broadcast_arrays(strikes, days / 365, RATE, YIELD)
    chain = Contracts(*map(torch.tensor, columns))
    phi = phi_of(Bates, **dict(zip(NAMES, values, strict=True)))
    assert Bates().price(chain, phi).flatten().numpy() == pytest.approx(expected, abs=1e-7)
    assert Bates().calls(chain, phi).numpy() == pytest.approx(expected, abs=1e-6)
