"""What drawing 512 rows a step saves, and what it costs out of sample."""

from benchmarks.ratio import Ratio
from benchmarks.studies import full_market, mean_errors, scratch, skinns, usual_market
from skinns_cli.study.results.collect import collect


def measure() -> list[Ratio]:
    return [
        _compare("the usual market", usual_market(), "1-92"),
        _compare("the full-size market", full_market(), "40,120,200,280"),
    ]


def _compare(name: str, data: object, windows: str) -> Ratio:
    seconds, errors = [], []
    for batch_size in ("full", 512):
        output = scratch(f"{name} {batch_size}")
        options = ["--models", "NN,SKINN+BSM", "--windows", windows, "--output", output]
        options += ["--set", f"training.batch_size={batch_size}"]
        skinns("roll", "--config", "heston.yaml", "--data", data, *options)
        seconds.append(collect(output).fits.seconds.mean())
        errors.append(mean_errors(output))
    gaps = errors[1] / errors[0] - 1
    note = ", ".join(f"{model} horizon {h} {gap:+.1%}" for (model, h), gap in gaps.items())
    note = f"windows {windows}; RMSE against full batch: {note}"
    return Ratio(f"Sampled rows on {name}", "batch_size: full", *seconds, 1, note)
