"""The tables that evaluation starts from, for each design."""

from dataclasses import dataclass

from pandas import DataFrame

from skinns_cli.market.summary import PanelSummary


@dataclass(frozen=True)
class StudyResults:
    """Each table keeps its columns when empty. Only finished fits have scores.

    If there is a sweep, `sweep` has the losses of every run. The unswept one has no `setting`.
    """

    models: DataFrame
    windows: DataFrame
    fits: DataFrame
    losses: DataFrame
    buckets: DataFrame
    parameters: DataFrame
    training: DataFrame
    statistics: DataFrame
    arbitrage: DataFrame
    smiles: DataFrame
    gradients: DataFrame
    sweep: DataFrame
    settings: DataFrame
    panel: PanelSummary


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
