"""A made-up daily study, in which theory helps in the wings and hurts between strikes."""

import numpy as np
import pandas as pd

from skinns_cli.study.results.tables import DailyStudy
from tests.evaluation.synthetic import product, synthetic_study

# By run: its sweep, and the errors of NN, HSV and SKINN+HSV in points.
RUNS = {
    ("", "", "strikes", 20): (0.1, 0.6, 0.25),
    ("schedule.holdout", "strikes", "strikes", 20): (0.1, 0.6, 0.25),
    ("schedule.holdout", "wings", "wings", 20): (4, 3, 2),
    ("schedule.holdout", "few", "few", 20): (0.8, 0.4, 0.8),
    ("schedule.quotes", "10", "few", 10): (1, 1, 1),
    ("schedule.holdout", "none", "none", 20): (2, 2, 2),
}
MODELS = ("NN", "HSV", "SKINN+HSV")


def synthetic_days(names=MODELS, days=48, runs=RUNS):
    """A model beyond `MODELS` has half the least of their errors."""
    random, monthly = np.random.default_rng(0), synthetic_study(names, 1)
    dates = pd.bdate_range("2019-04-25", periods=days + 5)
    table = pd.DataFrame(list(runs), columns=["setting", "value", "holdout", "few_quotes"])
    table["underlying"] = table["value"].where(table["setting"] == "data.secid", "SPX")
    grid = {"model": names, "window": np.arange(1, days + 1)}
    parts = []
    for run, ((*_, holdout, _), errors) in enumerate(runs.items()):
        rows = product(run=[run], horizon=[1, 5] if holdout == "none" else [0], **grid)
        usual = rows["model"].map(dict(zip(MODELS, errors, strict=True))).fillna(min(errors) / 2)
        # Equal models take turns to be ahead, so that no test can tell them apart.
        turn = np.sin(rows["window"] * np.pi / 8 + pd.factorize(rows["model"])[0] * 2)
        noise = np.exp(0.05 * turn) * random.lognormal(0, 0.03, len(rows))
        parts.append(rows.assign(rmse_volatility=usual / 100 * noise))
    losses = pd.concat(parts, ignore_index=True)
    error = losses["rmse_volatility"]
    losses = losses.assign(
        date=dates[losses["window"] - 1 + losses["horizon"]],
        quotes=100,
        rmse=error / 6,
        mshe=np.nan,
        inside=1 / (1 + 300 * error),
    )
    key = losses[["run", "model", "window", "horizon", "date", "rmse_volatility"]]
    buckets = key.merge(product(bucket=[1, 4, 7, 9]), how="cross").assign(volatility_quotes=50)
    buckets["squared_volatility"] = 50 * buckets["rmse_volatility"] ** 2
    drawn = key[(key["window"] % 8 == 1) & (key["horizon"] < 2)]
    smiles = drawn.merge(product(days=[20, 90], moneyness=np.linspace(0.9, 1.1, 6)), how="cross")
    smiles = smiles.assign(market_volatility=0.7 - smiles["moneyness"] / 2)
    return DailyStudy(
        models=monthly.models,
        runs=table,
        fits=product(**grid).assign(status="done", reason="", seconds=1.0),
        losses=losses,
        buckets=buckets,
        smiles=smiles.assign(
            model_volatility=smiles["market_volatility"] + smiles["rmse_volatility"],
            hidden=smiles["moneyness"] > 1,
        ),
        parameters=monthly.parameters,
        training=monthly.training,
        settings=monthly.settings,
        panel=monthly.panel.model_copy(update={"side": "otm", "forward": "parity"}),
    )
