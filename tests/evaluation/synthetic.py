"""A made-up study in which the paper's claims are true by construction."""

from dataclasses import replace

import numpy as np
import pandas as pd

from skinns_cli.evaluation import paper
from skinns_cli.market.panel import PanelSummary
from skinns_cli.study.results.tables import StudyResults

HESTON = ["v0", "theta", "kappa", "sigma", "rho"]
PARAMETERS = {
    "BSM": ["sigma"],
    "ABSM": [f"a{k}" for k in range(6)],
    "HSV": HESTON,
    "HSVJ": [*HESTON, "lambda", "p", "eta1", "eta2"],
    "DSNN-HSV": HESTON,
    "DSNN-NASV": [*HESTON, "gamma"],
    "AE-BSM": ["z_1", "z_2"],
    "AE-MIX": [f"z_{k:02}" for k in range(1, 51)],
    "SABR": [f"nu_{k:03}" for k in range(1, 723)],
    "MOPA": [f"q_{k:04}" for k in range(1, 2001)],
}
# name: (family, information, prices)
FRONTIER = {
    "SKINN+Latest": ("frontier", "training", True),
    "SKINN+Daily": ("frontier", "previous_close", True),
    "PriorSurface": ("baseline", "previous_close", True),
    "SKINN+Hedge": ("frontier", "today", False),
    "HullWhite": ("baseline", "today", False),
}
OTHERS = {"Boosting": ("external", "training", True), "GARCH": ("baseline", "closes", True)}
HESTON_STUDY = ("BSM", "HSV", "NN", "SKINN+BSM", "SKINN+HSV")
LEVELS = {"structural": 1.1, "benchmark": 1.0, "transfer": 1.3, "skinn": 0.8}
LEVELS |= {"frontier": 0.3, "baseline": 0.5, "external": 0.9}


def product(**levels):
    return pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)


def _model(name):
    custom = name not in (*paper.ALL_MODELS, *FRONTIER, *OTHERS)
    base = "SKINN+BSM" if custom else name
    families = {"structural": paper.STRUCTURAL, "benchmark": paper.NETWORKS}
    families["transfer"] = paper.TRANSFER
    family = next((key for key, names in families.items() if base in names), "skinn")
    family, information, prices = (FRONTIER | OTHERS).get(name, (family, "training", True))
    knowledge = "HSV" if family == "transfer" else base.rpartition("+")[2]
    return {
        "model": name,
        "base": base,
        "family": family,
        "custom": custom,
        "information": information,
        "prices": prices,
        "hedges": True,
        "knowledge": knowledge if knowledge in PARAMETERS else "",
        "activation": "" if family in ("structural", "external") else "ReLU",
        "layers": 3,
        "frozen_layers": 0,
        "learning_rate": 1e-3,
        "steps": 500,
        "recipe": "paper" if family in ("benchmark", "skinn") else "",
        "constrained": family == "skinn",
        "changes": "",
        "fitted_on": "",
        "loss": "price",
    }


def _windows(count, first_month, random):
    months = pd.period_range(first_month, periods=count + 4, freq="M")
    vix = 20 * np.exp(np.convolve(random.normal(0, 0.12, count + 13), np.ones(10), "valid"))
    dates = {}
    for span, (first, last) in {"train": (0, 2), "test1": (3, 3), "test2": (4, 4)}.items():
        dates[f"{span}_start"] = months[first : first + count].start_time
        dates[f"{span}_end"] = months[last : last + count].end_time.normalize()
    averages = {"vix_train": vix[1:-3], "vix_last": vix[2:-2], "vix_1": vix[3:-1], "vix_2": vix[4:]}
    return pd.DataFrame({"window": np.arange(1, count + 1), **dates, "train_quotes": 9, **averages})


def _losses(models, windows, random):
    losses = product(model=models["model"], window=windows["window"], horizon=[1, 2])
    known = losses.merge(models).merge(windows)
    vix = np.where(known["horizon"] == 1, known["vix_1"], known["vix_2"])
    size = vix * known["family"].map(LEVELS).to_numpy() * random.lognormal(0, 0.05, (3, len(vix)))
    rmse = np.where(known["prices"], 2e-4 * size[0], np.nan)
    return losses.assign(
        quotes=100,
        rmse=rmse,
        rmse_points=1000 * rmse,
        rmse_volatility=6 * rmse,
        rmse_level=4.8 * rmse,
        rmse_shape=3.6 * rmse,
        hedged=80,
        hedge_error=0.05 * size[1],
        mshe=1e-3 * size[2],
    )


def _buckets(losses):
    cells = product(moneyness=["below 0.97", "0.97-1.03"], maturity=["to 90 days", "over 90 days"])
    cells = cells.apply(lambda labels: pd.Categorical(labels, labels.unique(), ordered=True))
    rows = losses.merge(cells, how="cross")
    quotes = np.where(rows["rmse"].notna(), 25, 0)
    return rows[["model", "window", "horizon", "moneyness", "maturity"]].assign(
        quotes=quotes,
        squared_error=quotes * rows["rmse"].fillna(0) ** 2,
        squared_points=quotes * rows["rmse_points"].fillna(0) ** 2,
        volatility_quotes=quotes,
        squared_volatility=quotes * rows["rmse_volatility"].fillna(0) ** 2,
        hedged=20,
        squared_hedge=20 * rows["mshe"],
    )


