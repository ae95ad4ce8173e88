"""From a study's stored losses and parameters to the results folder."""

from functools import partial
from pathlib import Path

import pandas as pd

from skinns_cli.evaluation import comparisons, illustrations, levels, parameters, sample
from skinns_cli.evaluation.period import within_period
from skinns_cli.evaluation.regressions import vix_regressions
from skinns_cli.evaluation.results import Results, write_results
from skinns_cli.evaluation.scorecard import Scorecard, scorecard
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.evaluation.sweep import sweep_summary
from skinns_cli.evaluation.underlyings import by_underlying
from skinns_cli.study.results.tables import StudyResults


def evaluate(study: StudyResults, folder: Path, settings: EvaluationSettings) -> None:
    """Write the results into `folder`, which is empty."""
    settings.check_baseline(list(study.models["model"]))
    study = within_period(study, settings)
    models, windows = study.models, _windows_reached(study)
    fitted = study.parameters.astype({"model": "category", "parameter": "category"})
    metrics = sample.PRICING_METRICS + sample.HEDGING_METRICS
    matrices, split = (
        list(sample.loss_matrices(study.losses, models, windows, chosen, settings.era_starts))
        for chosen in (metrics, sample.LEVEL_AND_SHAPE)
    )
    tested = [losses for losses in matrices if losses.metric in sample.TESTED_METRICS]

    pairwise = comparisons.compare_all(tested, models, settings.lags)
    dimensions = fitted.groupby("model", observed=True)["parameter"].nunique()
    listed = fitted["model"].isin(dimensions.index[dimensions <= parameters.MOST_LISTED])
    paths = parameters.parameter_paths(fitted, listed)
    steps = parameters.parameter_steps(paths, models)
    variances = illustrations.tenor_variances(study.statistics)
    regressions = vix_regressions(tested, paths, variances, windows, settings)
    converged = vix_regressions([], parameters.converged(paths), variances[:0], windows, settings)
    claims = Scorecard(models, tested, pairwise, regressions, converged, steps, settings)
    results = Results(
        panel=study.panel.model_dump(mode="json"),
        evaluation=settings,
        models=models.assign(parameters=[dimensions.get(name, 0) for name in models["model"]]),
        windows=windows,
        fits=study.fits,
        settings=study.settings.rename(columns={"value": "choice"}),
        training=study.training,
        losses=study.losses,
        levels=levels.mean_levels(matrices, models, settings),
        level_shape=levels.level_and_shape(split, settings),
        bucket_levels=levels.bucket_levels(study.buckets, matrices),
        comparisons=pairwise,
        comparisons_by_lag=comparisons.compare_at_lags(tested, settings),
        comparisons_by_era=comparisons.compare_by_era(tested, models, settings),
        regressions=regressions,
        converged_regressions=converged,
        scorecard=scorecard(claims),
        sweep=sweep_summary(study.sweep, settings),
        underlyings=by_underlying(
            study.sweep, "test_month", partial(comparisons.against_baseline, settings=settings)
        ),
        arbitrage=levels.arbitrage_shares(study.arbitrage),
        parameter_paths=paths,
        parameter_summary=parameters.parameter_summary(fitted, listed),
        parameter_steps=steps,
        statistics=study.statistics,
        densities=illustrations.chosen_densities(fitted, variances, windows),
        smiles=illustrations.chosen_smiles(study.smiles, windows),
        gradients=study.gradients,
    )
    # Starts and bounds are in the summary, and would double the size of a very large file.
    write_results(results, folder, parameters=fitted.drop(columns=["start", "lower", "upper"]))


def _windows_reached(study: StudyResults) -> pd.DataFrame:
    """The windows that some model has been fitted on, or has failed on."""
    tried = study.fits.loc[study.fits["status"] != "missing", "window"]
    return study.windows[study.windows["window"].isin(tried)].sort_values("window")
