from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skinns_cli.common.errors import UserError
from skinns_cli.evaluation import paper
from skinns_cli.evaluation.evaluate import evaluate
from skinns_cli.evaluation.parameters import calibrated_counterparts
from skinns_cli.evaluation.results import read_results
from skinns_cli.evaluation.settings import EvaluationSettings
from tests.evaluation import oracles
from tests.evaluation.synthetic import (
    FRONTIER,
    HESTON_STUDY,
    synthetic_study,
    with_converged,
    with_failures,
    with_intervals,
    with_sweep,
)

CLAIMED = (*HESTON_STUDY, "TLNN+HSV4")


def evaluated(study, folder, **settings):
    evaluate(study, folder, EvaluationSettings(**settings))
    return read_results(folder)


def series(study, model, metric="rmse", horizon=2):
    rows = study.losses.query("model == @model and horizon == @horizon")
    return rows.set_index("window")[metric]


@pytest.fixture(scope="module")
def study():
    complete = synthetic_study((*CLAIMED, *FRONTIER), 40)
    return with_intervals(with_sweep(with_failures(complete, "HSV", [5, 6]), {"10": 2}))


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.fixture(scope="module")
def results(study, folder):
    return evaluated(study, folder)


def test_the_promised_files_have_the_promised_columns(study, results, folder):
    promised = {
        "losses": "model window horizon quotes rmse hedge_error mshe",
        "parameters": "model window parameter value std_error",
        "training": "model window rmse objective iterations converged",
        "comparisons": "test metric horizon row column statistic p_value lags",
    }
    for name, columns in promised.items():
        assert set(columns.split()) <= set(pd.read_csv(folder / f"{name}.csv"))
    stored = pd.read_csv(folder / "parameters.csv")
    assert stored["value"].to_numpy() == pytest.approx(study.parameters["value"], rel=1e-14)
    assert "\nSKINN+HSV,1,1," in (folder / "losses.csv").read_text()
    assert set(pd.read_csv(folder / "comparisons.csv")["data"]) == {"simulated"}


@pytest.mark.parametrize(
    ("metric", "power"), [("rmse", 2), ("rmse_volatility", 2), ("hedge_error", 2), ("mshe", 1)]
)
def test_comparisons_use_the_windows_both_models_have(study, results, metric, power):
    tests = results.comparisons.set_index(["test", "metric", "horizon", "row", "column"])
    row = series(study, "HSV", metric)
    column = series(study, "NN", metric)[row.index]
    differences = column**power - row**power
    found = tests.loc["dm", metric, 2, "HSV", "NN"]
    assert found["statistic"] == pytest.approx(oracles.diebold_mariano(differences, 4))
    assert found["statistic"] < 0 and (found["favours"], found["windows"]) == ("column", 38)
    assert tests.loc["dm", metric, 2, "NN", "HSV"]["statistic"] == -found["statistic"]
    assert tests.loc["dm", metric, 2, "NN", "BSM"]["windows"] == 40
    found = tests.loc["wilcoxon", metric, 2, "HSV", "NN"]
    assert found["statistic"] == oracles.positive_rank_sum(differences)


def test_every_ordered_pair_is_there_and_holm_counts_each_once(results):
    tests = results.comparisons.query("test == 'dm' and horizon == 1")
    sizes = {"rmse": 72, "rmse_volatility": 72, "hedge_error": 110, "mshe": 110}
    assert tests.groupby("metric").size().to_dict() == sizes
    for half in ("row < column", "row > column"):
        pairs = tests.query(f"metric == 'rmse' and {half}")
        expected = oracles.holm(list(pairs["p_two_sided"]))
        assert pairs["p_holm"].to_numpy() == pytest.approx(expected)


def test_ranks_and_confidence_sets_stay_within_an_information_set(study, results):
    levels = results.levels.query("era == 'all' and horizon == 2").set_index(["metric", "model"])
    best = levels[levels["in_confidence_set"]]
    assert list(best.loc["rmse"].index) == ["SKINN+Latest", "SKINN+Daily"]
    assert list(best.loc["mshe"].index) == ["SKINN+Latest", "SKINN+Daily", "SKINN+Hedge"]
    assert set(best["rank"]) == {1}
    assert "HullWhite" not in levels.loc["rmse"].index
    assert levels.at[("rmse", "NN"), "mean"] == pytest.approx(
        series(study, "NN").drop([5, 6]).mean()
    )


def test_a_model_with_few_windows_is_not_ranked_and_costs_the_others_none(tmp_path):
    study = with_failures(synthetic_study(), "SKINN+HSV", range(4, 25))
    levels = evaluated(study, tmp_path).levels.query("era == 'all' and metric == 'rmse'")
    assert set(levels.dropna(subset="rank")["windows"]) == {24}
    assert set(levels.loc[levels["rank"].isna(), "model"]) == {"SKINN+HSV"}


