import pytest
import torch

from skinns_cli.api import UserError, black_scholes_delta, fit_options
from skinns_cli.extensions.deltas import check_deltas
from skinns_cli.pricing.contracts import Contracts
from tests.api.quotes import raw_chain

CONTRACTS = Contracts(torch.linspace(0.8, 1.3, 60), *torch.tensor([[0.25], [0.03], [0.01]]))
IN_PERCENT = """
class Percent:
    name = "Percent"

    def fit(self, quotes):
        pass

    def predict(self, contracts):
        return (1.05 - contracts["moneyness"]).clip(0)

    def delta(self, contracts):
        return 100 * (contracts["moneyness"] < 1.05)
"""


@pytest.mark.parametrize("is_put", [torch.tensor(False), torch.tensor(True)])
@pytest.mark.parametrize("volatility", [0.08, 2.0])
def test_only_deltas_in_another_unit_or_of_another_sign_are_refused(is_put, volatility):
    exact = black_scholes_delta(CONTRACTS, volatility) - is_put.float()
    for factor in (1, 0.7, 1.5, 0):
        check_deltas(factor * exact, CONTRACTS, is_put, "Rival")
    for factor in (100, 0.01, -1):
        with pytest.raises(UserError, match="Rival gives deltas that average"):
            check_deltas(factor * exact, CONTRACTS, is_put, "Rival")


def test_a_rival_whose_delta_is_in_percent_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text(IN_PERCENT)
    fit = fit_options(raw_chain(), "Percent", settings={"knowledge": [str(tmp_path / "mine.py")]})
    with pytest.raises(UserError, match=r"mine\.py: Percent\.delta gives deltas"):
        fit.price(raw_chain())
