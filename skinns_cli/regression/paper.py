"""The paper's recipe: a fixed number of Adam steps on batches of rows."""

import torch

from skinns_cli.common.errors import UserError
from skinns_cli.estimation.network import Network, quick_start_state
from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.estimation.training import train
from skinns_cli.regression.problem import Optimum, Recipe, RegressionProblem


def train_by_adam(problem: RegressionProblem) -> Optimum:
    """Phi is held for half of the steps, since an untrained network would only drag it away."""
    settings, terms = problem.settings, problem.minibatch_terms
    network = Network([quick_start_state(problem.sizes, settings.seed)], settings.activation)
    held = {"steps": settings.steps // 2, "phi_learning_rate": 0}
    joint = {"steps": settings.steps - settings.steps // 2}
    for changes in (held, joint):
        trained = train(network, terms, settings.model_copy(update=changes), problem.parameters)
        if trained.failures[0]:
            raise UserError(
                f"The {trained.failures[0]}. Bound the parameters so that g and its gradient "
                "stay finite, or lower the learning rates."
            )
    moves = ParameterSpace(problem.parameters).split(trained.phi)
    return Optimum(network, moves, settings.steps, converged=False)


PAPER = Recipe(train_by_adam, torch.float32, most_calibrated=40)
