"""Two workers against one, through the command."""

from benchmarks.ratio import Ratio
from benchmarks.studies import mean_errors, scratch, skinns


def measure() -> list[Ratio]:
    seconds, errors = [], []
    for jobs in (1, 2):
        study = ("--config", "heston.yaml", "--output", scratch(f"jobs-{jobs}"))
        skinns("ingest", *study)
        seconds.append(skinns("roll", *study, "--jobs", jobs))
        errors.append(mean_errors(scratch(f"jobs-{jobs}")))
    note = f"heston.yaml, 317 windows; identical errors: {errors[0].equals(errors[1])}"
    return [Ratio("Two workers", "one worker", *seconds, 1.8, note)]
