"""The public module: everything that the manual tells users to import."""

from skinns_cli.api.fitting import fit_options, load_fit
from skinns_cli.api.option_fit import OptionFit
from skinns_cli.api.studies import StudyOutput, load_study, run_study
from skinns_cli.common.errors import UserError
from skinns_cli.estimation.inference.estimate import Inference, WaldTest
from skinns_cli.estimation.inference.settings import InferenceSettings
from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.knowledge.fourier import FourierKnowledge
from skinns_cli.market.simulation import simulate
from skinns_cli.pricing.black_scholes import (
    black_scholes_call,
    black_scholes_delta,
    black_scholes_vega,
    floor_volatility,
    implied_volatility,
)
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.heston import heston_call
from skinns_cli.regression.fit import fit
from skinns_cli.regression.results import Skinn
from skinns_cli.regression.settings import FitSettings
from skinns_cli.study.stored import stored_inference
from skinns_cli.valuation.stored_prices import price_contracts

__all__ = [
    "Contracts",
    "FitSettings",
    "FourierKnowledge",
    "Inference",
    "InferenceSettings",
    "Knowledge",
    "OptionFit",
    "Parameter",
    "Phi",
    "Skinn",
    "StudyOutput",
    "UserError",
    "WaldTest",
    "black_scholes_call",
    "black_scholes_delta",
    "black_scholes_vega",
    "fit",
    "fit_options",
    "floor_volatility",
    "heston_call",
    "implied_volatility",
    "load_fit",
    "load_study",
    "price_contracts",
    "run_study",
    "simulate",
    "stored_inference",
]
