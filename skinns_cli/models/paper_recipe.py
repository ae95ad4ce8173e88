"""The paper's recipe: a fixed number of Adam steps, on a network whose output is the price."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from skinns_cli.estimation import weighting
from skinns_cli.estimation.inference.criterion import profile_weights
from skinns_cli.estimation.network import Activation, Network, quick_start_state
from skinns_cli.estimation.objective import Error, Term, data_term, expected_loss
from skinns_cli.estimation.parameters import ParameterSpace, Phi
from skinns_cli.estimation.sampling import RowSampler, as_rows
from skinns_cli.estimation.settings import TrainingSettings
from skinns_cli.estimation.training import train
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import (
    Convergence,
    Fit,
    History,
    Prediction,
    Side,
    as_calls,
    parity_gap,
)
from skinns_cli.models.collocation import Axis, collocate
from skinns_cli.models.encoding import Encoding
from skinns_cli.models.estimates import fits_with_phi
from skinns_cli.models.features import DailyStates, FeatureScaling
from skinns_cli.models.guidance import Block, Grid, Problem
from skinns_cli.models.loss import quote_scales, typical_volatility, vega_scales
from skinns_cli.models.passes import tangent_outputs, value_and_slopes
from skinns_cli.models.recipe import Recipe
from skinns_cli.models.settings import OptionTraining
from skinns_cli.pricing.black_scholes import implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.greeks import spot_delta

_DENSE_GRID = {"collocation_maturities": 24, "collocation_strikes": 48}


class PaperRecipe(Recipe):
    converges = False

    @property
    def keys(self) -> tuple[str, ...]:
        own = OptionTraining.own_keys["paper"]
        read = (key for key in own if self.knowledge or key != "phi_learning_rate")
        return ("layers", "width", "seed", *read)

    @property
    def network(self) -> dict[str, str | float]:
        shown = self.settings.model_dump(include={"learning_rate", "steps"})
        return shown | {"activation": self.activation, "constrained": 0}

    @property
    def batched(self) -> bool:
        # Full batches differ in length, and padding them would tie a window to its neighbours.
        return self.settings.batch_size != "full"

    def fit(self, problem: Problem) -> list[Fit]:
        knowledge, settings = problem.knowledge, problem.settings
        block, network, terms = untrained(problem, self.activation)
        start = problem.calibrated_phi()
        if knowledge:
            rate = (
                settings.phi_learning_rate * knowledge.learning_rate_scale if start is None else 0
            )
            settings = settings.model_copy(update={"phi_learning_rate": rate})
        parameters = knowledge.parameters if knowledge else ()
        trained = train(network, terms, settings, parameters, phi_start=start)
        phi = ParameterSpace(parameters).split(trained.phi.to(problem.device))
        ends = adam_convergence(network, terms, phi, settings.steps, block.encoding.scale[:, 3, 0])
        fits = fits_with_phi(knowledge, trained.phi) if knowledge else [Fit()] * network.windows
        return [
            replace(
                fit,
                tensors=fit.tensors | network.state(slot) | block.encoding.state(slot),
                failure=trained.failures[slot],
                convergence=ends[slot],
            )
            for slot, fit in enumerate(fits)
        ]

    def variance_ratio(self, pilot: Problem) -> Tensor:
        states = [fitted.tensors for fitted in self.fit(pilot)]
        network, phi = Network(states, self.activation, pilot.device), {}
        if pilot.knowledge:
            natural = torch.stack([state["phi"] for state in states]).to(network.values)
            phi = ParameterSpace(pilot.knowledge.parameters).split(natural)
        terms = untrained(pilot, self.activation)[2]
        return weighting.variance_ratio(*(expected_loss(term, network, phi) for term in terms))

    def profile_weights(self, problem: Problem, contracts: Contracts) -> Tensor:
        knowledge, settings = problem.knowledge, self.settings
        weights = torch.ones_like(contracts.moneyness)
        has_own_points = knowledge and (knowledge.maturities or knowledge.moneyness)
        if settings.collocation != "data" and not has_own_points:
            sets = collocate(
                problem.histories, settings.model_copy(update=_DENSE_GRID), side=problem.side
            )
            fields = [torch.stack(torch.broadcast_tensors(*s[:2])).flatten(1) for s in sets]
            points, weight = torch.cat(fields, 1).double(), float(problem.knowledge_weight)
            weights = profile_weights(torch.stack(contracts[:2]), points, weight)
        return weights / contracts.moneyness.square() if settings.target == "C/K" else weights

    def calls(
        self, fit: Fit, contracts: Contracts, side: Side, states: DailyStates | None
    ) -> Tensor:
        encoding, points, inputs = self._inputs(fit, contracts, states)
        outputs = tangent_outputs(Network([fit.tensors], self.activation), inputs)
        return encoding.prices(outputs, points)[0].double() - parity_gap(contracts, side)

    def predict(
        self, fit: Fit, contracts: Contracts, side: Side, states: DailyStates | None
    ) -> Prediction:
        """The network is trained on `side`, and one pass gives its prices and their slopes."""
        encoding, points, inputs = self._inputs(fit, contracts, states)
        found = value_and_slopes(Network([fit.tensors], self.activation), inputs, inputs.shape[1])
        outputs, slopes = found[None, :1], found[None, 1:]
        prices = encoding.prices(outputs, points)
        slope = encoding.moneyness_slope(prices, slopes, points)
        delta = spot_delta(prices, slope, points.moneyness)
        if states is not None:
            daily_slopes = FeatureScaling.restored(fit.tensors).slopes(states)
            response = (slopes[:, 3:] * daily_slopes.float()).sum(1, keepdim=True)
            delta = delta + encoding.prices(outputs + response, points) - prices
        return Prediction(prices[0].double(), delta[0].double())

    def _inputs(
        self, fit: Fit, contracts: Contracts, states: DailyStates | None
    ) -> tuple[Encoding, Contracts, Tensor]:
        encoding = Encoding.restored(fit.tensors, self.settings)
        points = Contracts(*(field.float()[None] for field in contracts))
        inputs = encoding.features(points)
        if states is not None:
            daily = FeatureScaling.restored(fit.tensors).inputs(states.values)
            inputs = torch.cat([inputs, daily.float().expand(1, -1, inputs.shape[2])], 1)
        return encoding, points, inputs


class PriceBlock(Block):
    """Residuals are in the units of the network's output, which is a scaled price."""

    def __init__(self, problem: Problem, encoding: Encoding) -> None:
        self._problem, self.encoding = problem, encoding.to(problem.device)
        self.unit, self.per_strike = self.encoding.scale[:, 3:], encoding.per_strike

    def grids(self, maturities: Axis = None, moneyness: Axis = None) -> list[Grid]:
        problem, like = self._problem, self.encoding.centre
        sets = collocate(problem.histories, problem.settings, maturities, moneyness, problem.side)
        sets = [points.to(like.device, like.dtype) for points in sets]
        if problem.settings.loss == "price":
            return [Grid(points, None) for points in sets]
        samples = (as_calls(history.quotes, problem.side) for history in problem.histories)
        levels = [typical_volatility(c, implied_volatility(c, calls)) for c, calls in samples]
        level = torch.stack(levels)[..., None].to(like)
        return [Grid(points, vega_scales(points, level)) for points in sets]

    def features(self, points: Contracts) -> Tensor:
        own = self.encoding.features(points)
        daily = self._problem.scaling.inputs(self.states(points))
        return torch.cat([own, daily.to(own)], 1)

    def call_pricer(self, points: Contracts) -> Callable[[Tensor], Tensor]:
        gap = parity_gap(points, self._problem.side)
        return lambda outputs: self.encoding.prices(outputs, points) - gap

    def error(self, grid: Grid) -> Error:
        points, scales = grid
        gap = parity_gap(points, "put") if self._problem.side == "put" else None

        def error(outputs: Tensor, calls: Tensor) -> Tensor:
            errors = outputs - self.encoding.target(calls if gap is None else calls + gap, points)
            return errors if scales is None else errors * scales.reshape(errors.shape)

        return error


