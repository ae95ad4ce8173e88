"""The 6x64 networks that stand in for a stochastic volatility model (the paper's equation 3)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skinns_cli.estimation.network import Network, State
from skinns_cli.estimation.objective import Draw, Term, mean_square
from skinns_cli.estimation.parameters import Parameter
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.knowledge.surrogate import HESTON_BOX, MATURITY_RANGE, implied_by
from skinns_cli.pricing.black_scholes import black_scholes_call
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.heston import heston_call
from skinns_cli.surrogates.labels import (
    LabelledCalls,
    draw_labels,
    draw_log_strikes,
    draw_parameters,
    label_table,
)
from skinns_cli.surrogates.pretraining import Pretraining, deep_state, error_summary

HIDDEN = (64,) * 6

_FRESH_ROWS, _FRESH_STRIKES = 2048, 8
_FRESH_PATHS, _FRESH_BATCHES = 8192, 8


@dataclass(frozen=True, kw_only=True)
class VolatilityPretraining(Pretraining):
    box: Sequence[Parameter]
    learning_rate: float = 6e-3
    batch_size: int = 512
    examples_in_memory: int = 2_500_000

    def start(self) -> State:
        return deep_state([len(self.box) + 3, *HIDDEN, 1], self.seed)

    def table(self, rows: int, random: np.random.Generator) -> Tensor:
        return label_table(self.box, rows, random)

    def term(self, rows: RowSampler) -> Term:
        def draw() -> Draw:
            batch = rows.draw()
            # A label's noise grows with the deviation, and so does the error that matters.
            weight = 100 / (0.2 + batch[:, -3:-2])
            return batch[:, :-3], lambda f, _: mean_square(weight * _residuals(f, batch))

        return Term(draw)

    def finished(self, state: State) -> tuple[State, dict[str, float]]:
        """Errors are against Fourier prices, and if non-affine also against many more paths."""
        random = self.fresh_random()
        affine = exact_labels(random)
        if len(self.box) == len(HESTON_BOX):
            return state, self.errors_on(state, affine.table())
        affine.phi["gamma"] = torch.tensor(0.5)
        errors = self.errors_on(state, affine.table())
        # Noise in these labels is part of the figure, which is therefore an upper bound.
        paths = [draw_labels(self.box, 8, random, _FRESH_PATHS) for _ in range(_FRESH_BATCHES)]
        simulated = self.errors_on(state, torch.cat([labels.table() for labels in paths]))
        return state, errors | {"monte_carlo_rmse_bp": simulated["rmse_bp"]}

    def errors_on(self, state: State, table: Tensor) -> dict[str, float]:
        batch = table.T[None]
        return error_summary(_residuals(Network([state], self.activation)(batch[:, :-3]), batch))


def exact_labels(random: np.random.Generator) -> LabelledCalls:
    """Heston's prices by Fourier inversion, with maturities uniform over the box."""
    shape = (_FRESH_ROWS, 1, 1)
    phi = draw_parameters(HESTON_BOX, shape, random)
    maturity = torch.from_numpy(random.uniform(*MATURITY_RANGE, shape)).float()
    log_strike = draw_log_strikes(maturity, phi, _FRESH_STRIKES, random)
    price = heston_call(log_strike.exp(), maturity, 0.0, 0.0, **phi)
    return LabelledCalls(log_strike, maturity, phi, price.float())


def _residuals(outputs: Tensor, batch: Tensor) -> Tensor:
    deviation, strike, price = batch[:, -3:].split(1, dim=1)
    zero, one = outputs.new_zeros(()), outputs.new_ones(())
    contracts = Contracts(strike, one, zero, zero)
    return black_scholes_call(contracts, implied_by(outputs, deviation)) - price
