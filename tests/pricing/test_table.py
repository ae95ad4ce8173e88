"""The table against the values that it stands in for."""

import pytest
import torch

from skinns_cli.pricing.black_scholes import black_scholes_call, implied_volatility
from skinns_cli.pricing.contracts import Contracts
from skinns_cli.pricing.fourier import FINE, fourier_call
from skinns_cli.pricing.greeks import price_and_delta
from skinns_cli.pricing.heston import heston_log_characteristic
from skinns_cli.pricing.table import Grid, Places, tabulated

GRID = Grid(0.2, 0.08, price_tolerance=1e-6, delta_tolerance=1e-4)
ROWS = 12_000


def book(whole_days=True, rows=ROWS):
    draws = torch.rand(4, rows, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    days = 7 + 358 * draws[1]
    maturity = (days.round() if whole_days else days) / 365
    moneyness = (maturity.sqrt() * (2 * draws[0] - 1.3)).exp()
    return Contracts(moneyness, maturity, 0.05 * draws[2], 0.03 * draws[3])


def heston(*values):
    names = ("v0", "theta", "kappa", "sigma", "rho")
    phi = dict(zip(names, torch.tensor(values, dtype=torch.float64), strict=True))
    return lambda contracts: fourier_call(heston_log_characteristic, contracts, phi, FINE)


def smile(volatility):
    return lambda c: black_scholes_call(c, volatility(c.log_moneyness(), c.maturity))


def counted(calls):
    """Prices and deltas, and a list of how many contracts each call asked for."""
    asked = []

    def values(contracts):
        asked.append(len(contracts.moneyness))
        return torch.stack(price_and_delta(calls, contracts))

    return values, asked


def read(values, places):
    return tabulated(values, [places]).at(places)


SURFACES = {
    "usual": heston(0.04, 0.04, 1.5, 0.3, -0.7),
    "autumn 2008": heston(0.18, 0.9, 0.3, 3.4, -0.6),
    "calm": smile(lambda k, t: 0.08 + 0.05 * (k / t.sqrt()).square()),
    "a kink in strike": smile(lambda k, t: 0.2 + 0.1 * (k + 0.1).abs()),
    "a step in maturity": smile(lambda k, t: 0.2 + 0.0002 * (t > 0.03)),
    "no price far away": smile(lambda k, t: 0.2 + 0 * (k + 1.4).sqrt()),
}


@pytest.mark.parametrize("whole_days", [True, False])
@pytest.mark.parametrize("name", SURFACES)
def test_prices_and_deltas_are_within_their_tolerances(name, whole_days):
    contracts, (values, asked) = book(whole_days), counted(SURFACES[name])
    found = read(values, Places(contracts, GRID))
    assert asked[0] < ROWS / 2 and sum(asked[1:]) < ROWS / 2
    some = slice(None, None, 1 if whole_days else 10)
    errors = (found[:, some] - values(contracts.at(some))).abs().amax(1)
    assert errors[0] < GRID.price_tolerance and errors[1] < GRID.delta_tolerance
    assert (found[0] >= contracts.forward_value().relu()).all()


def test_one_table_serves_several_sets_and_none_is_made_for_few_contracts():
    values, _ = counted(SURFACES["calm"])
    parts = [Places(book(rows=rows), GRID) for rows in (ROWS, 50, 0)]
    table = tabulated(values, parts)
    assert [table.at(part).shape for part in parts] == [(2, ROWS), (2, 50), (2, 0)]
    assert tabulated(values, parts[1:]) is None


def test_a_relative_tolerance_keeps_the_volatility_of_tiny_prices():
    contracts, (values, _) = book(), counted(smile(lambda k, t: 0.15))
    found = read(values, Places(contracts, GRID._replace(least_price=1e-12)))
    is_priced = values(contracts)[0] - contracts.forward_value().relu() > 1e-11
    assert (implied_volatility(contracts, found[0])[is_priced] - 0.15).abs().max() < 1e-4


def test_rows_that_will_be_inverted_keep_even_the_tiniest_price():
    contracts, (values, asked) = book(), counted(smile(lambda k, t: 0.05))
    rows = (contracts.log_moneyness() > 0).nonzero()[::20, 0]
    found = read(values, Places(contracts, GRID, rows))
    assert sum(asked[1:]) < ROWS / 10
    assert (implied_volatility(contracts, found[0])[rows] - 0.05).abs().max() < 1e-5
