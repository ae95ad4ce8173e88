"""Every study's use of a GPU, on a stand-in. It shows where tensors are, but not CUDA's speed."""

import numpy as np
import pytest
import torch

from skinns_cli.estimation import training
from skinns_cli.market.ingest import ingest
from skinns_cli.market.panel import Panel
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.simulation import simulate
from skinns_cli.models.base import Fit
from skinns_cli.models.neural import Neural
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings
from skinns_cli.portfolio.fitting import fit as fit_portfolios
from skinns_cli.study.planning.catalogue import ModelSpec
from skinns_cli.study.scoring.assessment import assess
from skinns_cli.study.settings import ScheduleSettings
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.schedule import splits_of
from skinns_cli.surrogates.cache import train_surrogate
from tests.models.test_registry import SURROGATES
from tests.portfolio import stocks
from tests.pretend_gpu import PretendGpu

pytestmark = pytest.mark.slow

NETWORKS = [name for name, model in REGISTRY.items() if isinstance(model, Neural)]
OTHERS = [
    n for n, m in REGISTRY.items() if n not in NETWORKS and m.configured(ModelSettings()).network
]
SOLVED, PAPER = {"max_quotes": 400, "max_iterations": 3}, {"steps": 3, "batch_size": 32}
ONE_DAY = SOLVED | {"loss": "vega", "collocation": "standard"}


@pytest.fixture
def gpu(monkeypatch):
    def step_by_step(step, count, _):
        for _ in range(count):
            step()

    monkeypatch.setattr(training, "_replay", step_by_step)
    return PretendGpu()


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    simulate(folder / "data", first="2005-01-03", last="2005-06-30")
    ingest(DataSettings(source=folder / "data"), folder / "panel")
    return MarketView(Panel(folder / "panel"))


def losses(market, name, settings, design, device):
    spec = ModelSpec(name, ModelSettings(training=settings, surrogates=SURROGATES), "call")
    model, splits = (
        spec.model(),
        list(splits_of(market.panel, ScheduleSettings(design=design)).values())[:2],
    )
    for surrogate in model.needs.surrogates:
        train_surrogate(surrogate, spec.settings.surrogates)
    context, histories = spec.context(device), [market.history(s, model.needs) for s in splits]
    for history in histories:
        for parent in model.needs.parents:
            starts = [parameter.start for parameter in REGISTRY[parent].knowledge.parameters]
            history.parents[parent] = Fit({"phi": torch.tensor(starts, dtype=torch.float64)})
    fit = model.fit(histories, context)[1]
    assert not fit.failure
    assert all(tensor.is_cpu for tensor in fit.tensors.values())
    table = assess(model, context, fit, histories[1], splits[1], market)["losses"]
    return np.concatenate([table["rmse"], table["mshe"]])


@pytest.mark.parametrize(
    ("name", "settings", "design"),
    [
        *((name, settings, "monthly") for name in NETWORKS for settings in (SOLVED, PAPER)),
        *((name, PAPER, "monthly") for name in OTHERS),
        *((name, ONE_DAY, "daily") for name in ("NN", "SKINN+HSV", "SKINN+SSVI")),
        *(
            ("SKINN+BSM", settings | change, "monthly")
            for settings in (SOLVED, PAPER)
            for change in (
                {"lambda": "forward"},
                {"lambda": "variance-ratio", "loss": "vega"},
                {"phi": "calibrated", "features": "trend"},
            )
        ),
    ],
)
def test_a_model_is_fitted_and_scored_as_on_the_cpu(market, gpu, name, settings, design):
    with gpu:
        found = losses(market, name, settings, design, "cuda")
    assert gpu.calls
    np.testing.assert_allclose(found, losses(market, name, settings, design, "cpu"), rtol=1e-3)


@pytest.mark.parametrize("days", [8, "full"])
def test_a_portfolio_is_fitted_as_on_the_cpu(gpu, days):
    settings, prices = stocks.market(
        {"simulation.months": 13, "training": {"steps": 3, "days": days}}
    )
    samples = stocks.samples_of(prices, settings)
    with gpu:
        (found,) = fit_portfolios(
            samples, [0], 1, 10.0, settings.model_copy(update={"device": "cuda"})
        )
    assert gpu.calls
    np.testing.assert_allclose(
        found.weights, fit_portfolios(samples, [0], 1, 10.0, settings)[0].weights
    )


def test_the_stand_in_refuses_what_a_gpu_would(gpu):
    with gpu:
        there, here = torch.ones(3, device="cuda") * torch.tensor(2.0), torch.ones(3)
        assert (there.cpu() + here).tolist() == [3, 3, 3]
        assert there[torch.tensor([0])].is_cuda
        for mistake in (there.numpy, lambda: there + here, lambda: here[there.long()]):
            with pytest.raises((TypeError, RuntimeError)):
                mistake()
