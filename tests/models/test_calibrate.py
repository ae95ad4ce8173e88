from dataclasses import replace

import numpy as np
import pytest
import QuantLib as ql
import torch
from scipy.optimize import least_squares

from benchmarks.heston import Chain, quantlib_calibration
from examples.merton import Merton
from skinns_cli.common.errors import UserError
from skinns_cli.estimation.calibration_settings import CalibrationSettings
from skinns_cli.estimation.parameters import Parameter, ParameterSpace
from skinns_cli.knowledge.ad_hoc import AdHocBlackScholes
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.black_scholes import BlackScholes
from skinns_cli.knowledge.heston import Heston
from skinns_cli.knowledge.heston_jumps import HestonJumps
from skinns_cli.market.ingest import ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.quotes import Quotes
from skinns_cli.market.settings import DataSettings
from skinns_cli.models.calibrate import calibrate
from skinns_cli.pricing.black_scholes import black_scholes_call
from skinns_cli.pricing.contracts import Contracts

DEFAULTS = CalibrationSettings()
HESTON = [0.09, 0.015, 4.5, 1.1, -0.25]


class TermStructure(Knowledge):
    """A user's knowledge: `price` alone, with a vector parameter and a one-sided bound."""

    name = "term structure"
    parameters = (Parameter("volatility", (0.2, 0.2), lower=0),)

    def price(self, contracts, phi):
        short, long = phi["volatility"].split(1, dim=-1)
        return black_scholes_call(contracts, torch.lerp(short, long, contracts.maturity))


def model_prices(knowledge, natural, quotes):
    columns = quotes.strike / quotes.spot, quotes.maturity, quotes.rate, quotes.dividend_yield
    space = ParameterSpace(knowledge.parameters, dtype=torch.float64)
    phi = space.split(torch.as_tensor(natural, dtype=torch.float64)[None])
    return knowledge.calls(Contracts(*map(torch.tensor, columns)), phi).numpy()


def errors(natural, knowledge, quotes):
    return model_prices(knowledge, natural, quotes) - quotes.mid / quotes.spot


def rmse(natural, knowledge, quotes):
    return np.sqrt(np.mean(errors(natural, knowledge, quotes) ** 2))


def scipy_rmse(knowledge, quotes, start):
    """A general solver on every quote."""
    bounds = np.array([(p.lower, p.upper) for p in knowledge.parameters]).T
    solution = least_squares(
        errors,
        start,
        bounds=bounds,
        x_scale="jac",
        ftol=1e-6,
        max_nfev=60,
        args=(knowledge, quotes),
    )
    return rmse(solution.x, knowledge, quotes)


def market(knowledge, truth, count=1500):
    rng = np.random.default_rng(0)
    spot, maturity = rng.uniform(900, 1100, count), rng.choice(np.geomspace(0.022, 1, 60), count)
    strike = spot * np.exp(rng.normal(0, 0.3, count) * maturity**0.5)
    days, unknown = np.zeros(count, "M8[D]"), np.full(count, np.nan)
    rate, dividend_yield = rng.uniform(0.02, 0.04, count), np.full(count, 0.015)
    quotes = Quotes(days, days, strike, spot, maturity, rate, dividend_yield, *[unknown] * 4)
    return replace(quotes, mid=spot * model_prices(knowledge, truth, quotes))


@pytest.mark.parametrize(
    ("knowledge", "truth"),
    [
        (BlackScholes(), [0.45]),
        (AdHocBlackScholes(), [4.2, -1.0, 0.3, 0.4, -0.2, 0.25]),
        (Heston(), HESTON),
        (Heston(), [0.18, 0.9, 0.3, 3.4, -0.2]),
        (HestonJumps(), [*HESTON, 1.5, 0.12, 10, 5]),
        (Merton(), [0.32, 1.2, -0.25, 0.22]),
        (TermStructure(), [0.5, 0.09]),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_known_parameters_are_recovered_from_far_starts(knowledge, truth):
    start = ParameterSpace(knowledge.parameters).start.numpy()
    assert (abs(start / truth - 1) >= 0.5).all()
    fitted = calibrate(knowledge, market(knowledge, truth), "call", DEFAULTS, 0)[0]
    assert fitted.dtype == torch.float64
    assert fitted.tolist() == pytest.approx(truth, rel=1e-3)


def test_puts_give_the_parameters_of_their_calls():
    calls = market(Heston(), HESTON)
    forward = calls.spot * np.exp(-calls.dividend_yield * calls.maturity)
    puts = replace(
        calls, mid=calls.mid - forward + calls.strike * np.exp(-calls.rate * calls.maturity)
    )
    assert calibrate(Heston(), puts, "put", DEFAULTS, 0)[0].tolist() == pytest.approx(
        HESTON, rel=1e-3
    )


def test_a_sampled_window_is_repeatable_and_as_good_as_the_whole():
    quotes = market(HestonJumps(), [*HESTON, 1.5, 0.12, 10, 5], 50_000)
    noise = np.random.default_rng(1).standard_t(4, len(quotes))
    quotes = replace(quotes, mid=quotes.mid + 0.5 * noise)
    fitted = calibrate(Heston(), quotes, "call", DEFAULTS, 3)[0]
    assert torch.equal(fitted, calibrate(Heston(), quotes, "call", DEFAULTS, 3)[0])
    assert rmse(fitted, Heston(), quotes) < 1.005 * scipy_rmse(Heston(), quotes, fitted.numpy())


@pytest.mark.parametrize("count", [1, 3])
def test_fewer_quotes_than_parameters_are_matched(count):
    quotes = market(Heston(), HESTON)[:count]
    assert rmse(calibrate(Heston(), quotes, "call", DEFAULTS, 0)[0], Heston(), quotes) < 1e-6


def test_no_quotes_is_a_users_error():
    with pytest.raises(UserError, match="HSV has no quotes"):
        calibrate(Heston(), market(Heston(), HESTON)[:0], "call", DEFAULTS, 0)


@pytest.fixture(scope="module")
def real_window(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration") / "panel"
    ingest(DataSettings(source=real_data / "spx-2003-2010"), folder)
    return lambda first: Quotes.join(
        [Panel(folder).month(np.datetime64(first) + i) for i in range(3)]
    )


@pytest.mark.slow
@pytest.mark.parametrize("first_month", ["2003-02", "2005-02", "2008-08", "2010-04"])
@pytest.mark.parametrize(
    "knowledge", [AdHocBlackScholes(), Heston(), HestonJumps()], ids=lambda k: k.name
)
def test_real_windows_are_fitted_as_well_as_by_scipy(knowledge, first_month, real_window):
    quotes = real_window(first_month)
    fitted = calibrate(knowledge, quotes, "call", DEFAULTS, 0)[0]
    starts = [p.start for p in knowledge.parameters], fitted.numpy()
    best = min(scipy_rmse(knowledge, quotes, start) for start in starts)
    assert rmse(fitted, knowledge, quotes) < 1.003 * best


@pytest.mark.slow
def test_autumn_2008_is_fitted_as_well_as_by_quantlib(real_window):
    chain = Chain(real_window("2008-08"))
    fitted = calibrate(Heston(), chain.quotes, "call", DEFAULTS, 0)[0]
    assert rmse(fitted, Heston(), chain.quotes) < 1.001 * chain.rmse(
        quantlib_calibration(chain, ql.ExponentialFittingHestonEngine)[1]
    )