def _parameters(models, windows, random):
    parts = [product(model=[], window=[], parameter=[]).assign(value=0.0)]
    level = windows["vix_1"].to_numpy()[:, None] / 100
    for model in models[models["knowledge"].ne("") & models["family"].ne("transfer")].itertuples():
        names = PARAMETERS[model.knowledge]
        noise = 0.01 if model.family == "skinn" else 0.1
        values = level + random.normal(0, noise, (len(windows), len(names)))
        rows = product(model=[model.model], window=windows["window"], parameter=names)
        parts.append(rows.assign(value=values.ravel()))
    rows = pd.concat(parts[1:] or parts, ignore_index=True)
    return rows.assign(start=0.3, lower=-1.0, upper=1.0, at_bound=rows["window"] == 1)


def synthetic_study(
    names=HESTON_STUDY, count=24, first_month="2006-09", simulated=True, recipe="solved"
):
    random = np.random.default_rng(0)
    models = pd.DataFrame(map(_model, names)).replace({"recipe": {"paper": recipe}})
    windows = _windows(count, first_month, random)
    losses = _losses(models, windows, random)
    pricing = {"model": models.loc[models["prices"], "model"], "window": windows["window"]}
    statistics = product(
        model=[name for name in names if name == "SKINN+MOPA"],
        window=windows["window"],
        name=[f"variance_{k:02}" for k in range(1, 11)],
    )
    smiles = product(**pricing, horizon=[1, 2], moneyness=np.linspace(0.9, 1.1, 25))
    gradients = product(
        model=["PINN", "SKINN"] if "PINN+BSM" in names else [],
        loss=["data", "boundary"],
        kind=["weights", "biases"],
        layer=[1, 2],
        left=np.linspace(-0.01, 0.01, 11),
    )
    filters = product(year=[2006, 2007], reason=["kept", "crossed", "read"]).assign(rows=1200)
    return StudyResults(
        models=models,
        windows=windows,
        fits=product(model=names, window=windows["window"]).assign(
            status="done", reason="", seconds=1.0
        ),
        training=product(model=names, window=windows["window"]).assign(
            rmse=1e-3, objective=1e-6, iterations=9, converged=True, fixed_steps=False
        ),
        losses=losses,
        buckets=_buckets(losses),
        parameters=_parameters(models, windows, random),
        statistics=statistics.assign(value=random.uniform(0.01, 0.05, len(statistics))),
        arbitrage=product(**pricing, check=["bounds", "convexity"]).assign(points=50, violations=2),
        smiles=smiles.assign(
            date=windows["test1_start"].iloc[0],
            days=30,
            market_price=1.0,
            model_price=1.0,
            market_volatility=0.7 - smiles["moneyness"] / 2,
            model_volatility=random.normal(0.2, 0.01, len(smiles)),
        ),
        gradients=gradients.assign(
            right=gradients["left"] + 0.002, density=random.uniform(1, 90, len(gradients))
        ),
        sweep=losses.head(0).assign(setting="", value="", underlying="", test_month=pd.NaT),
        settings=pd.DataFrame(
            [("training.lambda", "1", "paper", "Weight of <g>.", True)],
            columns=["key", "value", "source", "description", "default"],
        ),
        panel=PanelSummary(
            hash="0",
            simulated=simulated,
            side="call",
            first_date=f"{windows['train_start'].iloc[0]:%Y-%m-%d}",
            last_date=f"{windows['test2_end'].iloc[-1]:%Y-%m-%d}",
            quotes=100 * count,
            month_quotes={},
            has_vix=True,
            vix_hash="0",
            sources={},
            filter_counts=filters.to_dict("records"),
            gaps=[],
            next_day_share=0.8,
            units=["Strikes are in thousandths of a point."],
        ),
    )


def with_failures(study, model, windows, reason="the loss is not finite"):
    def hit(frame):
        return (frame["model"] == model) & frame["window"].isin(windows)

    fits = study.fits.copy()
    fits.loc[hit(fits), ["status", "reason"]] = ["failed", reason]
    scored = ("losses", "buckets", "parameters", "training", "statistics", "arbitrage", "smiles")
    frames = {name: getattr(study, name) for name in scored}
    return replace(study, fits=fits, **{name: rows[~hit(rows)] for name, rows in frames.items()})


def with_sweep(study, factors, setting="training.lambda"):
    """Runs of a setting in which each SKINN's RMSE is multiplied by a factor."""
    losses = study.losses.merge(study.windows)
    month = losses["test1_start"].where(losses["horizon"] == 1, losses["test2_start"])
    losses, skinn = (
        losses[study.losses.columns].assign(test_month=month),
        losses["model"].str.startswith("SKINN"),
    )
    runs = [
        losses.assign(
            setting=value and setting,
            value=value,
            underlying=value if value and setting == "data.secid" else "SPX",
            rmse=losses["rmse"] * np.where(skinn, factor, 1),
        )
        for value, factor in {"": 1, **factors}.items()
    ]
    return replace(study, sweep=pd.concat(runs, ignore_index=True))


def with_converged(study, noise):
    """Converged estimates for each SKINN, which add this much noise to the learned ones."""
    rows = study.parameters
    values = rows["value"] + np.random.default_rng(1).normal(0, noise, len(rows))
    converged = values.where(rows["model"].str.startswith("SKINN"))
    return replace(study, parameters=rows.assign(converged_value=converged))


def with_intervals(study):
    value = study.parameters["value"].mask(study.parameters["at_bound"])
    inference = np.where(value.notna(), "ok", "at bound")
    columns = {"std_error": 0 * value + 0.02, "inference": inference}
    columns |= {"interval_lower": value - 0.04, "interval_upper": value + 0.04}
    return replace(study, parameters=study.parameters.assign(**columns))
