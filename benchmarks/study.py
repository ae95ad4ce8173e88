"""paper.yaml on the full-size simulated market, run whole, against the extrapolated plain loop."""

import resource

import pandas as pd

from benchmarks import plain
from benchmarks.plain_models import plain_steps
from benchmarks.ratio import Ratio
from benchmarks.studies import full_market, scratch, skinns
from benchmarks.window import tensors_of
from skinns_cli.execution.local import available_cores
from skinns_cli.market.panel import Panel
from skinns_cli.study.results.collect import collect
from skinns_cli.study.settings import ScheduleSettings
from skinns_cli.study.windows.market_view import MarketView
from skinns_cli.study.windows.schedule import splits_of

# Fewer than the mean window has. A row costs the plain loop more in larger batches, not less.
_TIMED_ROWS = 30_000


def measure() -> list[Ratio]:
    output = scratch("paper")
    options = ("--config", "paper.yaml", "--data", full_market(), "--output", output)
    skinns("train-surrogate", *options)
    stages = {stage: skinns(stage, *options) for stage in ("ingest", "roll", "evaluate", "report")}
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    study = collect(output)
    market = MarketView(Panel(output / "panel"))
    window = splits_of(market.panel, ScheduleSettings())[300]
    x, y = tensors_of(market.selected(window.train)[:_TIMED_ROWS])
    rows = study.windows.train_quotes.sum()
    plain_seconds = pd.Series(
        {
            name: plain.seconds_a_step(step, 3) * steps * rows / len(x)
            for name, (step, steps) in plain_steps(x, y).items()
        }
    )
    by_model = pd.DataFrame(
        {
            "seconds a fit": study.fits.groupby("model").seconds.mean(),
            "plain, extrapolated": plain_seconds / len(study.windows),
            "horizon 1 RMSE, bp": study.losses.query("horizon == 1").groupby("model").rmse.mean()
            * 1e4,
        }
    )
    cores = available_cores()
    note = (
        f"{study.panel.quotes:,} quotes on {cores} cores; "
        f"fits {study.fits.status.value_counts().to_dict()}; largest process {peak:.1f} GB\n"
        "    The rival is training alone, EXTRAPOLATED from timed steps, and perfectly parallel. "
        "Neither side includes pre-training.\n"
        f"    {', '.join(f'{stage} {seconds:.0f} s' for stage, seconds in stages.items())}\n"
        f"{by_model.sort_values('seconds a fit', ascending=False).round(3).to_string()}"
    )
    rival, ours = plain_seconds.sum() / cores, sum(stages.values())
    return [Ratio("paper.yaml at full size", "the plain loop", rival, ours, 500, note)]
