import re
import shutil
import subprocess
import sys
from dataclasses import fields, replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

from skinns_cli.evaluation import paper
from skinns_cli.evaluation.evaluate import evaluate
from skinns_cli.evaluation.results import read_results
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.report import wording
from skinns_cli.report.answer import answers
from skinns_cli.report.build import build_report
from skinns_cli.report.drawing import DASHES
from skinns_cli.report.figures import errors, parameters
from skinns_cli.report.latex import escape
from skinns_cli.report.tables import pairwise, regressions, sweep
from tests.evaluation.synthetic import (
    FRONTIER,
    OTHERS,
    synthetic_study,
    with_converged,
    with_failures,
    with_intervals,
    with_sweep,
)

ODD_NAMES = ("S&P_1 50%", "<b>", "=1+1", "[1] $x^$ é")


slow = partial(pytest.param, marks=pytest.mark.slow)


def reported(study, folder):
    evaluate(study, folder / "results", EvaluationSettings())
    return build_report(folder / "results", folder / "report").read_text(encoding="utf-8")


def everything(windows, first_month):
    names = (*paper.ALL_MODELS, *FRONTIER, *OTHERS, *ODD_NAMES)
    study = with_converged(synthetic_study(names, windows, first_month, recipe="paper"), 0.05)
    study.models.loc[study.models["model"] == "<b>", "recipe"] = "solved"
    limit = '"training.filters.min_days": "30"'
    changes = [f'{{{limit}, "training.lambda": "10"}}', f"{{{limit}}}"]
    study.models.loc[study.models["model"] == "=1+1", ["changes", "fitted_on"]] = changes
    fits = study.training
    fits["fixed_steps"] = fits["model"] == "NN"
    fits["converged"] = ~fits["fixed_steps"] & ~((fits["model"] == "HSVJ") & (fits["window"] < 4))
    return with_intervals(with_sweep(with_failures(study, "HSV", [3, 4, 9]), {"0.1": 1.1}))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    reported(everything(30, "2006-09"), folder)
    return folder


@pytest.fixture(scope="module")
def page(folder):
    return (folder / "report/index.html").read_text(encoding="utf-8")


def test_every_table_and_figure_of_the_paper_is_written(folder, page):
    for number in (*range(1, 17), *range(18, 24)):
        for suffix in ("tex", "csv"):
            assert (folder / f"report/tables/table_{number:02}.{suffix}").is_file()
    for number in range(6, 15):
        assert (folder / f"report/figures/figure_{number:02}.pdf").read_bytes()[:4] == b"%PDF"
        assert (folder / f"report/figures/figure_{number:02}.png").read_bytes()[1:4] == b"PNG"
    assert "Every table and figure was made" in page


def test_simulated_data_is_declared_everywhere(folder, page):
    assert "Simulated data." in page
    for path in (folder / "report/tables").glob("*.csv"):
        assert set(pd.read_csv(path)["data"]) == {"simulated"}
        latex = path.with_suffix(".tex").read_text()
        assert latex.count("(simulated data)") == latex.count(r"\begin{table}")


def test_table_3_is_the_papers_layout_filled_from_the_comparisons(folder):
    table = pd.read_csv(folder / "report/tables/table_03.csv").set_index(["panel", "row"])
    tests = pd.read_csv(folder / "results/comparisons.csv")
    tests = tests.query("test == 'dm' and metric == 'rmse' and horizon == 2")
    expected = tests.pivot(index="row", columns="column", values="statistic")
    benchmarks, skinns = [*paper.STRUCTURAL, *paper.NETWORKS], list(paper.MAIN_SKINNS)
    assert list(table.columns[:16]) == benchmarks + skinns
    upper = table.loc["Panel (A)", benchmarks].to_numpy()
    assert (np.isfinite(upper) == np.triu(np.ones((8, 8)), 1)).all()
    lower = table.loc["Panel (B)", skinns].to_numpy()
    assert lower == pytest.approx(expected.loc[benchmarks, skinns].to_numpy())
    assert {"'=1+1", "SKINN+Latest", "Boosting"} <= set(table)
    assert not {"SKINN+Daily", "GARCH", "SKINN+SABR", "TLNN+HSV1"} & set(table)
    note = table["note"].iloc[0]
    for fact in ("negative number favours the column", "27 to 30", "3 to 4 lags", "HSV 3", "10%"):
        assert fact in note


