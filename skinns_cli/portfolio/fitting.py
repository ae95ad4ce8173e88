"""Return-predicting networks, with or without the mean-variance loss of equation 86."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from skinns_cli.estimation.network import Network, initial_state
from skinns_cli.estimation.objective import Draw, Term
from skinns_cli.estimation.parameters import Parameter, Phi
from skinns_cli.estimation.sampling import RowSampler
from skinns_cli.estimation.training import train
from skinns_cli.portfolio.settings import MeanVariance, PortfolioSettings
from skinns_cli.portfolio.simplex import project
from skinns_cli.portfolio.windows import StockSample

_FEATURES = 4


@dataclass(frozen=True)
class PortfolioFit:
    predictions: np.ndarray  # [test days, stocks], above the training mean, in decimals
    weights: np.ndarray | None  # [stocks]
    failure: str


class _RowSource(NamedTuple):
    draw: Callable[[], Tensor]  # a step's rows [fits, 5, groups, rows in a group]
    shares: Tensor  # of each row in the mean squared error [fits, groups, rows in a group]
    stock_means: Callable[[Tensor], Tensor]  # from the rows' predictions, to [fits, stocks]


def padded_stocks(sample: StockSample) -> int:
    """Samples train together if this agrees. No window's tensors depend on another's size."""
    stocks = len(sample.rows)
    step = 10 if stocks <= 100 else 50
    return -(-stocks // step) * step


def knowledge_weight(sample: StockSample, settings: MeanVariance) -> float:
    """Lambda for returns in decimals. It raises a stock's prediction by lambda N w / 2."""
    if settings.weight is not None:
        return settings.weight
    dispersion = float(np.nanmean(sample.rows[..., -1], axis=1).std()) * sample.unit
    return 2 * settings.tilt * dispersion / (len(sample.rows) * settings.max_weight)


def mean_variance(weights: Tensor, means: Tensor, risk: Tensor | None) -> Tensor:
    """Equation 86 for `weights` and `means` [fits, 1, stocks]. `risk` is eta times Sigma."""
    penalised = means if risk is None else means - torch.bmm(weights, risk)
    return -(weights * penalised).sum((1, 2))


def fit(
    samples: Sequence[StockSample],
    seeds: Sequence[int],
    layers: int,
    eta: float | None,
    settings: PortfolioSettings,
) -> list[PortfolioFit]:
    """One fit for each sample and its seed, all in one batch. NN has no `eta`."""
    device, stocks = torch.device(settings.device), padded_stocks(samples[0])
    sizes = [_FEATURES, *[settings.training.width] * layers, 1]
    starts = {seed: initial_state(sizes, seed) for seed in set(seeds)}
    network = Network([starts[seed] for seed in seeds], device=device)
    present = _stacked([np.ones(len(sample.rows)) for sample in samples], stocks, device)
    equal = present / present.sum(1, keepdim=True)
    if settings.training.days == "binned":
        source = _bins(samples, equal)
    else:
        source = _days(samples, seeds, equal, settings.training.days)

    # Returns are in units of their deviation, which divides the whole objective by its square.
    units = torch.tensor([sample.unit for sample in samples], device=device)
    lambdas = units.new_tensor([knowledge_weight(s, settings.knowledge) for s in samples]) / units
    risk = None
    if eta:
        risk = _stacked([eta * s.unit * s.covariance for s in samples], stocks, device)

    def draw() -> Draw:
        rows = source.draw()

        def loss(outputs: Tensor, phi: Phi) -> Tensor:
            predicted = outputs.view_as(source.shares)
            error = ((predicted - rows[:, -1]).square() * source.shares).sum((1, 2))
            if eta is None:
                return error
            means = source.stock_means(predicted)
            # Weights sum to one, so the common level cannot move them. It would shrink their steps.
            means = (means - (means.detach() * equal).sum(1, keepdim=True)) * present
            return error + lambdas * mean_variance(phi["weight"], means.unsqueeze(1), risk)

        return rows[:, :-1].flatten(2), loss

    # Both losses are taken on the same rows, so one term spares the network a second pass.
    terms, loop = [Term(draw)], settings.training.for_loop()
    if eta is None:
        trained = train(network, terms, loop)
    else:
        weights = [Parameter("weight", [0.0] * stocks)]
        feasible = partial(project, caps=settings.knowledge.max_weight * present)
        trained = train(network, terms, loop, weights, phi_start=equal, project=feasible)
    return [
        _predict(Network([network.state(place)]), sample, None if eta is None else phi, failure)
        for place, (sample, phi, failure) in enumerate(
            zip(samples, trained.phi, trained.failures, strict=True)
        )
    ]


