"""Training and scoring on a GPU against two CPU cores. Not part of `make bench`."""

from benchmarks.ratio import Ratio
from benchmarks.studies import mean_errors, scratch, skinns
from skinns_cli.study.results import collect

_MODELS = "NN,NN+Shape,SKINN+BSM,SKINN+HSV,SKINN+HSVJ,SKINN+SABR,SKINN+MOPA"


def measure() -> list[Ratio]:
    seconds, fitting, errors = {}, {}, {}
    for device, jobs in (("cpu", 2), ("cuda", 1)):
        study = ("--config", "heston.yaml", "--output", scratch(device))
        skinns("ingest", *study)
        options = ("--models", _MODELS, "--device", device, "--jobs", jobs)
        seconds[device] = skinns("roll", *study, *options)
        fitting[device] = collect(scratch(device)).fits.seconds.sum() / jobs
        errors[device] = mean_errors(scratch(device))
    gap = (errors["cuda"] / errors["cpu"] - 1).abs().max()
    note = f"{_MODELS} on 317 windows; mean RMSEs differ by at most {gap:.2%}"
    return [
        Ratio("Fits and scores on a GPU", "two cores", *fitting.values(), 20, note),
        Ratio("The whole command on a GPU", "two cores", *seconds.values(), 20, "with start-up"),
    ]