def test_captions_name_the_sample_and_only_the_papers_tables_lean_on_the_paper(folder):
    sample = "Simulated index calls, test months December 2006 to June 2009, paper recipe"
    sample += " (solved recipe for <b>)"
    for path in (folder / "report/tables").glob("*.csv"):
        caption, note = pd.read_csv(path).loc[0, ["caption", "note"]]
        assert sample in caption and escape(caption) in path.with_suffix(".tex").read_text()
        if not path.stem.startswith(("table_", "scorecard")):
            assert not re.search(
                r"the paper(?! recipe)|equation|Table \d|CSV", note, re.IGNORECASE
            ), path.stem
            assert ("RMSE is" in note) == ("RMSE" in path.read_text()), path.stem


def test_tables_say_how_forwards_were_made_and_how_long_a_hedge_is_held(folder):
    results = read_results(folder / "results")
    panel = results.panel | {"side": "otm", "forward": "parity", "holding_days": 5}
    results = replace(results, panel=panel, evaluation=EvaluationSettings(underlying="NIFTY"))
    assert wording.caption(results).startswith("NIFTY out-of-the-money options at forwards from")
    american = replace(results, panel=panel | {"exercise": "american"})
    assert wording.caption(american).startswith("NIFTY American out-of-the-money options")
    assert "held for 5 trading days" in pairwise.main_matrix(results, "dm", "mshe", 1).note


def test_two_sided_stars_need_twice_the_evidence(folder):
    results = read_results(folder / "results")
    tests = results.comparisons.assign(p_value=0.03, p_two_sided=0.06)
    for stars, mark in {"paper": "**", "two-sided": "*"}.items():
        chosen = replace(results, comparisons=tests, evaluation=EvaluationSettings(stars=stars))
        table = pairwise.main_matrix(chosen, "dm", "rmse", 1)
        assert {cell.mark for cell in table.panels[1].cells} == {mark}
        assert ("one-sided" in table.note) == (stars == "paper")


def test_the_robustness_table_says_whether_the_gain_survives(tmp_path):
    study = synthetic_study(["NN", "SKINN+BSM"])
    even = 1 / (1 - study.losses.groupby("model")["rmse"].mean().pct_change().abs().iloc[1])
    factors = {"6": 1.1, "9": 0.997 * even, '{"a_b": [1, 2], "c": true}': 2}
    evaluate(with_sweep(study, factors, "schedule.train_months"), tmp_path, EvaluationSettings())
    (panel,) = sweep.robustness(read_results(tmp_path)).panels
    verdicts = {label: cells[-1].value for label, cells in panel.rows.items()}
    assert verdicts.pop("Train months: 9") in ("not significant", "at one horizon")
    assert verdicts == {
        "As configured": "yes",
        "Train months: 6": "yes",
        "Train months: a b 1 and 2, c yes": "no",
    }


def test_errors_are_drawn_as_differences_too_and_lines_differ_without_colour(folder):
    levels, differences = errors.errors_through_time(read_results(folder / "results")).figure.axes[
        :2
    ]
    baseline, other = (line.get_ydata() for line in levels.lines[:2])
    assert differences.lines[1].get_ydata() == pytest.approx(100 * (other / baseline - 1))
    greys = [np.dot(to_rgb(line.get_color()), [0.3, 0.59, 0.11]) for line in levels.lines]
    for (a, one), (b, two) in combinations(enumerate(greys), 2):
        assert abs(one - two) > 0.4 or DASHES[a] != DASHES[b]


def test_wilcoxon_stars_stand_on_the_winners_side(folder):
    table = pairwise.main_matrix(read_results(folder / "results"), "wilcoxon", "rmse", 1)
    rows = table.panels[2].rows
    beaten, beating = rows["NN"][0], rows["SKINN+Latest"][1]
    assert (beaten.value, beaten.mark, beaten.mark_on_left) == (0, "***", False)
    assert (beating.value, beating.mark, beating.mark_on_left) == (0.465, "***", True)


