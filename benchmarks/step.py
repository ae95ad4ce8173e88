"""A training step against eager PyTorch: the same network, rows, float32 and Adam."""

import time

import torch

from benchmarks import plain
from benchmarks.ratio import Ratio
from skinns_cli.estimation.network import Network, initial_state
from skinns_cli.estimation.objective import data_term
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.estimation.settings import TrainingSettings
from skinns_cli.estimation.training import train
from skinns_cli.study.windows.schedule import BLOCK_SIZE

_SIZES, _STEPS, _REPEATS = [3, 32, 32, 32, 1], 200, 3


def measure() -> list[Ratio]:
    return [
        Ratio(
            f"A training step on {rows} rows",
            "eager PyTorch",
            min(_eager(rows) for _ in range(_REPEATS)),
            min(_ours(rows) for _ in range(_REPEATS)),
            2,
            f"a window's share of a block of {BLOCK_SIZE}; the tests check that the weights agree",
        )
        for rows in (512, 1024, 4096)
    ]


def _eager(rows: int) -> float:
    network, x, y = plain.mlp(_SIZES), torch.randn(rows, 3), torch.randn(rows, 1)
    step = plain.adam_step(lambda: (network(x) - y).square().mean(), network.parameters())
    return plain.seconds_a_step(step, _STEPS)


def _ours(rows: int) -> float:
    network = Network([initial_state(_SIZES, 0)] * BLOCK_SIZE)
    sampler = RowSampler(list(torch.randn(BLOCK_SIZE, rows, 4)), "full", [])
    started = time.perf_counter()
    train(network, [data_term(sampler)], TrainingSettings(steps=_STEPS))
    return (time.perf_counter() - started) / _STEPS / BLOCK_SIZE
