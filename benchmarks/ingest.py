"""A WRDS-style CSV of simulated quotes to a panel, against pandas on the same cores."""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import exchange_calendars  # noqa: F401  (loaded before the clock starts, as pandas is)
import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet as pq

import skinns_cli.market.building.build  # noqa: F401  (likewise)
from benchmarks.ratio import Ratio
from skinns_cli.market.calendar import trading_days
from skinns_cli.market.ingest import ingest
from skinns_cli.market.settings import DataSettings
from skinns_cli.market.simulation import simulate

ROWS_A_YEAR = 4_500_000  # in the simulated market's last year, and fewer before
COMPARED = ["strike", "spot", "maturity", "rate", "dividend_yield", "forward", "mid", "next_mid"]


def measure(rows: int = 4_000_000) -> list[Ratio]:
    rivals = [
        ("pandas.read_csv and merges", partial(_pandas, tuned=False)),
        ("the same with chosen columns and declared types", partial(_pandas, tuned=True)),
    ]
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        data, ours, theirs = (Path(scratch) / name for name in ("data", "ours", "theirs"))
        written = _write_csv(data, rows)
        size = (data / "opprcd.csv").stat().st_size
        work = f"Ingest {written / 1e6:.1f} million CSV rows ({size / 1e9:.2f} GB)"
        our_seconds, our_peak = _alone(_ours, data, ours)
        for rival, run in rivals:
            rival_seconds, rival_peak = _alone(run, data, theirs)
            totals = [pd.read_parquet(panel, columns=COMPARED).sum() for panel in (ours, theirs)]
            note = (
                f"column totals agree to {(totals[0] / totals[1] - 1).abs().max():.0e}; "
                f"peak memory {our_peak:.2f} GB against {rival_peak:.2f} GB; ours also hashes "
                "and checks its input"
            )
            ratios.append(Ratio(work, rival, rival_seconds, our_seconds, 2.0, note))
    return ratios


def _write_csv(folder: Path, rows: int) -> int:
    """The market's latest `rows` quotes, as one file with the columns of the manual's query."""
    first = "2022-01-01" if rows <= ROWS_A_YEAR else "1996-01-04"
    simulate(folder, "full", first=first)
    years = sorted(folder.glob("opprcd*.parquet"))
    surplus = sum(pq.read_metadata(year).num_rows for year in years) - rows
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    written = 0
    with pyarrow.csv.CSVWriter(
        folder / "opprcd.csv", pq.read_schema(years[0]), write_options=options
    ) as writer:
        for year in years:
            table = pq.read_table(year)
            part = table.slice(min(max(surplus, 0), len(table)))
            writer.write_table(part)
            surplus, written = surplus - len(table), written + len(part)
            year.unlink()
    return written


def _alone(work, data: Path, panel: Path) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_timed, work, data, panel).result()


def _timed(work, data: Path, panel: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    start = time.perf_counter()
    work(data, panel)
    seconds = time.perf_counter() - start
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return seconds, int(peak) * 1024 / 1e9


def _ours(data: Path, panel: Path) -> None:
    ingest(DataSettings(source=data), panel)


def _pandas(data: Path, panel: Path, tuned: bool) -> None:
    types = dict.fromkeys(["date", "exdate", "cp_flag"], "category")
    types |= dict.fromkeys(["strike_price", "best_bid", "best_offer"], "float64")
    types |= {"optionid": "int64", "am_settlement": "int8", "ss_flag": "int8"}
    options = {"usecols": list(types), "dtype": types} if tuned else {}
    quotes = pd.read_csv(data / "opprcd.csv", **options)
    quotes = quotes[(quotes.cp_flag == "C") & (quotes.ss_flag == 0)]
    quotes = quotes[(quotes.best_bid >= 0) & (quotes.best_offer > 0)]
    for name in ("date", "exdate"):
        codes, spellings = quotes[name].factorize()
        quotes[name] = pd.to_datetime(list(spellings)).to_numpy("M8[s]")[codes]
    quotes = quotes.drop(columns=["cp_flag", "ss_flag"]).drop_duplicates(["date", "optionid"])
    quotes["mid"] = (quotes.best_bid + quotes.best_offer) / 2
    tomorrow = quotes[["date", "optionid", "mid"]]
    tomorrow.columns = ["next_date", "optionid", "next_mid"]

    sessions = trading_days("1995-01-01", "2027-12-31").astype("M8[s]")
    quotes["expiry"] = sessions[np.searchsorted(sessions, quotes.exdate, side="right") - 1]
    quotes["days"] = (quotes.expiry - quotes.date).dt.days - quotes.am_settlement
    # A morning's expiry beside the evening before's keeps its true life, or the two would be one.
    has_eve = quotes.groupby(["date", "days"]).am_settlement.transform("min") < quotes.am_settlement
    quotes["days"] += has_eve * (1 - 6.5 / 24)
    is_kept = quotes.days.between(7, 365, "neither") & (quotes.best_bid <= quotes.best_offer)
    quotes = quotes[is_kept]

    def small(name: str) -> pd.DataFrame:
        return pd.read_parquet(data / f"{name}.parquet").astype({"date": "M8[s]"})

    daily = small("secprd")[["date"]].assign(spot=small("secprd").close.abs())
    daily = pd.merge_asof(daily, small("idxdvd")[["date", "rate"]], on="date")
    daily["dividend_yield"] = daily.pop("rate") / 100
    daily[["next_date", "next_spot"]] = daily[["date", "spot"]].shift(-1)
    curves = dict(iter(small("zerocd").dropna().groupby("date")))
    known = pd.DatetimeIndex(curves)
    rates = []
    for date, tenors in quotes[["date", "days"]].drop_duplicates().groupby("date"):
        curve = curves[known.asof(date)]
        rates.append(tenors.assign(rate=np.interp(tenors.days, curve.days, curve.rate) / 100))
    quotes = quotes.merge(pd.concat(rates).merge(daily, on="date"), on=["date", "days"])
    quotes = quotes.merge(tomorrow, on=["next_date", "optionid"], how="left")
    quotes["strike"], quotes["maturity"] = quotes.strike_price / 1000, quotes.days / 365
    quotes["next_days"] = (quotes.next_date - quotes.date).dt.days
    quotes = quotes.sort_values(["date", "days", "strike"])
    carry = (quotes.rate - quotes.dividend_yield) * quotes.maturity
    quotes["forward"] = quotes.spot * np.exp(carry)
    further = ["next_spot", "next_days", "best_bid", "best_offer"]
    quotes[["date", "expiry", *COMPARED, *further]].to_parquet(panel, index=False)