def test_eras_follow_the_test_month(study, results):
    late = series(study, "NN").loc[13:]  # window 13 trains on September-November 2007
    levels = results.levels.set_index(["model", "metric", "horizon", "era"])
    assert levels.at[("NN", "rmse", 2, "2008-2010"), "mean"] == pytest.approx(late.mean())
    assert levels.at[("NN", "rmse", 1, "2008-2010"), "windows"] == len(late) - 1
    tests = results.comparisons_by_era.set_index(["metric", "horizon", "era", "row", "column"])
    found = tests.loc["rmse", 2, "2008-2010", "NN", "SKINN+Daily"]
    daily = series(study, "SKINN+Daily").loc[13:]
    assert found["statistic"] == pytest.approx(oracles.diebold_mariano(daily**2 - late**2, 4))
    assert not found["same_information"]
    heston = series(study, "SKINN+HSV").loc[13:]
    assert tests.at[("rmse", 2, "2008-2010", "NN", "SKINN+HSV"), "statistic"] == pytest.approx(
        oracles.diebold_mariano(heston**2 - late**2, 4)
    )


def test_the_volatility_error_has_its_own_ranking_and_confidence_set(tmp_path):
    study = synthetic_study(["NN", "SKINN+BSM"], 14)
    study.losses.loc[study.losses["model"] == "NN", "rmse_volatility"] /= 2
    best = evaluated(study, tmp_path).levels.query("in_confidence_set and horizon == 1")
    best = best.set_index("metric")["model"]
    assert (best["rmse"], best["rmse_volatility"]) == ("SKINN+BSM", "NN")


def test_a_period_keeps_only_its_test_months_at_each_horizon(study, tmp_path):
    results = evaluated(study, tmp_path, start=2008, end=date(2009, 3, 15))
    kept = results.losses.groupby("horizon")["window"].agg(["min", "max"])
    assert kept.to_numpy().tolist() == [[14, 28], [13, 27]]
    skinn, network = (series(study, name).loc[13:27] for name in ("SKINN+HSV", "NN"))
    test = results.comparisons.set_index(["test", "metric", "horizon", "row", "column"])
    assert test.at[("dm", "rmse", 2, "NN", "SKINN+HSV"), "statistic"] == pytest.approx(
        oracles.diebold_mariano(skinn**2 - network**2, 3)
    )
    for frame in (results.regressions, results.sweep, results.bucket_levels, results.levels):
        assert set(frame["windows"]) >= {15} and frame["windows"].max() == 15
    assert set(results.fits["status"]) == {"done"}


@pytest.mark.parametrize(
    ("period", "says"),
    [
        ({"start": "2008-13"}, "such as 2008, 2008-09"),
        ({"end": 2008.1}, "such as 2008, 2008-09"),
        ({"start": 2009, "end": "2008-5"}, "start is 2009-01, which is after end, 2008-05"),
        ({"start": 2015}, "tested from 2006-12 to 2010-04"),
    ],
)
def test_an_impossible_period_is_refused(study, tmp_path, period, says):
    with pytest.raises((UserError, ValueError), match=says):
        evaluated(study, tmp_path, **period)


def test_buckets_pool_squared_errors(study, results):
    found = results.bucket_levels.query("model == 'NN' and metric == 'rmse' and horizon == 2")
    expected = np.sqrt((series(study, "NN").drop([5, 6]) ** 2).mean())
    assert found["value"].to_numpy() == pytest.approx([expected] * 4)
    assert list(found["bucket"]) == ["below 0.97", "0.97-1.03", "to 90 days", "over 90 days"]


def test_regressions_pair_each_window_with_the_right_vix(study, results):
    slopes = results.regressions.query("term == 'slope' and group == 'all' and not controlled")
    slopes = slopes.set_index(["model", "horizon", "parameter"])["coefficient"]
    vix = study.windows.set_index("window")[["vix_1", "vix_2"]] / 100
    gain = series(study, "SKINN+BSM") - series(study, "NN")
    assert slopes["SKINN+BSM", 2, ""] == pytest.approx(stats.linregress(vix["vix_2"], gain).slope)
    kappa = study.parameters.query("model == 'HSV' and parameter == 'kappa'")
    expected = stats.linregress(kappa["value"], vix["vix_1"].drop([5, 6]))
    assert slopes["HSV", 1, "kappa"] == pytest.approx(expected.slope)