def test_figure_11_has_bands_that_break_at_a_bound(folder):
    axis = parameters.paths(read_results(folder / "results"), False).figure.axes[0]
    assert len(axis.collections) == 2
    band = axis.collections[1].get_paths()[0].vertices
    times, values = axis.lines[1].get_data()
    assert band[:, 0].min() == times[1]
    assert band[:, 1].max() == pytest.approx(values[1:].max() + 0.04)


def test_the_page_opens_on_a_like_for_like_answer(page):
    headline = re.search("<h1>(.*)</h1>", page)[1]
    assert re.match(r"SKINN\+Latest prices best at horizon 2. Its error is \S+% below NN", headline)
    informed = page.partition("Information: up to the previous close")[2].partition("<h3>")[0]
    assert "below PriorSurface" in informed and "below NN" not in informed
    assert page.index("Information: training months and index") < page.index("Information: up to")
    assert "NN (unlike: training months only)" in page


@pytest.mark.parametrize(
    ("level", "says"),
    [
        (["NN"], "SKINN+Latest and NN lead in pricing at horizon 2, and cannot be told"),
        (paper.ALL_MODELS, "24 of the 29 models lead"),
        ([*paper.ALL_MODELS, *OTHERS, *ODD_NAMES], "The models do not differ significantly"),
    ],
)
def test_no_model_is_called_best_that_is_within_chance_of_a_rival(folder, level, says):
    results = read_results(folder / "results")
    results.comparisons.loc[results.comparisons["row"].isin(level), "p_two_sided"] = 0.77
    answer = next(iter(answers(results).values()))[0]
    assert answer.headline.startswith(says) and "best" not in answer.headline
    assert "not significant" in answer.headline and answer.verdict != "SKINN+Latest"


def test_a_handful_of_windows_earns_no_stars(folder):
    results = read_results(folder / "results")
    tables = (
        lambda study: regressions.gains(study, 2, "all"),
        regressions.with_current_vix,
        pairwise.p_values,
        sweep.robustness,
    )
    frames = ("regressions", "converged_regressions", "comparisons", "sweep")
    short = replace(results, **{name: getattr(results, name).assign(windows=5) for name in frames})
    for table in tables:
        assert any(cell.mark for panel in table(results).panels for cell in panel.cells)
        assert not any(cell.mark for panel in table(short).panels for cell in panel.cells)


def test_a_caption_claims_a_recipe_only_for_the_models_that_it_trained(folder):
    results = read_results(folder / "results")
    recipes = {"NN": "paper", "NN+Path": "solved", "SKINN+Path": "solved", "NN+Daily": ""}
    models = pd.DataFrame(recipes.items(), columns=["model", "recipe"])
    caption = wording.caption(replace(results, models=models))
    assert caption.endswith("2009, solved recipe for NN+Path, SKINN+Path; paper recipe for NN")
    assert wording.caption(replace(results, models=models.tail(1))).endswith("June 2009")


def test_only_like_models_share_a_panel_and_a_variant_is_put_in_words(folder, page):
    training, arbitrage = (
        pd.read_csv(folder / f"report/tables/{name}.csv").set_index("row")["panel"]
        for name in ("training", "arbitrage")
    )
    quotes = "only the quotes with more than 30 days to expiry"
    assert list(training[["NN", "'=1+1"]]) == ["Fitted on all quotes", f"Fitted on {quotes}"]
    assert arbitrage["NN"] == arbitrage["NN+Shape"] != arbitrage["SKINN+HSV"] != arbitrage["HSV"]
    words = f"SKINN+BSM with training lambda: 10, fitted on {quotes}."
    assert f"=1+1 is {words}" in pd.read_csv(folder / "report/tables/table_03.csv")["note"].iloc[0]
    assert words in page.partition('id="variants"')[2]


def test_level_and_shape_share_out_the_error_in_volatility(folder):
    table = pd.read_csv(folder / "report/tables/level_and_shape.csv").set_index("row")
    own = table.filter(like="Horizon 2: ").rename(columns=lambda name: name.partition(": ")[2])
    skinn = own.loc["SKINN+HSV"]
    assert list(skinn[["Level", "Shape"]] / skinn["IV RMSE"]) == pytest.approx([0.8, 0.6])
    assert skinn["Level's share, %"] == pytest.approx(64)
    assert skinn["Shape against NN, %"] == pytest.approx(-20, abs=3)


