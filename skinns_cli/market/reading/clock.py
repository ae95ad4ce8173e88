"""The time of day in a stamp. A stamp in UTC is moved to New York, which may change its day."""

import re
from contextlib import suppress
from datetime import datetime, time
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NEW_YORK = "America/New_York"
OPENING, CLOSE = 9.5, 16.0  # hours
MORNING = (CLOSE - OPENING) / 24  # days from an AM settlement to that day's close
_UTC_NAMES = ("UTC", "Etc/UTC", "GMT", "Z", "+00:00")
_IN_UTC = re.compile(r"(.*\d:\d\d[\d.]*)\s*(?:Z|UTC|GMT|\+00:?(?:00)?)", re.IGNORECASE)
_CLOCK = re.compile(r"(\d?\d):(\d\d)(?::[\d.]+)?\s*([AP]M)?", re.IGNORECASE)
_HOURS = re.compile(r"(?:[89]|1\d|2[0-3])(\.\d+)?")  # optionsDX's QUOTE_TIME_HOURS


def local_text(stamp: str) -> str:
    """The stamp on the exchange's clock. Midnight stays, as it stands for a date with no time."""
    if match := _IN_UTC.fullmatch(stamp):
        with suppress(ValueError):
            moment = datetime.fromisoformat(f"{match[1]}Z")
            if moment.time() != time():
                return f"{moment.astimezone(ZoneInfo(NEW_YORK)):%Y-%m-%d %H:%M:%S}"
    return stamp


def local_stamps(stamps: pa.Array) -> np.ndarray:
    """`local_text` for a column that is stored as dates or stamps."""
    moments = stamps.to_numpy(zero_copy_only=False)
    if (zone := getattr(stamps.type, "tz", None)) is None:
        return moments
    if zone not in _UTC_NAMES:
        return pc.local_timestamp(stamps).to_numpy(zero_copy_only=False)
    there = pc.local_timestamp(stamps.cast(pa.timestamp(stamps.type.unit, NEW_YORK)))
    is_date = moments == moments.astype("M8[D]")
    return np.where(is_date, moments, there.to_numpy(zero_copy_only=False))


def hours_in_text(stamp: str) -> float:
    """15.75 for a quarter to four, or NaN if the text has no time but midnight."""
    if match := _CLOCK.search(local_text(stamp)):
        hour, minute, half = match.groups()
        hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
        return hours + int(minute) / 60 or np.nan
    return float(stamp) if _HOURS.fullmatch(stamp) else np.nan


def hours_in_stamps(stamps: pa.Array) -> np.ndarray:
    moments = local_stamps(stamps).astype("M8[m]")
    hours = (moments - moments.astype("M8[D]")) / np.timedelta64(1, "h")
    return np.where(hours > 0, hours, np.nan)
