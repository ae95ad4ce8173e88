"""Fitted parameters through time: paths, bounds, distance from the start and steadiness."""

import numpy as np
import pandas as pd

from skinns_cli.evaluation.sample import stack

# Beyond this many, a model's parameters are summarised together and not one by one.
MOST_LISTED = 16
ALL_PARAMETERS = "(all)"
FITTED_ALIKE = ["fitted_on", "loss"]  # models that share these differ only in what they are
PATH_COLUMNS = "model window parameter value interval_lower interval_upper converged_value"


def parameter_paths(parameters: pd.DataFrame, listed: pd.Series) -> pd.DataFrame:
    """The `listed` rows: those of models with few enough parameters to draw and regress."""
    return stack([parameters[listed]], PATH_COLUMNS).astype({"model": str, "parameter": str})


def converged(paths: pd.DataFrame) -> pd.DataFrame:
    """`paths` with phi at the objective's minimum, for fits that stopped short and stored it."""
    return paths.assign(value=paths["converged_value"]).dropna(subset="value")


def parameter_summary(parameters: pd.DataFrame, listed: pd.Series) -> pd.DataFrame:
    """Medians over windows. `moved` is the distance from the start, in the parameter's units."""
    minimum = parameters.get("converged_value", np.nan)
    rows = parameters.assign(
        moved=(parameters["value"] - parameters["start"]).abs(),
        converged_value=minimum,
        converged_moved=(minimum - parameters["start"]).abs(),
    )
    common = {
        "windows": ("window", "nunique"),
        "moved": ("moved", "median"),
        "share_at_bound": ("at_bound", "mean"),
    }
    medians = ("value", "start", "lower", "upper", "converged_value", "converged_moved")
    own = {name: (name, "median") for name in medians}
    singly = rows[listed].groupby(["model", "parameter"], sort=False, observed=True)
    together = rows[~listed].groupby("model", sort=False, observed=True)
    return stack(
        [
            singly.agg(**common, **own).reset_index().astype({"model": str, "parameter": str}),
            together.agg(**common).reset_index().assign(parameter=ALL_PARAMETERS),
        ],
        "model parameter windows start value moved lower upper share_at_bound converged_value "
        "converged_moved",
    )


def calibrated_counterparts(models: pd.DataFrame) -> dict[str, str]:
    """For each SKINN, the calibrated model of the same knowledge, quotes and loss, if any."""
    alike = ["knowledge", *FITTED_ALIKE]
    structural = models[models["family"] == "structural"].sort_values("custom", kind="stable")
    pairs = models[models["family"] == "skinn"].merge(structural.drop_duplicates(alike), on=alike)
    return dict(zip(pairs["model_x"], pairs["model_y"], strict=True))


def parameter_steps(paths: pd.DataFrame, models: pd.DataFrame) -> pd.DataFrame:
    """The l2 change of phi between consecutive windows that a SKINN and its counterpart share.

    `scaled_step` measures each parameter in its own standard deviations across windows, so that
    neither large units nor a parameter that hardly leaves its start decides the comparison.
    """
    wide, wide_converged = (
        {
            model: path.pivot(index="window", columns="parameter", values="value")
            for model, path in estimates.groupby("model")
        }
        for estimates in (paths, converged(paths))
    )
    parts = []
    for skinn, counterpart in calibrated_counterparts(models).items():
        if skinn not in wide or counterpart not in wide:
            continue
        learned, calibrated = wide[skinn].align(wide[counterpart], join="inner")
        methods = {"learned": learned, "calibrated": calibrated}
        if skinn in wide_converged:
            methods["converged"] = wide_converged[skinn].reindex_like(learned)
        consecutive = learned.index.diff() == 1
        for method, values in methods.items():
            change = values.diff()[consecutive].dropna(how="all")
            spread = values.std().where(values.max() > values.min())
            steps = {
                "step": np.sqrt((change**2).sum(axis=1)),
                "scaled_step": np.sqrt(((change / spread) ** 2).mean(axis=1)),
            }
            parts.append(pd.DataFrame(steps).reset_index().assign(model=skinn, method=method))
    return stack(parts, "model method window step scaled_step")
