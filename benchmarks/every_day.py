"""`skinns surface` against a loop that fits SVI to each day and makes the same tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from time import process_time
from warnings import catch_warnings

import pandas as pd

from benchmarks.ratio import Ratio
from benchmarks.studies import real_market, scratch
from benchmarks.timing import one_core
from skinns_cli import api
from skinns_cli.common.errors import UserError
from skinns_cli.execution.progress import Progress
from skinns_cli.execution.tasks import Task
from skinns_cli.pipeline import runner
from skinns_cli.pipeline.configuration import open_study
from skinns_cli.pipeline.study import Request
from skinns_cli.pipeline.surfaces import SurfaceStudy
from skinns_cli.study.worker import fit_here


class _InThisProcess(SurfaceStudy):
    def fit(self, request: Request, tasks: Sequence[Task], progress: Progress) -> None:
        fit_here(task.run for task in tasks)


def measure(days: str = "48") -> Iterator[Ratio]:
    """The first days of an index's and of a stock's whole chains. Without them, simulated ones."""
    if not (markets := list(filter(None, map(real_market, ("spx-chain-2019", "goog-2011"))))):
        api.simulate(data := scratch("two-months"), "full", first="2019-05-01", last="2019-06-28")
        markets = [data]
    for market in markets:
        with one_core():
            for count in (1, int(days)):  # the first pass only warms both up
                path = _first_days(market, count)
                (theirs, their_share), (ours, our_share) = _loop(path), _command(path)
        note = (
            f"{int(days) / ours:.1f} chains a second on one core; inside the spread: "
            f"SVI {their_share:.1%}, ours {our_share:.1%}"
        )
        yield Ratio(f"{days} days of {market.name}", "a loop over SVI", theirs, ours, 2, note)


def _first_days(market: Path, count: int) -> Path:
    """One file of quotes that holds their spot."""
    quotes = pd.concat(map(pd.read_parquet, sorted(market.glob("opprcd*"))))
    if closes := list(market.glob("secprd*")):
        quotes = quotes.merge(pd.read_parquet(closes[0])[["date", "close"]], on="date")
    quotes = quotes.rename(columns={"close": "spot", "quotedate": "date"})
    path = Path(mkdtemp(dir=scratch(""))) / "quotes.parquet"
    quotes[quotes["date"].isin(quotes["date"].unique()[:count])].to_parquet(path)
    return path


def _loop(path: Path) -> tuple[float, float]:
    started, fits, tables = process_time(), [], []
    quotes = pd.read_parquet(path)
    quotes["date"] = pd.to_datetime(quotes["date"])
    for _, chain in quotes.groupby("date"):
        with suppress(UserError), catch_warnings(action="ignore"):
            fits.append(fit := api.fit_options(chain, "SVI"))
            tables.append((fit.grid(), fit.moments(), fit.forwards))
    for number, parts in enumerate(zip(*tables, strict=True)):
        pd.concat(parts).to_parquet(path.with_name(f"svi-{number}.parquet"))
    seconds = process_time() - started
    return seconds, pd.Series([fit._fitted.accuracy.inside for fit in fits]).median()


def _command(path: Path) -> tuple[float, float]:
    """From the file to the four results, without the start of workers and without the page."""
    started, output = process_time(), path.with_name("surfaces")
    study = open_study(_InThisProcess, None, output, {"data.source": path})
    with suppress(UserError):  # a day left out
        runner.run(study, Request(jobs=1), Progress(), publish=False)
    runner.evaluate(study, Progress())
    seconds = process_time() - started
    return seconds, pd.read_csv(output / "results" / "quality.csv")["inside"].median()
