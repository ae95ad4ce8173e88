"""The data that a model reads on a window, and the hash that its stored fit is checked against."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from skinns_cli.common.settings import fingerprint
from skinns_cli.market.panel import Panel
from skinns_cli.study.windows.split import Split


class Reads(BaseModel):
    """What a model's `Needs` say of data, in a form that is read back without the model."""

    model_config = ConfigDict(frozen=True)

    panel: str  # its folder, within the output folder
    training_panel: str  # `panel`, unless `training.filters` narrows it
    series: tuple[str, ...] = ()
    history_months: int | None = None
    lookback_days: int = 0

    @property
    def panels(self) -> set[str]:
        return {self.panel, self.training_panel}

    def first_day(self, split: Split, panel: Panel) -> np.datetime64:
        """The earliest whose quotes reach the fit or a prediction."""
        months = self.history_months
        first = split.history_start(months) if months else split.train.first
        if self.lookback_days and split.tests:
            tested = int(np.searchsorted(panel.dates, split.tests[min(split.tests)].first))
            first = min(first, panel.dates[max(tested - self.lookback_days, 0)])
        return first

    def hash(self, split: Split, panel: Panel, training: Panel, spreads: bool) -> str:
        """Changes only with the data that this split's fit and scores rest on."""
        first, tests = self.first_day(split, panel), split.tests.values()
        panels = [panel] if training is panel else [panel, training]
        return fingerprint(
            [one.hash_of(first, split.train.last, spreads=spreads) for one in panels],
            [panel.hash_of(test.first, test.last, hedges=True, spreads=spreads) for test in tests],
            [panel.series_hash(name, split.last_day) for name in self.series],
            panel.summary.holding_days if split.tests else None,
        )
