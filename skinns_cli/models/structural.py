"""An economic model on its own, calibrated by least squares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from skinns_cli.estimation.parameters import ParameterSpace, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.base import Context, Family, Fit, History, MarketDays, Model, Needs
from skinns_cli.models.calibrate import calibrate
from skinns_cli.models.estimates import fits_with_phi
from skinns_cli.models.inference import with_inference
from skinns_cli.models.level import suited
from skinns_cli.pricing.contracts import Contracts


@dataclass(frozen=True, kw_only=True)
class Calibrated(Model):
    knowledge: Knowledge
    family: Family = "structural"

    @property
    def needs(self) -> Needs:
        return Needs(settings=("calibration", "training.loss", *self.settings.inference_needs))

    @property
    def is_surface(self) -> bool:
        return self.knowledge.is_surface

    @property
    def least_price(self) -> float:
        return self.knowledge.least_price

    def fit(self, histories: Sequence[History], context: Context) -> list[Fit]:
        settings, loss = self.settings.calibration, self.settings.training.loss
        fits = []
        for h in histories:
            theory = suited(self.knowledge, h.quotes, context.side)
            phi, end = calibrate(theory, h.quotes, context.side, settings, h.window, loss)
            fits.append(replace(fits_with_phi(theory, phi[None])[0], convergence=end))
        return self.inferred(histories, fits, context)

    def inferred(
        self, histories: Sequence[History], fits: list[Fit], context: Context
    ) -> list[Fit]:
        return with_inference(self.settings, context.side, self.knowledge, histories, fits)

    def calls(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Tensor:
        return self.knowledge.calls(contracts, self._phi(fit))

    def _phi(self, fit: Fit) -> Phi:
        return ParameterSpace(self.knowledge.parameters).split(fit.tensors["phi"][None])
