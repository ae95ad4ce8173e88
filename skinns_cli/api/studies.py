"""Running an option study from Python, and reading its folder as DataFrames."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from skinns_cli.api.option_fit import OptionFit
from skinns_cli.common.errors import suggestion
from skinns_cli.evaluation.results import read_frame
from skinns_cli.execution.progress import Progress
from skinns_cli.market.panel import Panel
from skinns_cli.market.reading.choice import listed
from skinns_cli.pipeline import runner
from skinns_cli.pipeline.configuration import changes_from, open_fitted_study, open_study
from skinns_cli.pipeline.options import OptionStudy
from skinns_cli.pipeline.progress import ConsoleProgress
from skinns_cli.pipeline.study import Request, Study
from skinns_cli.study.folder import StudyFolder
from skinns_cli.study.stored import LATEST, stored_fit


class StudyOutput:
    """An output folder. Each table in its results/ is an attribute, such as `losses`."""

    def __init__(self, output: Path | str) -> None:
        self.output = Path(output).expanduser().absolute()
        StudyFolder.open(self.output)

    @property
    def panel(self) -> pd.DataFrame:
        """The clean quotes."""
        folder = StudyFolder.open(self.output)
        if not folder.holds_surfaces:
            return _quotes(folder.panel())
        by_name = {m.swept_value: _quotes(folder.panel(m.reads.panel)) for m in folder.listed}
        return pd.concat(by_name, names=["underlying"]).reset_index(0).reset_index(drop=True)

    @property
    def report(self) -> Path:
        """The report's page, which is written first if it is out of date."""
        runner.report(self._study(), Progress())
        return self.output / "report" / "index.html"

    def model(
        self,
        name: str | None = None,
        window: object = LATEST,
        underlying: str | int | None = None,
        *,
        date: object = None,
    ) -> OptionFit:
        """The model's fit on a window or of a date, by default its latest."""
        folder, chosen = StudyFolder.open(self.output), window if date is None else date
        window = str(chosen) if isinstance(chosen, str | Integral) else f"{pd.Timestamp(chosen):%F}"
        named = None if underlying is None else str(underlying)
        return OptionFit.of(stored_fit(folder, name or folder.only_model(), window, named))

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_") or name == "output":
            raise AttributeError(name)
        runner.evaluate(self._study(), Progress(), if_stale=True)
        if (path := self._tables().get(name)) is None:
            raise AttributeError(f"There is no table '{name}'. {suggestion(name, self._tables())}")
        return read_frame(path) if path.suffix == ".csv" else _with_dates(pd.read_parquet(path))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._tables()]

    def __repr__(self) -> str:
        folder = StudyFolder.open(self.output)
        if folder.holds_surfaces:
            about = f"surfaces of {listed(model.swept_value for model in folder.listed)}"
        else:
            summary = folder.panel().summary
            about = f"{summary.quotes:,} {'simulated ' * summary.simulated}quotes"
            about += f", {summary.first_date} to {summary.last_date}"
        return "\n".join(
            [f"Study in {self.output}: {about}", *runner.status(self._study()).lines()]
        )

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _study(self) -> Study:
        return open_fitted_study(None, self.output, {})

    def _tables(self) -> dict[str, Path]:
        paths = sorted((self.output / "results").glob("[!._]*"))
        return {path.stem: path for path in paths if path.suffix in (".csv", ".parquet")}


def run_study(
    config: str | Path | None = None,
    *,
    data: str | Path | None = None,
    output: str | Path | None = None,
    models: str | Sequence[str] | None = None,
    windows: str | int | Iterable[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
) -> StudyOutput:
    """What `skinns run` does, with the same arguments. `settings` are by dotted key."""
    root = None if output is None else Path(output).expanduser()
    changes = changes_from(data, settings or {})
    study = open_study(OptionStudy, None if config is None else str(config), root, changes)
    if isinstance(windows, Iterable) and not isinstance(windows, str):
        windows = ",".join(map(str, windows))
    chosen = None if windows is None else str(windows)
    request = Request(study.model_names(models), chosen, jobs=jobs, overwrite=overwrite)
    runner.run(study, request, ConsoleProgress())
    return StudyOutput(study.root)


def load_study(output: Path | str) -> StudyOutput:
    """The study that `skinns run`, `fit`, `surface` or `run_study` left in `output`."""
    return StudyOutput(output)


def _with_dates(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({name: "datetime64[s]" for name in ("date", "expiry") if name in table})


def _quotes(panel: Panel) -> pd.DataFrame:
    assert panel.folder
    months = [panel.folder / f"{month}.parquet" for month in panel.summary.month_quotes]
    return _with_dates(pd.read_parquet(months))
