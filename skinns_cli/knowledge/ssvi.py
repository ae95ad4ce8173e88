"""Surface SVI (Gatheral and Jacquier, 2014), free of static arbitrage for every phi.

Total implied variance is w = theta/2 (1 + rho p k + sqrt((p k + rho)² + 1 - rho²)) at k = ln(K/F),
with p = eta / (theta^gamma (1 + theta)^(1 - gamma)). Theta, its value at the money, integrates a
positive forward variance, so it rises with maturity and no calendar spread is negative. No
butterfly is negative while theta p (1 + |rho|) < 4 and theta p² (1 + |rho|) <= 4 (their Theorem
4.2). That puts a limit on eta. Phi holds eta as a share of that limit.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.pricing.black_scholes import black_scholes_pricer
from skinns_cli.pricing.contracts import Contracts

_LEAST_MATURITY = 1e-8  # keeps powers of theta finite at expiry


class Ssvi(Knowledge):
    name = "SSVI"
    is_surface = True
    parameters: Sequence[Parameter] = (
        # The forward variance at the money, now and in the long run.
        Parameter("v0", 0.04, 0.001, 2.0, volatility_power=2),
        Parameter("v_long", 0.04, 0.001, 2.0, volatility_power=2),
        Parameter("kappa", 2.0, 0.05, 50.0),  # the speed at which one gives way to the other
        Parameter("rho", -0.6, -0.99, 0.99),
        Parameter("gamma", 0.4, 0.0, 0.5),
        Parameter("eta_share", 0.5, 0.0, 1.0),
    )

    def pricer(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        call, volatility = black_scholes_pricer(contracts), self.volatility(contracts)
        return lambda phi: call(volatility(phi))

    def volatility(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        k, maturity = contracts.log_moneyness(), contracts.maturity.clamp(min=_LEAST_MATURITY)

        def implied(phi: Phi) -> Tensor:
            kappa, rho, gamma = phi["kappa"], phi["rho"], phi["gamma"]
            early = -torch.expm1(-kappa * maturity) / kappa
            theta = phi["v_long"] * maturity + (phi["v0"] - phi["v_long"]) * early
            pk = k * (_eta(phi) / (theta**gamma * (1 + theta) ** (1 - gamma)))
            smile = 1 + rho * pk + ((pk + rho) ** 2 + (1 - rho**2)).sqrt()
            return (theta / (2 * maturity) * smile).sqrt()

        return implied

    def statistics(self, phi: Phi) -> dict[str, Tensor]:
        return {"eta": _eta(phi).flatten()}


def _eta(phi: Phi) -> Tensor:
    """Phi's share of the greatest eta that meets both butterfly conditions at every theta."""
    theta = (1 - 2 * phi["gamma"]).clamp(min=1e-12)  # where theta p² peaks
    peak, tilt = theta**theta / (1 + theta) ** (1 + theta), 1 + phi["rho"].abs()
    return phi["eta_share"] * torch.minimum(4 / tilt, 2 / (peak * tilt).sqrt())
