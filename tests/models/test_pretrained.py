"""The models that use pre-trained networks, on small markets whose prices are known."""

import numpy as np
import pytest
import torch

from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.knowledge.surrogate import HESTON_BOX, surrogate_inputs
from skinns_cli.market.quotes import Quotes
from skinns_cli.models.base import Fit, History, contracts_of, parity_gap, prices_of
from skinns_cli.models.registry import REGISTRY
from skinns_cli.models.settings import ModelSettings, OptionTraining
from skinns_cli.pricing.black_scholes import black_scholes_call
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.heston import heston_call
from skinns_cli.study.planning.catalogue import ModelSpec
from skinns_cli.surrogates.cache import train_surrogate
from skinns_cli.surrogates.settings import SurrogateSettings
from skinns_cli.surrogates.surfaces import mesh

SMALL = SurrogateSettings(heston_labels=60_000, steps=900, surfaces=3000, autoencoder_steps=900)
HESTON = {"v0": 0.09, "theta": 0.07, "kappa": 3.0, "sigma": 0.7, "rho": -0.7}


def build(name, side="call", form="decoder"):
    for surrogate in REGISTRY[name].needs.surrogates:
        train_surrogate(surrogate, SMALL)
    settings = ModelSettings(
        training=OptionTraining(batch_size=128, collocation_strikes=12, collocation_maturities=6),
        surrogates=SMALL.model_copy(update={"autoencoder_form": form}),
    )
    spec = ModelSpec(name, settings, side)
    return spec.model(), spec.context()


def market(side="call", volatility=None, window=1, **parent):
    """Heston's prices, or Black-Scholes' at `volatility`. `parent` alters SKINN+HSV's phi."""
    random, ones = np.random.default_rng(window), np.ones(1200)
    days = np.full(1200, np.datetime64("2010-01-04"))
    terms = (random.uniform(0.8, 1.2, 1200), np.sort(random.integers(2, 50, 1200)) / 52)
    columns = (*terms, 0.03 * ones, 0.02 * ones)
    contracts = Contracts(*map(torch.tensor, columns))
    calls = heston_call(*contracts, **HESTON)
    if volatility:
        calls = black_scholes_call(contracts, volatility)
    mid = (calls + parity_gap(contracts, side)).numpy()
    quotes = Quotes(days, days, columns[0], ones, *columns[1:], mid, mid, ones, ones)
    phi = torch.tensor(list((HESTON | parent).values()), dtype=torch.float64)
    return History(window, quotes, parents={"SKINN+HSV": Fit({"phi": phi})})


def error_in_basis_points(built, history):
    model, context = built
    (fit,) = model.fit([history], context)
    assert not fit.failure
    price = model.predict(fit, contracts_of(history.quotes), context).price
    return 1e4 * float((price - prices_of(history.quotes)).square().mean().sqrt()), fit


def test_the_models_have_the_papers_sizes():
    counts = {"DSNN-HSV": 5, "DSNN-NASV": 6, "AE-BSM": 2, "AE-MIX": 50}
    assert {name: REGISTRY[f"SKINN+{name}"].parameter_count for name in counts} == counts
    table = [REGISTRY[f"TLNN+HSV{number}"].network for number in range(1, 5)]
    assert [(row["frozen_layers"], row["steps"]) for row in table] == [
        (0, 6),
        (4, 6),
        (4, 100),
        (4, 500),
    ]
    assert {(row["layers"], row["learning_rate"]) for row in table} == {(6, 6e-6)}


def test_a_surrogate_skinn_recovers_the_variance():
    error, fit = error_in_basis_points(build("SKINN+DSNN-HSV"), market())
    assert error < 20
    assert fit.tensors["phi"][0] == pytest.approx(HESTON["v0"], rel=0.25)


