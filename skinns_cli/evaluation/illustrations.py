"""The few windows whose smiles and densities the report draws, chosen without seeing errors."""

import numpy as np
import pandas as pd

from skinns_cli.evaluation.sample import stack

PAPER_TRAINING_MONTHS = ("2008-08", "2020-02")
STATE_RANGE = (0.5, 1.5)


def _by_volatility(windows: pd.DataFrame, available: pd.Series, vix: str) -> pd.DataFrame:
    """The available windows from the lowest VIX up, or in order of time without VIX."""
    return windows[windows["window"].isin(available.unique())].sort_values([vix, "window"])


def chosen_smiles(smiles: pd.DataFrame, windows: pd.DataFrame) -> pd.DataFrame:
    """The calmest, the median and the most volatile window, at both horizons."""
    ordered = list(_by_volatility(windows, smiles["window"], "vix_1")["window"])
    chosen = [ordered[0], ordered[len(ordered) // 2], ordered[-1]] if ordered else []
    return smiles[smiles["window"].isin(chosen)]


def tenor_variances(statistics: pd.DataFrame) -> pd.DataFrame:
    variances = statistics[statistics["name"].astype(str).str.startswith("variance_")]
    variances = variances.rename(columns={"name": "parameter"})
    return variances.astype({"model": str, "parameter": str})


def chosen_densities(
    parameters: pd.DataFrame, variances: pd.DataFrame, windows: pd.DataFrame
) -> pd.DataFrame:
    """MOPA's probabilities in the paper's two crises, or else the extremes of volatility."""
    parts = []
    for model, tenors in variances.groupby("model", sort=False)["parameter"].nunique().items():
        fitted = parameters[parameters["model"] == model]
        ordered = _by_volatility(windows, fitted["window"], "vix_train")
        months = pd.to_datetime(ordered["train_start"]).dt.strftime("%Y-%m")
        crises = ordered[months.isin(PAPER_TRAINING_MONTHS)]
        spare = [ordered.head(1)] if len(crises) else [ordered.tail(1), ordered.head(1)]
        for window in sorted(pd.concat([crises, *spare])["window"].unique()[:2]):
            values = fitted.loc[fitted["window"] == window].astype({"parameter": str})
            probability = values.sort_values("parameter")["value"].to_numpy()
            states = np.linspace(*STATE_RANGE, len(probability) // tenors)
            density = {
                "tenor": np.repeat(np.arange(1, tenors + 1) / tenors, len(states)),
                "state": np.tile(states, tenors),
                "probability": probability,
            }
            parts.append(pd.DataFrame(density).assign(model=model, window=window))
    return stack(parts, "model window tenor state probability")
