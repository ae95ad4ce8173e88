"""Knowledge that is given by a characteristic function alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor

from skinns_cli.estimation.parameters import Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.fourier import fourier_call, fourier_chain, fourier_pricer


class FourierKnowledge(Knowledge, ABC):
    """Subclasses give `name`, scalar `parameters` and `log_characteristic`."""

    is_surface = True
    least_price = 1e-7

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

    def calls(self, contracts: Contracts, phi: Phi) -> Tensor:
        return fourier_chain(self.log_characteristic, contracts, phi)
