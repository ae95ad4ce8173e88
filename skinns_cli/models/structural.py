"""An economic model on its own, calibrated by least squares."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.base import Family, Fit, History, Known, Model, Prediction, for_side
from skinns_cli.models.calibrate import calibrate
from skinns_cli.models.estimates import fits_with_phi
from skinns_cli.models.inference import with_inference
from skinns_cli.pricing.contracts import Contracts


@dataclass(frozen=True, kw_only=True)
class Calibrated(Model):
    knowledge: Knowledge
    family: Family = "structural"

    @property
    def knowledge_name(self) -> str:
        return self.knowledge.name

    @property
    def parameter_count(self) -> int:
        return self.knowledge.parameter_count

    def identity(self) -> object:
        return self.settings.calibration, self.settings.inference_identity(), self.knowledge.version

    def fit(self, histories: Sequence[History]) -> list[Fit]:
        phi = [
            calibrate(self.knowledge, h.quotes, self.side, self.settings.calibration, h.window)
            for h in histories
        ]
        fits = fits_with_phi(self.knowledge, torch.stack(phi))
        return with_inference(self, self.knowledge, histories, fits)

    def predict(self, fit: Fit, contracts: Contracts, known: Known | None) -> Prediction:
        phi = ParameterSpace(self.knowledge.parameters).split(fit.tensors["phi"][None])
        return for_side(Prediction(*self.knowledge.quote(contracts, phi)), contracts, self.side)
