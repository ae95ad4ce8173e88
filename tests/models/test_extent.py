import numpy as np
import torch

from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import Fit
from skinns_cli.models.extent import outside, training_extent
from skinns_cli.models.frontier.catalogue import FRONTIER
from skinns_cli.pricing.contracts import Contracts


def test_stray_strikes_do_not_widen_the_range_and_short_options_have_a_narrow_one():
    maturity = np.repeat([0.04, 0.25, 1.0], 300)
    strike = 100 * np.exp(0.3 * np.sqrt(maturity) * np.tile(np.linspace(-1, 1, 300), 3))
    strike[[0, 400, -1]] = 3, 20, 250
    same = np.ones_like(strike)
    dates = np.full(len(strike), "2020-01-02", "M8[D]")
    quotes = Quotes(dates, dates, strike, 100 * same, maturity, 0.02 * same, *[same] * 5)
    asked = torch.tensor([[1, 0.8, 0.8, 0.5, 2, 1], [0.04, 0.04, 1, 1, 1, 2]], dtype=torch.float64)
    contracts = Contracts(*asked, torch.full_like(asked[0], 0.025), asked[0] * 0)
    found = outside(FRONTIER[1], Fit(training_extent(quotes)), contracts)
    assert found["moneyness"].tolist() == [False, True, False, True, True, False]
    assert found["maturity"].tolist() == [False] * 5 + [True]
    assert not found["rate"].any()
