"""From a daily study's stored losses to the results folder."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.evaluation.cases import cases_of
from skinns_cli.evaluation.period import empty_period, in_period
from skinns_cli.evaluation.persistence import ratio_tests
from skinns_cli.evaluation.results import DailyResults, write_results
from skinns_cli.evaluation.sample import WHOLE_SAMPLE, LossMatrix, shared, stack
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.evaluation.underlyings import by_underlying
from skinns_cli.study.results.tables import DailyStudy
from skinns_cli.study.scoring.buckets import DAILY_GROUPS

MAIN_METRIC = "rmse_volatility"
METRICS = (MAIN_METRIC, "rmse", "mshe", "inside")
HALVES = ("first half", "second half")
_LABELS = "case horizon era metric"
_TESTS = "change low high p_value p_two_sided favours windows"


def evaluate_days(study: DailyStudy, folder: Path, settings: EvaluationSettings) -> None:
    """Write the results into `folder`, which is empty."""
    settings.check_baseline(list(study.models["model"]))
    losses = _within_period(study.losses, settings)
    cases = cases_of(study.runs, losses)
    scores = dict(iter(losses.groupby(["run", "horizon"])))
    by_case = {case.case: scores[case.run, case.horizon] for case in cases.itertuples()}
    eras = _eras(losses[losses["run"].isin(cases["run"])] if len(cases) else losses)
    levels, comparisons = [], []
    for labels, values in _matrices(cases, by_case, eras):
        levels.append(_levels(values, labels["metric"], settings).assign(**labels))
        if labels["metric"] != "inside":
            comparisons.append(_comparisons(shared(values), settings).assign(**labels))
    named = losses.join(study.runs, on="run").rename(columns={"value": "choice"})
    results = DailyResults(
        panel=study.panel.model_dump(mode="json"),
        evaluation=settings,
        models=study.models,
        fits=study.fits,
        settings=study.settings.rename(columns={"value": "choice"}),
        training=study.training,
        cases=cases.drop(columns="run"),
        eras=eras,
        levels=stack(levels, f"{_LABELS} model mean low high windows rank"),
        comparisons=stack(comparisons, f"{_LABELS} row column {_TESTS}"),
        bucket_levels=_bucket_levels(cases, by_case, study.buckets),
        underlyings=by_underlying(named, "date", partial(_against_baseline, settings=settings)),
        smiles=_typical_smiles(cases, by_case, study.smiles),
    )
    is_swept, named = named["setting"] != "", named.drop(columns="run")
    more = {"sweep_losses": named} if is_swept.any() else {}
    configured = losses[~is_swept].drop(columns="run")
    write_results(results, folder, losses=configured, parameters=study.parameters, **more)


def _within_period(losses: pd.DataFrame, settings: EvaluationSettings) -> pd.DataFrame:
    if losses.empty:
        raise UserError("No fit was scored on any quote. Set schedule.holdout or days_ahead.")
    dates = losses["date"].drop_duplicates()
    kept = dates[in_period(dates, settings)]
    if kept.empty:
        raise empty_period(settings, dates.min(), dates.max())
    return losses[losses["date"].isin(kept)]


def _eras(losses: pd.DataFrame) -> pd.DataFrame:
    """The days that are scored at the soonest horizon: all of them, and each half."""
    days = np.unique(losses.loc[losses["horizon"] == losses["horizon"].min(), "date"])
    halves = dict(zip(HALVES, np.array_split(days, 2), strict=True)) if len(days) > 1 else {}
    return pd.DataFrame(
        {"era": era, "first_day": part[0], "last_day": part[-1], "days": len(part)}
        for era, part in ({WHOLE_SAMPLE: days} | halves).items()
    )


def _by_day(losses: pd.DataFrame, metric: str, index: str = "date") -> pd.DataFrame:
    """A row per day and a column per model that has any value."""
    values = losses.pivot(index=index, columns="model", values=metric).astype(float)
    values.columns = values.columns.astype(str)
    return values.where(np.isfinite(values)).dropna(how="all").dropna(how="all", axis=1)


def _matrices(
    cases: pd.DataFrame, by_case: dict[str, pd.DataFrame], eras: pd.DataFrame
) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
    """Every metric over the whole sample, and the main one over each half too."""
    for case, metric in product(cases.itertuples(), METRICS):
        values = _by_day(by_case[case.case], metric)
        for era in (eras if metric == MAIN_METRIC else eras.head(1)).itertuples():
            # Days further ahead may lie beyond the last.
            last = era.last_day if era.era == HALVES[0] else None
            if len(part := values.loc[era.first_day : last]):
                labels = {"case": case.case, "horizon": case.horizon}
                yield labels | {"era": era.era, "metric": metric}, part


def _ratios(
    values: np.ndarray, first: np.ndarray, second: np.ndarray, settings: EvaluationSettings
) -> pd.DataFrame:
    tests = pd.DataFrame(ratio_tests(values, first, second, settings.significance))
    return tests if len(values) >= settings.verdict_days else tests[["ratio"]].reindex_like(tests)


def _levels(values: pd.DataFrame, metric: str, settings: EvaluationSettings) -> pd.DataFrame:
    """Means over the shared days. A model that lacks too many gets its own, and no rank."""
    complete = shared(values)
    complete = complete if len(complete) else complete.iloc[:, :0]
    means = complete.mean()
    levels = pd.DataFrame({"mean": means, "windows": len(complete)})
    levels["rank"] = means.rank(method="min", ascending=metric != "inside")
    if len(means) and metric != "inside":
        # A mean is its own ratio to a constant loss of one.
        models, with_one = np.arange(len(means)), np.c_[complete, np.ones(len(complete))]
        tests = _ratios(with_one, models, np.full(len(means), len(means)), settings)
        levels[["low", "high"]] = tests[["low", "high"]].to_numpy()
    others = values.drop(columns=means.index)
    unranked = pd.DataFrame({"mean": others.mean(), "windows": others.count()})
    parts = [part.rename_axis("model").reset_index() for part in (levels, unranked)]
    return stack(parts, "model mean low high windows rank").dropna(subset="mean")


def _comparisons(values: pd.DataFrame, settings: EvaluationSettings) -> pd.DataFrame:
    """For each ordered pair, the column model's mean loss over the row model's, less one."""
    if values.empty:
        return stack([], f"row column {_TESTS}")
    column, row = np.nonzero(~np.eye(values.shape[1], dtype=bool))
    tests = _ratios(values.to_numpy(), column, row, settings)
    change = tests["ratio"] - 1
    return tests.assign(
        row=values.columns[row],
        column=values.columns[column],
        change=change,
        low=tests["low"] - 1,
        high=tests["high"] - 1,
        favours=np.select([change < 0, change > 0], ["column", "row"], ""),
        windows=len(values),
    )


def _against_baseline(losses: LossMatrix, settings: EvaluationSettings) -> pd.DataFrame:
    tests, means = _comparisons(losses.values, settings), losses.values.mean()
    tests = tests[tests["row"] == settings.baseline].set_index("column").reindex(means.index)
    return tests.assign(**losses.labels, model=means.index, mean=means, windows=len(losses.values))


def _bucket_levels(
    cases: pd.DataFrame, by_case: dict[str, pd.DataFrame], buckets: pd.DataFrame
) -> pd.DataFrame:
    """Errors in volatility by delta and by maturity, pooled over the quotes of the shared days."""
    groups, parts = buckets.groupby(["run", "horizon"]).indices, []
    for case in cases.itertuples():
        complete = shared(_by_day(by_case[case.case], MAIN_METRIC, "window"))
        rows = buckets.iloc[groups.get((case.run, case.horizon), [])]
        rows = rows[rows["window"].isin(complete.index) & rows["model"].isin(complete.columns)]
        summed = ["volatility_quotes", "squared_volatility"]
        sums = rows.groupby(["bucket", "model"], observed=True)[summed].sum().reset_index()
        names = [DAILY_GROUPS[bucket] for bucket in sums["bucket"]]
        level = pd.DataFrame(names, columns=["dimension", "bucket"]).assign(
            model=sums["model"].astype(str),
            value=(sums["squared_volatility"] / sums["volatility_quotes"]) ** 0.5,
            quotes=sums["volatility_quotes"],
        )
        parts.append(level.assign(case=case.case, horizon=case.horizon, windows=len(complete)))
    return stack(parts, "case horizon model dimension bucket value quotes windows")


def _typical_smiles(
    cases: pd.DataFrame, by_case: dict[str, pd.DataFrame], smiles: pd.DataFrame
) -> pd.DataFrame:
    """The smiles of the drawn day whose errors, over all models and cases, are nearest usual."""
    plain = cases[cases["setting"] == ""]
    smiles = smiles.merge(plain[["run", "horizon", "case"]])
    columns = "case model date days moneyness market_volatility model_volatility hidden"
    if smiles.empty:
        return stack([], columns)
    errors = [_by_day(by_case[case], MAIN_METRIC, "window") for case in plain["case"]]
    ranks = pd.concat(errors, axis=1).rank(pct=True).mean(axis=1)
    drawn = smiles.groupby("window")["case"].nunique()
    typical = (ranks.reindex(drawn.index) - 0.5).abs().dropna()
    fullest = typical[drawn[typical.index] == drawn[typical.index].max()]
    return stack([smiles[smiles["window"].isin(fullest.nsmallest(1).index)]], columns)