def test_steps_skip_windows_that_are_not_consecutive(study, results):
    steps = results.parameter_steps.query("model == 'SKINN+HSV' and method == 'learned'")
    assert set(range(2, 41)) - set(steps["window"]) == {5, 6, 7}
    phi = study.parameters.query("model == 'SKINN+HSV'")["value"].to_numpy().reshape(40, 5)
    assert steps["step"].iloc[0] == pytest.approx(np.linalg.norm(phi[1] - phi[0]))


def test_a_sweep_is_measured_against_its_own_baseline(study, results):
    runs = results.sweep.query("model == 'SKINN+BSM' and metric == 'rmse' and horizon == 2")
    skinn, network = (series(study, name).drop([5, 6]).mean() for name in ("SKINN+BSM", "NN"))
    assert list(runs["choice"]) == ["", "10"]
    assert runs["change"].to_numpy() == pytest.approx(np.array([1, 2]) * skinn / network - 1)
    assert list(np.sign(runs["statistic"])) == [-1, 1]


def test_sweeps_are_compared_on_the_same_test_months(tmp_path):
    study = with_sweep(synthetic_study(["NN", "SKINN+BSM"], 30), {"12": 1.32, "33": 1})
    sweep = study.sweep
    # Longer training starts the tests later, under the same window numbers.
    later = sweep["value"].map({"": 0, "12": 9, "33": 0})
    sweep = sweep.assign(window=sweep["window"] - later).query("window > 0")
    sweep.loc[sweep["value"] == "33", "test_month"] += pd.DateOffset(months=30)
    runs = evaluated(replace(study, sweep=sweep), tmp_path).sweep
    runs = runs.query("model == 'SKINN+BSM' and metric == 'rmse' and horizon == 2")
    errors = series(study, "SKINN+BSM")
    expected = [errors.loc[10:].mean(), 1.32 * errors.loc[10:].mean(), errors.mean()]
    assert list(runs["mean"]) == pytest.approx(expected)
    assert list(runs["shared_months"]) == [True, True, False]


def test_underlyings_keep_their_own_months_and_are_pooled_month_by_month(tmp_path):
    study = with_sweep(synthetic_study(["NN", "SKINN+BSM"], 14), {"A": 2, "SPX": 1}, "data.secid")
    study = replace(study, sweep=study.sweep.query("value != 'A' or window > 4"))
    results = evaluated(study, tmp_path)
    rows = results.underlyings.query("model == 'SKINN+BSM' and metric == 'rmse' and horizon == 2")
    skinn, network = series(study, "SKINN+BSM"), series(study, "NN")
    pooled = skinn * np.where(skinn.index > 4, 1.5, 1)
    assert list(rows["underlying"]) == ["A", "SPX", ""] and results.sweep.empty
    assert list(rows["mean"]) == pytest.approx([2 * skinn[4:].mean(), skinn.mean(), pooled.mean()])
    expected = oracles.diebold_mariano(pooled**2 - network**2, 3)
    assert rows["statistic"].iloc[-1] == pytest.approx(expected)


def test_a_skinn_is_set_beside_the_calibration_of_the_same_quotes_and_loss_or_none():
    models = synthetic_study(["HSV", "SKINN+HSV"], 1).models
    narrow = models.assign(model=models["model"] + " narrow", custom=True, fitted_on="{...}")
    vega = models.tail(1).assign(model="vega", loss="vega")
    assert calibrated_counterparts(pd.concat([models, narrow, vega])) == {
        "SKINN+HSV": "HSV",
        "SKINN+HSV narrow": "HSV narrow",
    }


def test_a_loss_that_narrows_as_vix_rises_is_no_gain(tmp_path):
    study = synthetic_study(["NN", "SKINN+BSM"], 40)
    losses = study.losses.copy()
    network = losses.loc[losses["model"] == "NN", "rmse"].to_numpy()
    losses.loc[losses["model"] != "NN", "rmse"] = network + 0.1 * network.mean() ** 2 / network
    claim = evaluated(replace(study, losses=losses), tmp_path).scorecard.iloc[3]
    assert claim["verdict"] == "fails" and "1 more are negative" in claim["ours"]


def test_claims_that_are_true_by_construction_hold(study, results):
    assert list(results.scorecard["verdict"]) == ["holds"] * 7
    means = study.losses.query("horizon == 2").groupby("model")["rmse"].mean()
    gains = 1 - means[["SKINN+BSM", "SKINN+HSV"]] / means["NN"]
    assert results.scorecard["measure"].iloc[0] == pytest.approx(gains.median())


def test_claims_that_are_false_by_construction_fail(tmp_path):
    study = synthetic_study(CLAIMED, 40)
    losses, parameters = study.losses.copy(), study.parameters.copy()
    losses.loc[losses["model"].str.startswith("SKINN"), ["rmse", "hedge_error"]] *= 2
    learned = parameters["model"].str.startswith("SKINN")
    parameters.loc[learned, "value"] = (-1.0) ** parameters.loc[learned, "window"]
    results = evaluated(replace(study, losses=losses, parameters=parameters), tmp_path)
    assert list(results.scorecard["verdict"]) == ["fails"] * 7