def untrained(problem: Problem, activation: Activation) -> tuple[PriceBlock, Network, list[Term]]:
    """The untrained networks and their objective, the data term first."""
    histories, settings = problem.histories, problem.settings
    encoding = Encoding.fitted([h.quotes for h in histories], settings, problem.volatility_factor)

    def table(slot: int, quotes: Quotes) -> Tensor:
        *inputs, target = encoding.columns(slot, quotes)
        if problem.feature_names:
            features = problem.features[slot]
            inputs += features.scaling.inputs(features.on(quotes.date)).float()
        if settings.loss == "price":
            return as_rows([*inputs, target])
        return as_rows([*inputs, target, quote_scales(*as_calls(quotes, problem.side), "vega")])

    tables = [table(slot, history.quotes) for slot, history in enumerate(histories)]
    rows = row_sampler(tables, histories, settings, problem.device)
    if settings.loss == "price":
        data = data_term(rows)
    else:
        data = data_term(rows, 2, lambda f, targets: (f - targets[:, :1]) * targets[:, 1:])
    block = PriceBlock(problem, encoding)
    inputs = 3 + len(problem.feature_names)
    state = quick_start_state([inputs, *[settings.width] * settings.layers, 1], settings.seed)
    if settings.rate_weights == "zero":
        state["weight_0"][:, 2:] = 0
    network = Network([state] * len(histories), activation, problem.device)
    return block, network, [data, *problem.guiding_terms(block)]


def adam_convergence(
    network: Network, terms: Sequence[Term], phi: Phi, steps: int, unit: Tensor | float = 1.0
) -> list[Convergence]:
    """Each window's objective, where a residual of one is `unit` of spot. Adam never converges."""
    objective = torch.stack([t.weight * expected_loss(t, network, phi) for t in terms]).sum(0)
    return [Convergence(value, steps, False) for value in (objective * unit**2).tolist()]


def row_sampler(
    tables: Sequence[Tensor], histories: Sequence[History], settings: TrainingSettings, device: str
) -> RowSampler:
    """Every model draws the same rows of a window, so their differences are not sampling noise."""
    seeds = [(settings.seed, history.window) for history in histories]
    return RowSampler(tables, settings.batch_size, seeds, device)
