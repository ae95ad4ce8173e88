"""The daily design: each hold-out hides what it says, and no hidden quote reaches a fit."""

import shutil

import numpy as np
import pandas as pd
import pytest

from skinns_cli.api import UserError, implied_volatility, load_study, price_contracts
from skinns_cli.market.ingest import panel_of
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.simulation import simulate
from skinns_cli.models.base import Needs, as_calls
from skinns_cli.pricing.black_scholes import black_scholes_delta
from skinns_cli.study.fitting import fit_model
from skinns_cli.study.folder import StudyFolder
from skinns_cli.study.settings import StudySettings
from skinns_cli.study.stored import stored_fit
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.schedule import splits_of
from tests.command import skinns

pytestmark = pytest.mark.usefixtures("without_workers")

HOLDOUTS = ["strikes", "wings", "long", "short", "few"]
DAILY = ("--set=schedule.design=daily", "--set=models=[BSM]")


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    simulate(
        folder := tmp_path_factory.mktemp("days"), "full", first="2008-03-03", last="2008-03-05"
    )
    return folder


@pytest.fixture(scope="module")
def chain(market):
    """One day as a vendor's table, with its spot."""
    quotes = pd.read_parquet(market / "opprcd2008.parquet")
    spot = pd.read_parquet(market / "secprd.parquet").set_index("date")["close"]
    quotes = quotes[quotes["date"] == quotes["date"].min()]
    return quotes.assign(spot=quotes["date"].map(spot), strike_price=quotes["strike_price"] / 1000)


def divided(chain, holdout, **schedule):
    """The settings, the panel and the split. The forwards are given, by the rate and the yield."""
    data = DataSettings(rates=0.02, dividends=0.02, side="otm")
    schedule |= {"design": "daily", "holdout": holdout}
    settings = StudySettings(data=data, schedule=schedule).for_one_day()
    settings = settings.model_copy(update={"data": data})
    panel = panel_of(chain, settings.panel_data)
    return settings, panel, splits_of(panel, settings.schedule)[1]


def sides(chain, holdout, **schedule):
    _, panel, split = divided(chain, holdout, **schedule)
    view = MarketView(panel)
    return view.history(split, Needs()).quotes, view.selected(split.tests[0])


def contracts(quotes):
    return set(zip(quotes.maturity, quotes.strike, strict=True))


def test_each_holdout_hides_what_it_says(chain):
    for holdout in HOLDOUTS:
        seen, hidden = sides(chain, holdout)
        assert len(seen) and len(hidden) and not contracts(seen) & contracts(hidden)
        days = [np.rint(quotes.maturity * 365) for quotes in (seen, hidden)]
        if holdout == "long":
            assert days[0].max() <= 91 < days[1].min()
        elif holdout == "short":
            assert days[1].max() < 60 <= days[0].min()
        elif holdout == "strikes":
            for maturity in np.unique(seen.maturity):
                listed = sorted(c for c in contracts(seen) | contracts(hidden) if c[0] == maturity)
                assert set(listed[::2]) <= contracts(seen) and set(listed[1::2]) <= contracts(
                    hidden
                )
        elif holdout == "wings":
            for quotes, is_central in ((seen, True), (hidden, False)):
                points, calls = as_calls(quotes, "call")
                delta = black_scholes_delta(points, implied_volatility(points, calls)).numpy()
                assert np.mean((np.abs(delta - 0.5) < 0.25) == is_central) > 0.95


def test_a_larger_draw_of_a_few_extends_a_smaller(chain):
    ten, fifty = (contracts(sides(chain, "few", quotes=count)[0]) for count in (10, 50))
    assert (len(ten), len(fifty)) == (10, 50) and ten < fifty


def with_hidden_altered(chain, holdout):
    """Every hidden price moves by up to a third, and one in ten becomes impossible."""
    hidden = sides(chain, holdout)[1]
    named = zip(hidden.expiry, hidden.strike, np.where(hidden.is_put, "P", "C"), strict=True)
    settled = pd.to_datetime(chain["exdate"]).to_numpy("M8[D]")
    settled = np.busday_offset(settled, 0, "backward", holidays=["2008-03-21"])
    listed = pd.MultiIndex.from_arrays([settled, chain["strike_price"], chain["cp_flag"]])
    is_hidden, random = listed.isin(list(named)), np.random.default_rng(0)
    assert is_hidden.sum() == len(hidden)
    factor = random.uniform(0.67, 1.33, len(chain)) * np.where(
        random.random(len(chain)) < 0.1, 9, 1
    )
    altered = chain.copy()
    for column in ("best_bid", "best_offer"):
        altered[column] = chain[column] * np.where(is_hidden, factor, 1)
    return altered