def test_a_surrogates_inputs_stop_at_the_edge_of_its_box():
    space = ParameterSpace(HESTON_BOX)
    phi = space.split(space.start[None])
    log_moneyness = torch.tensor([[[-20.0, -40.0]]])
    near, far = (surrogate_inputs(log_moneyness, torch.tensor([[[t]]]), phi)[0] for t in (1.2, 5))
    assert torch.equal(near, far) and torch.equal(far[..., 0], far[..., 1])


@pytest.mark.parametrize("side", ["call", "put"])
def test_the_learned_code_decodes_to_the_markets_surface(side):
    model, context = built = build("SKINN+AE-BSM", side)
    _, fit = error_in_basis_points(built, market(side, volatility=0.35))
    points = mesh(torch.full((1, 1, 1), 0.01))
    decoded = model.theory(context).price(
        points, {"code": fit.tensors["phi"].float().view(1, 1, 2)}
    )
    gaps = [(decoded - black_scholes_call(points, v)).square().mean() for v in (0.32, 0.35, 0.38)]
    assert gaps[1] == min(gaps)


@pytest.mark.parametrize("side", ["call", "put"])
def test_the_whole_autoencoder_has_no_phi_and_guides_beyond_the_quotes(side):
    (model, context), history = build("SKINN+AE-BSM", side, "whole"), market(side, volatility=0.35)
    assert model.parameter_count == 0
    assert model.settings != build("SKINN+AE-BSM", side)[0].settings
    far = Contracts(*torch.tensor([[0.5, 1.5], [0.3, 0.3], [0.03, 0.03], [0.02, 0.02]]).double())
    exact = black_scholes_call(far, 0.35) + parity_gap(far, side)
    guided, plain = (
        (each.predict(each.fit([history], context)[0], far, context).price - exact).abs().max()
        for each in (model, build("NN", side)[0])
    )
    assert guided < plain / 2


def test_the_decoder_of_a_surfaces_code_is_the_whole_autoencoder():
    model, context = build("SKINN+AE-BSM")
    theory, points = model.theory(context), mesh(torch.full((1, 1, 1), 0.01))
    decoded = theory.price(points, {"code": theory.weights["start"].view(1, 1, 2)})
    rebuilt = theory.reconstructor(points)(black_scholes_call(points, 0.2))
    torch.testing.assert_close(decoded, rebuilt)
    with pytest.raises(ValueError, match="own mesh"):
        theory.pricer(Contracts(*(field[:, :3] for field in points)))


@pytest.mark.parametrize("side", ["call", "put"])
def test_the_untuned_surrogate_prices_and_hedges_like_heston(side):
    (model, context), history = build("DSNN+HSV", side), market(side)
    error, fit = error_in_basis_points((model, context), history)
    assert error < 8
    contracts = contracts_of(history.quotes)
    up, down = (
        spot * model.predict(fit, contracts._replace(moneyness=contracts[0] / spot), context).price
        for spot in (1.0001, 0.9999)
    )
    delta = model.predict(fit, contracts, context).delta
    assert (delta - (up - down) / 0.0002).abs().quantile(0.75) < 1e-4  # the rest may span a kink


@pytest.mark.parametrize("side", ["call", "put"])
def test_tuning_mends_a_wrong_phi_and_spares_the_frozen_layers(side):
    history = market(side, v0=0.08)
    untuned, _ = error_in_basis_points(build("DSNN+HSV", side), history)
    tuned, fit = error_in_basis_points(build("TLNN+HSV4", side), history)
    assert tuned < 0.7 * untuned
    assert {name[-1] for name in fit.tensors if name != "phi"} == {"4", "5", "6"}


def test_phi_is_clamped_into_the_box_and_windows_do_not_mix():
    (model, context), first = build("TLNN+HSV1"), market()
    fits = [model.fit([first, market(window=2, kappa=kappa)], context) for kappa in (45.0, 1.0)]
    assert fits[0][1].tensors["phi"][2] == 20
    torch.testing.assert_close(fits[0][0].tensors, fits[1][0].tensors, rtol=0, atol=0)