def test_the_page_shows_failures_keeps_names_as_text_and_needs_no_network(page):
    assert "<td>3-4, 9</td><td>the loss is not finite</td>" in page
    assert '<th scope="row">&lt;b&gt;</th>' in page and "Weight of &lt;g&gt;." in page
    assert "S&amp;P_1 50%" in page and "S&P" not in page
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.*?)"', page))


def test_fits_that_did_not_converge_are_listed_unless_their_steps_were_fixed(folder, page):
    assert "3 fits did not converge" in page
    listed = page.partition('id="unconverged"')[2].partition("</table>")[0]
    assert re.findall('scope="row">(.*?)</th><td>3</td><td>(.*?)<', listed) == [("HSVJ", "1-3")]
    table = pd.read_csv(folder / "report/tables/training.csv").set_index("row")["Converged, %"]
    assert table["HSVJ"] == pytest.approx(90) and np.isnan(table["NN"])


def test_parameter_tables_show_the_converged_estimate_too(folder):
    panels = pd.read_csv(folder / "report/tables/table_14.csv")["panel"].unique()
    assert list(panels[:2]) == ["SKINN+BSM", "SKINN+BSM, converged"]
    table = pd.read_csv(folder / "report/tables/parameter_movement.csv").set_index("row")
    stored = pd.read_csv(folder / "results/parameters.csv")
    kappa = stored.query("model == 'SKINN+HSV' and parameter == 'kappa'")["converged_value"]
    assert table.at["SKINN+HSV: kappa", "Converged: median value"] == pytest.approx(kappa.median())


def _without_vix():
    study = synthetic_study(count=14)
    windows = study.windows.assign(**study.windows.filter(like="vix") * np.nan)
    unsplit = study.losses.assign(
        rmse_level=np.nan, rmse_shape=np.nan
    )  # as earlier versions stored
    return replace(study, windows=windows, losses=unsplit)


def _nothing_fitted():
    study = synthetic_study(count=2)
    frames = {field.name: getattr(study, field.name) for field in fields(study)}
    kept = ("models", "windows", "fits", "settings", "panel")
    empty = {name: pd.DataFrame(columns=frames[name].columns) for name in frames.keys() - set(kept)}
    return replace(study, fits=study.fits.assign(status="missing"), **empty)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("study", "says"),
    [
        slow(lambda: synthetic_study(count=2), "Too few windows to say how surely: 2 of the 12"),
        (lambda: synthetic_study(["BSM"], 1), "BSM has no rival"),
        (
            lambda: synthetic_study(["SKINN+Hedge", "HullWhite"], 4),
            "too few windows to rank hedging",
        ),
        slow(lambda: with_failures(synthetic_study(count=4), "NN", range(5)), "4 fits failed"),
        (_without_vix, "Needs VIX, NN and another model"),
        (_nothing_fitted, "No model can be ranked"),
    ],
)
def test_a_thin_study_gives_a_page_that_says_what_is_missing(study, says, tmp_path):
    page = reported(study(), tmp_path)
    assert says in page and "not tested" in page
    assert "Table 22" in page.partition("What is missing")[2]
    assert not re.search(r"\bnan\b", re.sub('src=".*?"', "", page), re.IGNORECASE)


def test_market_data_is_not_called_simulated(tmp_path):
    page = reported(synthetic_study(["NN"], 1, simulated=False), tmp_path)
    assert "simulated data" not in page.lower()


@pytest.mark.slow
def test_no_torch_is_imported():
    modules = "skinns_cli.evaluation.evaluate, skinns_cli.report.build"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"],
        check=True,
    )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_tables_compile_and_fit_the_page(tmp_path):
    reported(everything(317, "1996-01"), tmp_path)
    tables = tmp_path / "report/tables"
    ours = (tables / "all_tables.tex").read_text()
    # The article class's own page is much narrower and shorter than ours.
    (tables / "narrow.tex").write_text(re.sub(r".*geometry.*\n|\[a4paper\]", "", ours))
    for name in ("all_tables", "narrow"):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", name]
        run = subprocess.run(command, cwd=tables, capture_output=True, text=True, errors="replace")
        assert run.returncode == 0, run.stdout[-2000:]
        log = (tables / f"{name}.log").read_text(errors="replace")
        assert not re.findall(r".*(?:Overfull|Float too large|Missing character).*", log)
