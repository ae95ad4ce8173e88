"""Every shipped config, briefly, on two CPU cores and on a GPU. `make test-gpu` runs it."""

import sys
from pathlib import Path

import pandas as pd

from benchmarks.ratio import Ratio
from benchmarks.studies import scratch, skinns
from skinns_cli.common.config import shipped_configs
from skinns_cli.common.errors import UserError
from skinns_cli.execution.device import workers_for

_LARGEST_GAP = 0.01  # between the devices' mean errors; float32 rounding stays well below it
# Both devices read the same pre-trained networks, so rough ones serve.
_ROUGH = [
    *(f"surrogates.{name}=200000" for name in ("heston_labels", "non_affine_labels")),
    *(f"surrogates.{name}=2000" for name in ("steps", "surfaces", "autoencoder_steps")),
    "gradient_experiment=false",
]
_BRIEF = {
    "portfolio.yaml": ["seeds=1", "layers=2", "simulation.months=24"],
    "daily.yaml": ["data.end=1996-01-31", "windows=1-8"],
    "robustness.yaml": ["data.end=1998-12-31", "windows=1-4"],
    "sensitivity.yaml": ["data.end=1997-12-31", "windows=1-16", "training.steps=50"],
}
_USUAL = ["data.end=1997-12-31", "windows=1-16", *_ROUGH]


def compare(config: str, device: str) -> Ratio:
    """Fitting and scoring, with the data and the pre-trained networks prepared beforehand."""
    is_portfolio, seconds, results = config == "portfolio.yaml", [], []
    for number, where in enumerate([("--device=cpu", "--jobs=2"), (f"--device={device}",)]):
        output = scratch(f"{config}-{number}")
        changes = (f"--set={change}" for change in _BRIEF.get(config, _USUAL))
        study = ("--config", config, "--output", output, *changes)
        for stage in () if is_portfolio else ("ingest", "train-surrogate"):
            skinns(stage, *study)
        seconds.append(skinns("portfolio" if is_portfolio else "roll", *study, *where))
        results.append(_deviations(output) if is_portfolio else _mean_errors(output))
    gaps = (results[1] / results[0] - 1).abs()
    note = f"the results differ by at most {gaps.max():.3%}, for {gaps.idxmax()}"
    agree = bool((gaps <= _LARGEST_GAP).all())
    return Ratio(f"{config} on {device}", "two cores", *seconds, 1, note, agree)


def _mean_errors(output: Path) -> pd.Series:
    """Of prices, or of hedges for a model that gives no prices."""
    skinns("evaluate", "--output", output)
    losses = pd.read_csv(output / "results" / "losses.csv")
    return losses["rmse"].fillna(losses.get("mshe", 0)).groupby(losses["model"]).mean()


def _deviations(output: Path) -> pd.Series:
    """A mean return is too noisy to compare, as rounding can swap two stocks' ranks."""
    return pd.read_csv(output / "results" / "portfolio.csv").groupby("model")["sd"].mean()


def main() -> None:
    try:
        workers_for("cuda", None)
    except UserError as error:
        sys.exit(f"There is no GPU to test: {error}")
    differing = []
    for config in shipped_configs():
        ratio = compare(config, "cuda")
        print(f"{ratio.work}: {ratio.rival_seconds / ratio.our_seconds:.2f} times {ratio.rival}")
        print(f"    {ratio.note}", flush=True)
        differing += [config] * (not ratio.is_accurate)
    if differing:
        sys.exit(f"The GPU's results are not the CPU's for {', '.join(differing)}.")


if __name__ == "__main__":
    main()
