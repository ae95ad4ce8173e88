"""An economic model on its own, calibrated by least squares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from skinns_cli.estimation.parameters import ParameterSpace, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.base import (
    Context,
    Family,
    Fit,
    History,
    MarketDays,
    Model,
    Needs,
    Prediction,
    for_side,
)
from skinns_cli.models.calibrate import calibrate
from skinns_cli.models.estimates import fits_with_phi
from skinns_cli.models.inference import with_inference
from skinns_cli.models.level import suited
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import Sensitivities, put_sensitivities


@dataclass(frozen=True, kw_only=True)
class Calibrated(Model):
    knowledge: Knowledge
    family: Family = "structural"

    @property
    def needs(self) -> Needs:
        return Needs(settings=("calibration", "training.loss", *self.settings.inference_needs))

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

    def predict(
        self, fit: Fit, contracts: Contracts, context: Context, days: MarketDays = ()
    ) -> Prediction:
        calls = Prediction(*self.knowledge.quote(contracts, self._phi(fit)))
        return for_side(calls, contracts, context.side)

    def sensitivities(
        self, fit: Fit, contracts: Contracts, context: Context
    ) -> Sensitivities | None:
        calls = self.knowledge.sensitivities(contracts, self._phi(fit))
        if calls is None or context.side == "call":
            return calls
        return put_sensitivities(calls, contracts)

    def _phi(self, fit: Fit) -> Phi:
        return ParameterSpace(self.knowledge.parameters).split(fit.tensors["phi"][None])
