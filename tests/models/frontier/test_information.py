"""Each model is run by the real runner on a market whose future has been altered."""

import shutil

import numpy as np
import pandas as pd
import pytest

from skinns_cli.market.simulation import simulate
from skinns_cli.models.registry import REGISTRY
from tests.command import skinns

MODELS = [model for model in REGISTRY.values() if model.family in ("frontier", "baseline")]
TEST_MONTHS, DAY = pd.Timestamp("2005-04-01"), pd.Timestamp("2005-04-13")


def predictions(market, output):
    places = ("--data", market, "--output", output, "--jobs", 1)
    changes = ("--set", "training.steps=10", "--set", "predictions=true")
    names = ",".join(model.name for model in MODELS)
    skinns("roll", "--config", "frontier.yaml", "--models", names, *places, *changes)
    skinns("evaluate", "--output", output)
    table = pd.read_parquet(output / "results" / "predictions.parquet")
    return table.assign(date=pd.to_datetime(table["date"]))


def altered(market, folder, quotes_from, spot_from=None):
    """Dearer options and a higher VIX from one day on, and perhaps a lower index from another."""
    shutil.copytree(market, folder)
    changes = [("opprcd2005", ["best_bid", "best_offer"], quotes_from, 1.1)]
    changes += [("vix", ["vix"], quotes_from, 1.3)]
    changes += [("secprd", ["close"], spot_from, 0.99)] if spot_from else []
    for stem, columns, first, factor in changes:
        table = pd.read_parquet(folder / f"{stem}.parquet")
        table.loc[pd.to_datetime(table["date"]) >= first, columns] *= factor
        table.to_parquet(folder / f"{stem}.parquet")
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("information")
    simulate(root / "market", first="2005-01-03", last="2005-05-06")
    markets = {
        "true": root / "market",
        "test months": altered(root / "market", root / "months", TEST_MONTHS),
        "from the day": altered(root / "market", root / "day", DAY, DAY + pd.Timedelta(days=1)),
    }
    return {name: predictions(market, root / f"of {name}") for name, market in markets.items()}


def rows_of(table, model):
    return table[table["model"] == model.name]


def first_change(runs, alteration, model):
    """The first date on which any of the model's outputs differs in any digit."""
    true, other = (rows_of(runs[name], model) for name in ("true", alteration))
    keys, outputs = ["date", "expiry", "strike"], ["price", "delta"]
    assert len(true) > 1000 and true[outputs].notna().any(axis=1).all()
    np.testing.assert_array_equal(true[keys], other[keys])
    differs = (true[outputs].fillna(0).to_numpy() != other[outputs].fillna(0).to_numpy()).any(
        axis=1
    )
    return true["date"][differs].min()


def with_information(information):
    chosen = [model for model in MODELS if model.needs.information == information]
    return pytest.mark.parametrize("model", chosen, ids=lambda model: model.name)


@with_information("training")
def test_the_test_months_do_not_reach_a_frozen_model(runs, model):
    assert pd.isna(first_change(runs, "test months", model))


@with_information("closes")
def test_a_model_of_the_index_path_sees_no_quote_no_vix_and_no_later_close(runs, model):
    assert pd.isna(first_change(runs, "test months", model))
    assert first_change(runs, "from the day", model) == DAY + pd.Timedelta(days=1)


@with_information("previous_close")
def test_a_days_quotes_and_vix_are_first_used_on_the_next(runs, model):
    assert first_change(runs, "from the day", model) == pd.Timestamp("2005-04-14")
    assert first_change(runs, "test months", model) == pd.Timestamp("2005-04-04")


@with_information("today")
def test_tomorrow_does_not_reach_a_hedge(runs, model):
    assert first_change(runs, "from the day", model) == DAY


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_a_model_gives_what_it_declares(runs, model):
    rows = rows_of(runs["true"], model)
    assert set(rows["price"].notna()) == {model.prices}
    assert set(rows["delta"].notna()) == {model.hedges}
