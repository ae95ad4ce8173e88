"""Everything that a daily study has stored, as the tables that its evaluation starts from."""

from collections.abc import Iterable
from dataclasses import dataclass

from pandas import DataFrame

from skinns_cli.common.config import Tree
from skinns_cli.market.summary import PanelSummary
from skinns_cli.study.fit_tables import FitTables
from skinns_cli.study.folder import StudyFolder

_SCORES = {
    "losses": "horizon date quotes rmse rmse_volatility inside mshe",
    "buckets": "horizon bucket volatility_quotes squared_volatility",
    "smiles": "horizon date days moneyness market_volatility model_volatility hidden",
}


@dataclass(frozen=True)
class DailyStudy:
    """`losses`, `buckets` and `smiles` are of every run of a sweep, and name it in `run`."""

    models: DataFrame
    runs: DataFrame
    fits: DataFrame
    losses: DataFrame
    buckets: DataFrame
    smiles: DataFrame
    parameters: DataFrame
    training: DataFrame
    settings: DataFrame
    panel: PanelSummary


def collect_days(folder: StudyFolder, settings: Iterable[Tree] = ()) -> DailyStudy:
    """`settings` are the rows of `described`, for the report to list."""
    stored = FitTables(folder, swept=_SCORES)
    return DailyStudy(
        models=stored.models(),
        runs=stored.runs,
        fits=stored.fits(),
        parameters=stored.parameters(),
        training=stored.training(),
        settings=DataFrame(list(settings)),
        panel=folder.panel().summary,
        **{name: stored.of_every_run(name, columns) for name, columns in _SCORES.items()},
    )