def _bins(samples: Sequence[StockSample], stock_shares: Tensor) -> _RowSource:
    """One group, which holds the bins. `stock_shares` are [fits, stocks]."""
    stocks, bins = stock_shares.shape[1], [sample.bins for sample in samples]
    rows = stock_shares.new_tensor(np.stack([window.rows.T[:, None] for window in bins]))
    padded = [np.pad(b.day_shares, ((0, stocks - len(b.day_shares)), (0, 0))) for b in bins]
    day_shares = torch.from_numpy(np.stack(padded)).to(rows.device)
    shares = torch.bmm(stock_shares[:, None], day_shares)
    return _RowSource(lambda: rows, shares, lambda f: torch.bmm(f, day_shares.mT)[:, 0])


def _days(
    samples: Sequence[StockSample],
    seeds: Sequence[int],
    stock_shares: Tensor,
    days: int | Literal["full"],
) -> _RowSource:
    """A group for each stock, which holds all its days or those that a step draws.

    Every stock draws days of its own. The objective is a sum over stocks, so this is unbiased,
    and the market's move on a day does not shift a whole step's targets together.
    """
    stocks, device = stock_shares.shape[1], stock_shares.device
    tables, streams = [], []
    for sample, seed in zip(samples, seeds, strict=True):
        known = np.isfinite(sample.rows[..., -1])
        own = torch.from_numpy(sample.rows[known]).split(known.sum(1).tolist())
        tables += [*own, *[own[0]] * (stocks - len(own))]
        streams += [(seed, sample.window, stock) for stock in range(stocks)]

    def by_fit(rows: Tensor) -> Tensor:
        return rows.unflatten(0, (len(samples), stocks)).transpose(1, 2)

    def source(draw: Callable[[], Tensor], day_shares: Tensor) -> _RowSource:
        shares = day_shares * stock_shares[:, :, None]
        return _RowSource(draw, shares, lambda f: (f * day_shares).sum(2))

    if days == "full":
        everything = by_fit(pad_sequence(tables, batch_first=True).mT).contiguous().to(device)
        shares = pad_sequence([torch.full([len(t)], 1 / len(t)) for t in tables], batch_first=True)
        return source(lambda: everything, shares.view(len(samples), stocks, -1).to(device))
    sampler = RowSampler(tables, days, streams, device)
    shares = torch.full((len(samples), stocks, days), 1 / days, device=device)
    return source(lambda: by_fit(sampler.draw()), shares)


def _stacked(arrays: Sequence[np.ndarray], stocks: int, device: torch.device) -> Tensor:
    padded = [np.pad(array, (0, stocks - len(array))) for array in arrays]
    return torch.tensor(np.stack(padded), dtype=torch.float32, device=device)


def _predict(
    network: Network, sample: StockSample, weights: Tensor | None, failure: str
) -> PortfolioFit:
    features = torch.from_numpy(sample.test_features).mT
    # A product for each day, so that its digits do not depend on how many days follow.
    predictions = np.stack([network(day[None])[0, 0].numpy() for day in features]) * sample.unit
    known = np.isfinite(sample.test_features).all(2)
    if not failure and not np.isfinite(predictions[known]).all():
        failure = "a prediction is not finite"
    held = None if weights is None else weights[: len(sample.rows)].numpy()
    return PortfolioFit(np.where(known, predictions, np.nan), held, failure)
