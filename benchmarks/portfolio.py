"""The portfolio study's fits, against plain torch fitting them one by one at full batch."""

import time

import numpy as np
import torch
from torch import nn

from benchmarks.ratio import Ratio
from skinns_cli.portfolio.fitting import fit, knowledge_weight
from skinns_cli.portfolio.folder import BLOCK_SIZE
from skinns_cli.portfolio.positions import equally_weighted, extreme_groups
from skinns_cli.portfolio.settings import PortfolioSettings
from skinns_cli.portfolio.simplex import project
from skinns_cli.portfolio.simulation import simulate_prices
from skinns_cli.portfolio.windows import StockSample, rolling_windows, sample_of

LAYERS, ETA, EVERY = 3, 10.0, 8  # the middle of the grid; the rival fits every eighth window


def plain_fit(sample: StockSample, settings: PortfolioSettings) -> np.ndarray:
    torch.manual_seed(0)
    width, stocks = settings.training.width, len(sample.rows)
    hidden = [m for n in [4] + [width] * (LAYERS - 1) for m in (nn.Linear(n, width), nn.ReLU(True))]
    network = nn.Sequential(*hidden, nn.Linear(width, 1))
    rows = torch.tensor(sample.rows).flatten(0, 1)
    features, returns = rows[:, :4].contiguous(), rows[:, 4].view(stocks, -1)
    risk = torch.tensor(ETA * sample.unit * sample.covariance).float()
    strength = knowledge_weight(sample, settings.knowledge) / sample.unit
    weights = torch.full((stocks,), 1 / stocks, requires_grad=True)
    caps = torch.full((1, stocks), settings.knowledge.max_weight)
    adam = torch.optim.Adam(network.parameters(), settings.training.learning_rate, fused=True)
    for _ in range(settings.training.steps):
        predicted = network(features).view(stocks, -1)
        knowledge = weights @ (risk @ weights - predicted.mean(1))
        ((predicted - returns).square().mean() + strength * knowledge).backward()
        adam.step()
        adam.zero_grad()
        with torch.no_grad():
            weights.copy_(project((weights - 0.1 * weights.grad / strength)[None], caps)[0])
        weights.grad = None
    return network(torch.tensor(sample.test_features))[..., 0].detach().numpy()


def measure() -> list[Ratio]:
    torch.set_flush_denormal(True)
    market = {"months": 12 + BLOCK_SIZE, "reversion": 0.05}
    settings = PortfolioSettings.model_validate({"data": "simulated", "simulation": market})
    prices = simulate_prices(settings.simulation)
    windows = rolling_windows(prices, settings)[0]
    samples = [sample_of(prices, window, settings.window) for window in windows]
    torch.optim.Adam([torch.zeros(1)])  # its first use imports much

    started = time.process_time()
    ours = fit(samples, [0] * len(samples), LAYERS, ETA, settings)
    our_seconds = (time.process_time() - started) / len(samples)
    started = time.process_time()
    plain = [plain_fit(sample, settings) for sample in samples[::EVERY]]
    rival_seconds = (time.process_time() - started) / len(plain)

    earned = [prices.holding_returns[window.formation] for window in windows[::EVERY]]
    binned = [fitted.predictions for fitted in ours[::EVERY]]

    def turnover(predictions: list[np.ndarray]) -> float:
        """Of the top decile, without each month's first purchases."""
        tops = (extreme_groups(month, 10) == 1 for month in predictions)
        books = map(equally_weighted, tops, earned)
        return np.concatenate([book.traded[1:] for book in books]).mean() / 2

    def skill(predictions: list[np.ndarray]) -> float:
        pair = [np.concatenate(days) for days in (predictions, earned)]
        return np.corrcoef(*((days - days.mean(1, keepdims=True)).ravel() for days in pair))[0, 1]

    note = (
        f"Seconds a fit, {LAYERS} layers, 50 stocks with a planted signal. Out-of-sample "
        f"correlation with returns on {len(plain)} windows: ours "
        f"{skill(binned):.3f}, rival {skill(plain):.3f}. "
        f"Daily turnover: ours {turnover(binned):.0%}, rival {turnover(plain):.0%}."
    )
    rival = "nn.Sequential at full batch"
    return [Ratio("Portfolio SKINN", rival, rival_seconds, our_seconds, 10, note)]
