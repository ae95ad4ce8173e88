"""solved.yaml against paper.yaml on the full-size simulated market."""

import pandas as pd

from benchmarks.ratio import Ratio
from benchmarks.studies import full_market, mean_errors, run_skinns, scratch, skinns
from skinns_cli.study.results.collect import collect
from skinns_cli.study.windows.schedule import BLOCK_SIZE


def measure(*blocks: str) -> list[Ratio]:
    """Every window, or only those of the numbered blocks, 1 to 19."""
    ends = [int(block) * BLOCK_SIZE for block in blocks]
    windows = ",".join(f"{end - BLOCK_SIZE + 1}-{end}" for end in ends)
    chosen = ("--windows", windows) if windows else ()
    seconds, notes, tables = [], [], {}
    for recipe in ("paper", "solved"):
        output = scratch(f"recipe-{recipe}")
        study = ("--config", f"{recipe}.yaml", "--data", full_market(), "--output", output)
        skinns("train-surrogate", *study)
        skinns("ingest", *study)
        usage = run_skinns("roll", *study, *chosen)
        fits = collect(output).fits
        seconds.append(usage.seconds)
        notes.append(
            f"{recipe}.yaml: fits {fits.status.value_counts().to_dict()}; {usage.cpu_seconds:.0f} "
            f"s of CPU; at most {usage.gigabytes:.2f} GB in one process"
        )
        tables[f"{recipe}, s a fit"] = fits.groupby("model").seconds.mean()
        tables[f"{recipe}, bp at horizon 1"] = mean_errors(output).xs(1, level="horizon")
    note = "\n    ".join(notes) + "\n" + pd.DataFrame(tables).round(3).to_string()
    work = f"`roll` of solved.yaml at full size, windows {windows or 'all'}"
    return [Ratio(work, "paper.yaml", *seconds, 1, note)]