@pytest.mark.parametrize("holdout", HOLDOUTS)
def test_altering_the_hidden_quotes_changes_nothing_that_a_model_is_given(chain, holdout):
    seen, hidden = sides(chain, holdout)
    still_seen, altered = sides(with_hidden_altered(chain, holdout), holdout)
    assert len(altered) < len(hidden)  # so the cleaning did find some
    for name, column in vars(seen).items():
        np.testing.assert_array_equal(getattr(still_seen, name), column, err_msg=name)


@pytest.mark.parametrize("model", ["SKINN+SSVI", "Surface"])
def test_altering_the_hidden_quotes_changes_no_fit(chain, model):
    fits = []
    for quotes in (chain, with_hidden_altered(chain, "wings")):
        settings, panel, split = divided(quotes, "wings")
        tensors = fit_model(settings, model, panel, split)[1].tensors
        fits.append({name: tensor.numpy().tobytes() for name, tensor in tensors.items()})
    assert fits[0] == fits[1]


def test_a_study_scores_each_day_and_the_days_ahead_and_prices_any_of_them(market, tmp_path):
    later = ("--set=schedule.holdout=none", "--set=schedule.days_ahead=[1, 2]")
    skinns("roll", *DAILY, *later, "--data", market, "--output", tmp_path)
    losses = load_study(tmp_path).losses
    tested = zip(losses["window"], losses["horizon"], losses["date"].astype(str), strict=True)
    assert sorted(tested) == [(1, 1, "2008-03-04"), (1, 2, "2008-03-05"), (2, 1, "2008-03-05")]
    book = pd.DataFrame({"date": ["2008-03-04"], "strike": 1300, "maturity": 0.2, "side": "put"})
    by_date, by_number = (price_contracts(tmp_path, "BSM", w, book) for w in ("2008-03-04", 2))
    pd.testing.assert_frame_equal(by_date, by_number)


def test_a_variant_on_narrower_quotes_sees_no_hidden_one(market, tmp_path):
    variant = "models=[BSM, {name: Narrow, base: BSM, training.filters.min_moneyness: 0.93}]"
    skinns("roll", *DAILY, "--set", variant, "--data", market, "--output", tmp_path, "--windows=1")
    whole, narrow = (stored_fit(tmp_path, name, 1).history().quotes for name in ("BSM", "Narrow"))
    assert contracts(narrow) == contracts(whole[whole.strike / whole.spot >= 0.93])


def test_a_day_with_nothing_to_hide_has_no_score_and_is_no_failure(market, tmp_path):
    short = ("--set=schedule.holdout=long", "--set=data.filters.max_days=80")
    assert "3 fits done" in skinns("roll", *DAILY, *short, "--data", market, "--output", tmp_path)
    folder = StudyFolder.open(tmp_path)
    assert {name for name, _ in folder.fits(folder.models[0]).tables()} == {"fits"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--models=BSM,SKINN+Daily,GARCH"], r"SKINN\+Daily needs a history.*; GARCH needs the"),
        (["--models=HSV-Latest"], "HSV-Latest needs a history"),
        (["--set=sweep.schedule.design=[monthly]"], "cannot change schedule.design"),
        (["--set=schedule={design: monthly, holdout: few}"], "Only the daily design"),
    ],
)
def test_what_the_design_cannot_do_is_refused(options, message, market, tmp_path):
    with pytest.raises(UserError, match=message):
        skinns("roll", *DAILY, "--data", market, "--output", tmp_path, *options)


def test_a_study_sweeps_its_underlyings(market, tmp_path):
    data = shutil.copytree(market, tmp_path / "data")
    for path in (data / "opprcd2008.parquet", data / "secprd.parquet", data / "idxdvd.parquet"):
        table = pd.read_parquet(path)
        other = table[table["date"] != table["date"].max()].assign(secid=102480)
        pd.concat([table, other]).to_parquet(path)
    sweep, output = "--set=sweep.data.secid=[108105, 102480]", tmp_path / "output"
    skinns("roll", *DAILY, sweep, "--data", data, "--output", output)
    pooled = load_study(output).underlyings.query("metric == 'rmse'")
    assert sorted(pooled["windows"]) == [2, 3, 3]
    assert stored_fit(output, "BSM", underlying="102480").split.number == 2
