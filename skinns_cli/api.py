"""The Python API: a SKINN for any data, and the fits that a study has stored."""

from skinns_cli.common.errors import UserError
from skinns_cli.estimation.inference.estimate import Inference, WaldTest
from skinns_cli.estimation.inference.settings import InferenceSettings
from skinns_cli.estimation.parameters import Parameter
from skinns_cli.estimation.regression.fit import FitSettings, Skinn, fit
from skinns_cli.study.price import price_contracts
from skinns_cli.study.stored import stored_inference

__all__ = [
    "FitSettings",
    "Inference",
    "InferenceSettings",
    "Parameter",
    "Skinn",
    "UserError",
    "WaldTest",
    "fit",
    "price_contracts",
    "stored_inference",
]
