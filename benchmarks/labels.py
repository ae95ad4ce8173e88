"""Monte Carlo labels for a surrogate, against the paper's 1,000 new paths for each."""

import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from benchmarks.ratio import Ratio
from skinns_cli.knowledge.surrogate import HESTON_BOX, MATURITY_RANGE
from skinns_cli.surrogates.labels import (
    LabelledCalls,
    draw_log_strikes,
    draw_parameters,
    label_table,
    time_grid,
)
from skinns_cli.surrogates.paths import variance_paths
from skinns_cli.surrogates.volatility import VolatilityPretraining

RIVAL_LABELS, RIVAL_PATHS, RIVAL_BATCH = 32_768, 1000, 32
TRAINING_STEPS = (100, 400, 1600)  # the best counts: long training overfits noisy labels


@dataclass(frozen=True, kw_only=True)
class GivenLabels(VolatilityPretraining):
    labels: Tensor

    def table(self, rows: int, random: np.random.Generator) -> Tensor:
        return self.labels


def new_paths_for_each(random: np.random.Generator) -> Tensor:
    """The mean payoff over a label's own paths, vectorised, on our scheme and time grid."""
    generator, times = torch.Generator().manual_seed(0), time_grid()
    eligible = np.flatnonzero(times.numpy() >= MATURITY_RANGE[0])
    tables = []
    for steps in random.choice(eligible, RIVAL_LABELS // RIVAL_BATCH):
        phi = draw_parameters(HESTON_BOX, (RIVAL_BATCH, 1), random)
        log_strike, rho = draw_log_strikes(times[steps], phi, 1, random), phi["rho"]
        normals = torch.randn(steps + 1, RIVAL_BATCH, RIVAL_PATHS, generator=generator)
        for path in variance_paths(phi, times[: steps + 1], normals[1:]):  # noqa: B007
            pass
        own = (path.variance - rho**2 * path.revealed).clamp(min=0).sqrt() * normals[0]
        index = (rho * path.shock + own - path.variance / 2).exp()
        price = (index - log_strike.exp()).clamp(min=0).mean(1).view(-1, 1, 1)
        phi = {name: value[..., None] for name, value in phi.items()}
        tables.append(LabelledCalls(log_strike[..., None], times[steps], phi, price).table())
    return torch.cat(tables)


def surrogate_error(labels: Tensor) -> float:
    errors = []
    for steps in TRAINING_STEPS:
        pretraining = GivenLabels(len(labels), steps, 0, box=HESTON_BOX, labels=labels)
        *_, state = pretraining.rounds(pretraining.start())
        errors.append(pretraining.finished(state)[1]["rmse_bp"])
    return min(errors)


def measure() -> list[Ratio]:
    """Our labels are doubled until the same network, trained alike, is at least as accurate."""
    torch.set_num_threads(1)
    label_table(HESTON_BOX, 1, np.random.default_rng(0))  # loads Sobol's direction numbers
    start = time.process_time()
    labels = new_paths_for_each(np.random.default_rng(0))
    rival_seconds, rival_error = time.process_time() - start, surrogate_error(labels)
    for count in (1024 << doubling for doubling in range(8)):
        start = time.process_time()
        labels = label_table(HESTON_BOX, count, np.random.default_rng(0))
        our_seconds, our_error = time.process_time() - start, surrogate_error(labels)
        if our_error <= rival_error:
            break
    note = (
        f"surrogate RMSE against the Fourier price: {rival_error:.1f} bp from the rival's "
        f"{RIVAL_LABELS:,} labels, {our_error:.1f} bp from our {count:,}"
    )
    work, rival = "Heston labels at equal surrogate error", "1,000 new paths a label"
    return [Ratio(work, rival, rival_seconds, our_seconds, 50, note)]
