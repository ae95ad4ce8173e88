"""The interface of structured knowledge, shared by calibration and SKINN."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import torch
from torch import Tensor

from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.pricing.contracts import Contracts


class Knowledge:
    """g(x; phi): a call's price over spot, differentiable in the contracts and in phi.

    A subclass defines `price`, `pricer` or both. By default each calls the other.
    """

    name: str
    parameters: Sequence[Parameter]
    version: int = 1  # raise it when the same settings would give other numbers
    learning_rate_scale: float = 1.0  # multiplies `training.phi_learning_rate`
    # Knowledge that is defined only at some maturities or strikes is collocated there.
    maturities: Sequence[float] | None = None
    moneyness: Sequence[float] | None = None
    is_surface: bool = False  # as `Model.is_surface`
    least_price: float = 1e-12  # as `Model.least_price`
    features: tuple[str, ...] = ()  # daily inputs that g reads, as further entries of phi
    volatility_factor: float = 1.0  # the market's volatility over the usual; `stretched` sets it

    @property
    def parameter_count(self) -> int:
        """The length of phi."""
        return sum(len(parameter.starts) for parameter in self.parameters)

    def stretched(self, factor: float) -> Self:
        """The same theory, with starts and bounds for a volatility `factor` times the usual."""
        if factor == 1:
            return self
        other, parameters = copy.copy(self), tuple(p.stretched(factor) for p in self.parameters)
        vars(other).update(parameters=parameters, volatility_factor=factor)  # it may be frozen
        return other

    def price(self, contracts: Contracts, phi: Phi) -> Tensor:
        """Prices [windows, maturities, strikes].

        `contracts.maturity` is [windows, maturities, 1], each entry of `phi` is
        [windows, 1, size], and the other fields broadcast against them.
        """
        return self.pricer(contracts)(phi)

    def pricer(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        """`price` for fixed contracts. Override it to do once what does not depend on phi."""
        return partial(self.price, contracts)

    def volatility(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        """As `pricer`, for implied volatilities. Only knowledge with `features` must have it."""
        raise NotImplementedError

    def jacobian(self, contracts: Contracts) -> Callable[[Phi], Tensor]:
        """The prices' derivatives in phi, [windows, size, maturities * strikes].

        The solved recipe asks for them only if phi is long. Each contract gets its own copy of
        the grid's row and of phi, so that one backward pass gives them all.
        """
        fields = torch.broadcast_tensors(*contracts)
        price = self.pricer(Contracts(*(field.reshape(-1, 1, 1) for field in fields)))
        count = fields[0][0].numel()

        @torch.enable_grad()
        def slopes(phi: Phi) -> Tensor:
            own = {k: v.repeat_interleave(count, 0).requires_grad_() for k, v in phi.items()}
            found = torch.autograd.grad(price(own).sum(), [*own.values()], materialize_grads=True)
            return torch.cat(found, 2).view(len(fields[0]), count, -1).mT

        return slopes

    def calls(self, contracts: Contracts, phi: Phi) -> Tensor:
        """Prices [rows] of a flat list of contracts, under one window's phi."""
        column = Contracts(*(field.reshape(1, -1, 1) for field in contracts))
        return self.price(column, phi).flatten()

    def reported(self, natural: Tensor) -> Tensor:
        """Phi [..., size] in the units of `parameters.csv`, such as probabilities for logits."""
        return natural

    def statistics(self, phi: Phi) -> dict[str, Tensor]:
        """Named summaries [windows] of a long phi, for `statistics.csv`."""
        return {}
