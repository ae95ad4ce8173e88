"""A model is fitted on the narrower quotes, and scored on all."""

import json

import numpy as np
import pandas as pd
import pytest

from skinns_cli.api import fit_options, price_contracts
from skinns_cli.common.errors import UserError
from skinns_cli.market.simulation import simulate
from skinns_cli.study.results.collect import collect
from tests.command import skinns

NARROW = {"preset": "liquid", "min_moneyness": 0.95, "max_days": 100}


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    simulate(folder := tmp_path_factory.mktemp("market"), first="2005-01-03", last="2005-05-13")
    return folder


def study(market, output, settings):
    changes = [word for k, v in settings.items() for word in ("--set", f"{k}={json.dumps(v)}")]
    folders = ("--data", market, "--output", output)
    skinns("roll", "--config", "solved.yaml", *folders, "--set=gradient_experiment=false", *changes)
    return collect(output)


@pytest.mark.slow
def test_the_fit_is_the_narrow_panels_and_the_scores_are_the_whole_panels(market, tmp_path):
    variant = {"name": "Narrow", "base": "BSM", "training": {"filters": NARROW}}
    both = study(market, tmp_path / "both", {"models": ["BSM", variant]})
    narrow = study(market, tmp_path / "narrow", {"models": ["BSM"], "data.filters": NARROW})
    sigma = both.parameters.set_index("model")["value"]
    assert sigma["Narrow"] == narrow.parameters["value"].item() != sigma["BSM"]
    quotes = both.losses.pivot(index="horizon", columns="model", values="quotes")
    np.testing.assert_array_equal(quotes["Narrow"], quotes["BSM"])

    book = pd.DataFrame({"date": ["2005-04-04"], "strike": [1250], "maturity": [0.25]})
    price = price_contracts(tmp_path / "both", "Narrow", 1, book)["price"].item()
    assert price == price_contracts(tmp_path / "narrow", "BSM", 1, book)["price"].item()


def test_filters_that_leave_nothing_are_refused(market, tmp_path):
    with pytest.raises(UserError, match=r"BSM, under training\.filters: No call"):
        study(market, tmp_path, {"models": ["BSM"], "training.filters.min_price": 1e6})


def test_a_table_of_quotes_is_not_filtered_silently():
    with pytest.raises(UserError, match=r"training\.filters"):
        fit_options(pd.DataFrame(), "BSM", settings={"training.filters": "liquid"})
