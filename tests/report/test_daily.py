import html
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.evaluation.daily import evaluate_days
from skinns_cli.evaluation.results import read_results
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.report.build import build_report
from skinns_cli.report.daily import figures, tables
from skinns_cli.report.daily.argument import argument
from skinns_cli.report.daily.findings import Findings
from skinns_cli.report.tables.optional import underlyings
from tests.evaluation.synthetic_days import MODELS, synthetic_days

ODD = "<b>&=1 $x^$"


def only(holdout, errors):
    return {("", "", holdout, 20): errors}


def evaluated(study, folder, **settings):
    evaluate_days(study, folder, EvaluationSettings(**settings))
    return Findings(read_results(folder))


@pytest.fixture(scope="module")
def study():
    return synthetic_days((*MODELS, ODD))


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("daily")
    evaluate_days(study, folder / "results", EvaluationSettings())
    build_report(folder / "results", folder / "report")
    return folder


def test_the_page_says_where_theory_helps_where_it_hurts_and_where_nothing_differs(folder):
    page = (folder / "report/index.html").read_text(encoding="utf-8")
    text = html.unescape(page)
    for claim in (
        "Theory (HSV) helps the network in 1 of 6 hold-outs, and hurts it in 1.",
        "errs less than NN in the wings (-50%)",
        "It cannot be told from NN given 10 quotes",
        "beats both NN and HSV in the wings. HSV alone does better given 20 quotes.",
        f"{ODD} has the least error in 4 of the 4 same-day hold-outs, significantly so.",
        "Forwards are given.",
        "Every table and figure was made",
    ):
        assert claim in text
    assert ODD not in page and not re.search(r"\bnan\b", re.sub('src=".*?"', "", page))
    assert re.findall('<section id="(.*?)"', page)[:2] == ["theory", "holdouts"]


def test_the_first_table_holds_the_means_and_their_changes_with_intervals(study, folder):
    table = pd.read_csv(folder / "report/tables/theory.csv").set_index("row")
    wings = 100 * study.losses.query("run == 2").groupby("model")["rmse_volatility"].mean()
    row = table.loc["The wings"]
    assert list(row[list(MODELS)]) == pytest.approx(wings[list(MODELS)])
    assert row["from NN"] == pytest.approx(100 * (wings["SKINN+HSV"] / wings["NN"] - 1))
    assert row["from NN low"] < -50 < row["from NN high"] < 0
    assert row["NN low"] < 4 < row["NN high"]
    verdicts = [
        "hurts",
        "helps, and beats both",
        "no clear difference",
        "no clear difference; better alone",
    ]
    assert list(table["Theory"].iloc[:4]) == verdicts


def test_losses_csv_is_the_configured_run_and_the_sweep_has_a_file_of_its_own(study, folder):
    losses, swept = (pd.read_csv(folder / f"results/{n}.csv") for n in ("losses", "sweep_losses"))
    assert {"model", "window", "date", "horizon", "inside"} <= set(losses)
    assert len(losses) == 4 * 48 and len(swept) == len(study.losses)


def test_the_second_half_is_judged_apart(tmp_path):
    study = synthetic_days(runs=only("wings", (2, 3, 1)))
    late = study.losses.query("model == 'SKINN+HSV' and window > 24").index
    study.losses.loc[late, "rmse_volatility"] *= 4
    findings = evaluated(study, tmp_path)
    second, first = tables.theory_by_half(findings).panels
    assert second.title == "Second half: 2019-05-29 to 2019-07-01"
    assert [half.cells[-1].value for half in (first, second)] == [
        "helps, and beats both",
        "hurts; better alone",
    ]
    assert "There, it hurts in the wings." in " ".join(argument(findings))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("names", "days", "errors", "says"),
    [
        (MODELS, 1, (4, 3, 2), "too few days to say whether theory (HSV) helps"),
        (MODELS, 32, (2, 2, 2), "makes no detectable difference to the network in the wings."),
        (["NN", "SKINN+HSV"], 32, (4, 3, 2), "Theory (HSV) helps the network in the wings."),
        (["NN", "HSV"], 32, (2, 2, 2), "The models do not differ significantly in the wings."),
        (["HSV"], 3, (2, 2, 2), "HSV has no rival"),
    ],
)
def test_a_thin_study_claims_no_more_than_it_shows(tmp_path, names, days, errors, says):
    findings = evaluated(synthetic_days(names, days, only("wings", errors)), tmp_path)
    assert says in argument(findings)[0]
    assert len(tables.every_model(findings, "rmse_volatility").panels[0].cells) == len(names)
    assert len(figures.errors(findings).figure.axes[0].lines) == len(names)


def test_a_model_that_fails_on_hard_days_is_not_flattered(tmp_path):
    study = synthetic_days(runs=only("wings", (4, 3, 2)))
    losses = study.losses
    failed = (losses["model"] == "NN") & (losses["window"] < 5)
    failed |= (losses["model"] == "HSV") & (losses["window"] < 40)
    findings = evaluated(replace(study, losses=losses[~failed]), tmp_path)
    (case,) = findings.cases
    assert [findings.level(case, name)["windows"] for name in MODELS] == [44, 9, 44]
    assert findings.ranked(case) == ["SKINN+HSV", "NN"]
    assert tables.theory(findings).panels[0].cells[1].mark == "\N{DAGGER}"


def test_a_period_keeps_its_own_days(tmp_path):
    study = synthetic_days(runs=only("wings", (4, 3, 2)))
    assert evaluated(study, tmp_path, start="2019-06").results.eras["days"].iloc[0] == 21
    with pytest.raises(UserError, match="tested from 2019-04 to 2019-07"):
        evaluated(study, tmp_path, start=2020)


def test_underlyings_are_pooled_by_date_and_kept_out_of_the_hold_outs(tmp_path):
    runs = only("wings", (4, 3, 2)) | {("data.secid", "=A", "wings", 20): (8, 3, 8)}
    findings = evaluated(synthetic_days(runs=runs), tmp_path)
    assert len(findings.cases) == 1
    rows = underlyings(findings.results).panels[-1].rows
    changes = {
        name: (round(row[-1].value / 5) * 5, bool(row[-1].mark)) for name, row in rows.items()
    }
    assert changes == {"All, pooled": (-15, True), "=A": (0, False), "SPX": (-50, True)}


def test_smiles_mark_the_hidden_quotes_and_learning_curves_follow_the_quotes(folder):
    findings = Findings(read_results(folder / "results"))
    fitted, hidden = figures.smiles(findings).figure.axes[0].lines[:2]
    assert fitted.get_xdata().max() < 1 < hidden.get_xdata().min()
    assert hidden.get_markerfacecolor() == "white"
    quotes, errors = figures.learning_curves(findings).figure.axes[0].lines[1].get_data()
    assert list(quotes) == [10, 20] and np.round(errors, 1).tolist() == [1, 0.4]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_tables_compile_and_fit_the_page(folder):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all_tables"]
    run = subprocess.run(command, cwd=folder / "report/tables", capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-2000:]
    assert not re.findall("Overfull|Float too large|Missing character", run.stdout)
