import re

import numpy as np
import pandas as pd
import pytest

from skinns_cli.report.surface import figures, tables
from skinns_cli.report.surface.days import Days
from skinns_cli.report.surface.page import build_surface_report
from tests.evaluation.synthetic import product


def written(folder, names, days):
    """A level of 20%, a skew of 5 points and a slope of 3. The last day fits worst."""
    key = {"underlying": names, "date": pd.bdate_range("2019-04-25", periods=days)}
    deltas = [sign * delta for sign in (-1, 1) for delta in range(10, 91, 5)]
    grid = product(**key, days=[10, 30, 91, 365], delta=deltas)
    call_delta = grid["delta"] % 100
    volatility = 0.2 + (call_delta - 50) / 1000 + 0.03 * (grid["days"] == 365)
    grid.assign(
        date=grid["date"].dt.date,
        impl_volatility=volatility,
        volatility_low=volatility - 0.01,
        volatility_high=volatility + 0.01,
        extrapolated=(grid["underlying"] == "NA") & (grid["days"] == 365),
    ).to_parquet(folder / "surfaces.parquet")
    product(**key, days=[30, 91]).assign(vix=21.0).to_csv(folder / "moments.csv", index=False)
    quality = product(**key).assign(quotes=100, rmse_volatility=0.001, arbitrage=0, status="ok")
    quality["inside"] = np.linspace(1, 0.5, len(quality))
    lost = {"underlying": ["'=<b>"], "date": key["date"][:1], "status": ["no <i>spot"]}
    pd.concat([quality, pd.DataFrame(lost)]).to_csv(folder / "quality.csv", index=False)
    return folder


def quoted(underlying, date):
    quotes = product(maturity=[0.1, 0.2, 0.3, 0.4], strike=[90.0, 100.0, 110.0])
    fitted = np.where(quotes["maturity"] == 0.4, 0.25, 0.2)
    return quotes.assign(forward=100.0, bid=0.19, ask=0.21, fitted=fitted)


def test_each_underlying_has_its_level_skew_and_slope_where_its_quotes_reach(tmp_path):
    days = Days(written(tmp_path, ["007", "NA"], 3))
    (panel,) = tables.underlyings(days).panels
    names = [column.name for column in panel.columns]
    table = pd.DataFrame({k: [c.value for c in row] for k, row in panel.rows.items()}, names).T
    shape = ["Fitted", "Level, %", "Skew", "Term structure", "Index", "Lowest inside, %"]
    assert list(table.loc["007", shape]) == pytest.approx([3, 20, 5, 3, 21, 80])
    assert np.isnan(table.at["NA", "Term structure"]) and table.at["=<b>", "Left out"] == 1
    assert next(iter(tables.worst_days(days).panels[0].rows)) == "NA, 2019-04-29"


def test_a_worst_day_shows_the_expiry_that_it_missed(tmp_path):
    axes = figures.worst_smiles(Days(written(tmp_path, ["SPX"], 1)), quoted).figure.axes
    assert axes[-1].get_title() == "SPX, 2019-04-25: 146 days"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("names", "days", "shown"),
    [
        (["SPX"], 2, "through_time vix latest worst_days underlyings"),
        (list("ABCDE"), 1, "across_underlyings latest worst_days underlyings"),
        ([], 1, ""),
    ],
)
def test_the_page_suits_the_sample_and_says_what_was_left_out(tmp_path, names, days, shown):
    vix = pd.Series(20.5, pd.bdate_range("2019-01-01", "2019-12-31"))
    page = build_surface_report(
        written(tmp_path, names, days), tmp_path / "report", vix=vix, styles={"<u>": "American."}
    )
    text = re.sub('src=".*?"', "", page.read_text(encoding="utf-8"))
    assert re.findall('<section id="(.*?)"', text) == shown.split()
    assert "=&lt;b&gt;</th><td>2019-04-25</td><td>no &lt;i&gt;spot" in text
    assert ("a median of 0.50 points from VIX" in text) == ("vix" in shown)
    assert "<li>&lt;u&gt;: American.</li>" in text
    assert not re.search(r"\bnan\b", text)