def test_a_gain_within_chance_and_parameters_that_only_echo_vix_are_no_support(tmp_path):
    study = synthetic_study(["NN", "SKINN+HSV"], 40)
    means = study.losses.query("horizon == 2").groupby("model")["rmse"].mean()
    study.losses.loc[study.losses["model"] == "NN", "rmse"] *= 1.002 * means.iloc[1] / means["NN"]
    today = study.parameters["window"].map(study.windows.set_index("window")["vix_last"])
    study.parameters["value"] = today + np.random.default_rng(0).normal(size=len(today))
    claims = evaluated(study, tmp_path).scorecard
    assert claims["measure"].iloc[0] > 0 and claims["measure"].iloc[6] == 1
    assert list(claims["verdict"].iloc[[0, 6]]) == ["fails", "not beyond VIX"]


def test_a_small_gain_and_parameters_that_barely_move_hold_only_partly(tmp_path):
    study = synthetic_study(count=40)
    losses, parameters = study.losses.copy(), study.parameters.copy()
    losses.loc[losses["model"].str.startswith("SKINN"), "rmse"] *= 1.19
    learned = parameters["model"].str.startswith("SKINN")
    parameters.loc[learned, "value"] = 0.3 + 1e-4 * (-1.0) ** parameters.loc[learned, "window"]
    results = evaluated(replace(study, losses=losses, parameters=parameters), tmp_path)
    assert list(results.scorecard["verdict"].iloc[[0, 4, 5]]) == ["partly", "not tested", "partly"]


@pytest.mark.parametrize(
    ("noise", "verdict", "says"),
    [(0, "holds", "Converged: "), (1, "partly", "Converged: "), (None, "partly", "No converged")],
)
def test_under_the_papers_recipe_steadiness_must_hold_once_converged(
    noise, verdict, says, tmp_path
):
    study = synthetic_study(["HSV", "SKINN+HSV"], 40, recipe="paper")
    study = study if noise is None else with_converged(study, noise)
    results = evaluated(study, tmp_path)
    claim = results.scorecard.iloc[5]
    assert claim["verdict"] == verdict and says in claim["ours"]
    if noise:
        kappa = study.parameters.query("model == 'SKINN+HSV' and parameter == 'kappa'")
        expected = stats.linregress(kappa["converged_value"], study.windows["vix_1"] / 100).slope
        found = results.converged_regressions.query("parameter == 'kappa' and term == 'slope'")
        assert found["coefficient"].iloc[0] == pytest.approx(expected)
        assert "Converged: " in results.scorecard["ours"].iloc[6]


def test_odd_names_stay_text_and_come_back_as_written(tmp_path):
    names = ["=1+1", "-2", "@A", "'=x", "NA", "007", 'a,"b"', "S&P_1 50%", "NN"]
    results = evaluated(synthetic_study(names, 4), tmp_path)
    assert list(results.models["model"]) == names
    for name in ("losses", "parameters"):
        written = pd.read_csv(tmp_path / f"{name}.csv", keep_default_na=False)["model"].unique()
        assert list(written[:8]) == ["'=1+1", "'-2", "'@A", "''=x", *names[4:8]]


def test_densities_come_from_the_papers_crisis_in_tenor_major_order(tmp_path):
    study = synthetic_study(["SKINN+MOPA"], 6, "2008-06")
    densities = evaluated(study, tmp_path).densities.query("window == 3 and tenor == 0.2")
    fitted = study.parameters.query("window == 3 and 'q_0200' < parameter <= 'q_0400'")
    assert densities["probability"].to_numpy() == pytest.approx(fitted["value"])
    assert list(densities["state"].iloc[[0, -1]]) == [0.5, 1.5]


def test_a_mistyped_baseline_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(UserError, match=r"evaluation\.baseline is 'bsm'.*Did you mean 'BSM'"):
        evaluate(synthetic_study(paper.STRUCTURAL, 3), tmp_path, EvaluationSettings(baseline="bsm"))
    assert not list(tmp_path.iterdir())


def test_missing_or_damaged_results_name_the_file_and_the_remedy(tmp_path):
    with pytest.raises(UserError, match="skinns evaluate"):
        read_results(tmp_path)
    evaluated(synthetic_study(count=3), tmp_path)
    (tmp_path / "levels.csv").write_text("model;mean\nNN;1\n")
    with pytest.raises(UserError, match=r"levels\.csv.*skinns evaluate"):
        read_results(tmp_path)
