"""Knowledge that is given by a characteristic function alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor

from skinns_cli.estimation.parameters import Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.fourier import fourier_call, fourier_pricer, fourier_quote
from skinns_cli.pricing.fourier_surface import fourier_sensitivities
from skinns_cli.pricing.greeks import Sensitivities


class FourierKnowledge(Knowledge, ABC):
    """Subclasses give `name`, scalar `parameters` and `log_characteristic`."""

    @abstractmethod
    def log_characteristic(self, u: Tensor, maturity: Tensor, phi: Phi) -> Tensor:
        """ln E[exp(iu ln(S_T/F))], elementwise, where F is the forward.

        `u` is complex, with imaginary part -1/2. The drift must make the value zero at u = -i.
        """

    def price(self, contracts: Contracts, phi: Phi) -> Tensor:
        return fourier_call(self.log_characteristic, contracts, phi)

    def pricer(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        if self.volatility_factor == 1:
            return fourier_pricer(self.log_characteristic, contracts)
        # The training rule is made for the usual volatility, which a faster clock restores.
        pace = self.volatility_factor**2
        moneyness, maturity, rate, dividend_yield = contracts
        return fourier_pricer(
            lambda u, time, phi: self.log_characteristic(u, time / pace, phi),
            Contracts(moneyness, maturity * pace, rate / pace, dividend_yield / pace),
        )

    def quote(self, contracts: Contracts, phi: Phi) -> tuple[Tensor, Tensor]:
        return fourier_quote(self.log_characteristic, contracts, phi)

    def sensitivities(self, contracts: Contracts, phi: Phi) -> Sensitivities | None:
        return fourier_sensitivities(self.log_characteristic, contracts, phi)
