"""What a cell means as a date, a number or a label. Each distinct spelling is parsed once."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from skinns_cli.market.reading import clock
from skinns_cli.market.settings import DateOrder

MISSING = {"", ".", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-99.99"}
MISSING_NAMES = MISSING - {"na", "nan", "nat", "null", "none"}  # these may be tickers
TEXT_TYPES = (pa.string(), pa.large_string())
MISSING_NUMBER = -99.99
DECIMALS = 9  # formats differ beyond these
YEARS = range(1900, 2149)
NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?:[ T,].*)?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
WHOLE = re.compile(r"(\d+|\d{1,3}(?:[.,'\s]\d{3})+?)(?:[.,]0*)?")
NUMBER = {
    point: re.compile(rf"[-+]?(\d*|[1-9]\d?\d?([{group}]\d{{3}})+)([{point}]\d*)?([eE][-+]?\d+)?")
    for point, group in (".,", ",.")
}
DECORATION = str.maketrans(dict.fromkeys("$% '\"\u2019\u00a0\u202f") | {"\u2212": "-"})


@dataclass(frozen=True)
class Labels:
    """A column of text as its distinct values, trimmed, with "" for a missing one."""

    distinct: list[str]
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Any:
        """One row's text, or the labels of several rows."""
        codes = self.codes[rows]
        return Labels(self.distinct, codes) if codes.ndim else self.distinct[codes]

    @staticmethod
    def first_filled(columns: Sequence["Labels"]) -> "Labels":
        """Each row's first text that is not missing."""
        found, *others = [column for column in columns if any(column.distinct)] or columns[:1]
        for other in others:
            if not all(found.distinct):
                codes = np.where(
                    found.map(bool, bool), found.codes, other.codes + len(found.distinct)
                )
                found = Labels([*found.distinct, *other.distinct], codes)
        return found

    @staticmethod
    def blank(size: int) -> "Labels":
        return Labels([""], np.zeros(size, np.int32))

    @staticmethod
    def joined(parts: Sequence["Labels"]) -> "Labels":
        starts = np.cumsum([0, *(len(part.distinct) for part in parts)])
        codes = [part.codes + start for part, start in zip(parts, starts, strict=False)]
        return Labels([text for part in parts for text in part.distinct], np.concatenate(codes))

    def present(self) -> set[str]:
        """The texts that some row has."""
        if len(texts := set(self.distinct)) > 1 or not len(self):
            texts = {self.distinct[code] for code in np.flatnonzero(np.bincount(self.codes))}
        return texts - {""}

    def replaced(self, rows: np.ndarray, text: str) -> "Labels":
        return Labels([*self.distinct, text], np.where(rows, len(self.distinct), self.codes))

    def map(self, function: Callable[[str], Any], dtype: Any) -> np.ndarray:
        by_text = {text: function(text) for text in dict.fromkeys(self.distinct)}
        return np.array([by_text[text] for text in self.distinct], dtype).take(self.codes)

    def renamed(self, function: Callable[[str], str]) -> "Labels":
        by_text = {text: function(text) for text in dict.fromkeys(self.distinct)}
        return Labels([by_text[text] for text in self.distinct], self.codes)


def labels(array: pa.Array, header: str, missing: set[str] = MISSING) -> Labels:
    """A cell that repeats its header, as in files joined end to end, counts as missing."""
    encoded = pc.dictionary_encode(array)
    values, codes = encoded.dictionary.to_pylist(), encoded.indices
    if codes.null_count:
        values, codes = [*values, None], codes.fill_null(len(values))
    texts = ["" if value is None else str(value).strip(' \t\xa0"') for value in values]
    texts = ["" if text.lower() in missing or text == header else text for text in texts]
    return Labels(texts, codes.to_numpy())


def plain(array: pa.Array) -> pa.Array:
    """The same values in a type that the functions here take."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_null(array.type) or pa.types.is_float32(array.type):
        return array.cast(pa.string())  # the shortest digits, so 0.05f is 0.05
    if pa.types.is_boolean(array.type):
        return array.cast(pa.int8())
    return array


def is_text(array: pa.Array) -> bool:
    return array.type in TEXT_TYPES


def whole(text: str) -> str:
    """An id or flag without the decimals or separators that saving it as a number adds."""
    match = WHOLE.fullmatch(text)
    return re.sub(r"\D", "", match[1]) if match else text


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark of the first number that can be read in one way only."""
    for text in texts:
        bare = text.translate(DECORATION)
        marks = [mark for mark in NUMBER if NUMBER[mark].fullmatch(bare)]
        if len(marks) == 1:
            return marks[0]
    return None


def is_word(text: str) -> bool:
    """Whether a cell is neither a number nor a code for a missing one."""
    bare = text.translate(DECORATION)
    return text.lower() not in MISSING and not any(n.fullmatch(bare) for n in NUMBER.values())


def number(text: str, mark: str) -> float:
    if not text:
        return np.nan
    bare = text.translate(DECORATION)
    if not NUMBER[mark].fullmatch(bare):
        raise ValueError(text)
    return float(bare.replace(",", "") if mark == "." else bare.replace(".", "").replace(",", "."))


def tidy(numbers: np.ndarray) -> np.ndarray:
    lowest, highest = numbers.min(initial=np.inf), numbers.max(initial=0)
    if lowest > MISSING_NUMBER and highest < 1e6:  # as in most columns of prices
        return numbers.round(DECIMALS)
    if lowest >= 1e6 and highest < np.inf:  # as in most columns of ids
        return numbers.copy()
    with np.errstate(over="ignore"):
        numbers = np.where(np.abs(numbers) < 1e6, numbers.round(DECIMALS), numbers)
    numbers[(numbers == MISSING_NUMBER) | np.isinf(numbers)] = np.nan
    return numbers


def holds_dates(array: pa.Array) -> bool:
    return pa.types.is_date(array.type) or pa.types.is_timestamp(array.type)


def stored_days(array: pa.Array) -> np.ndarray | None:
    """The days of a column stored as dates, unless a wild year needs a look."""
    if not holds_dates(array):
        return None
    days = clock.local_stamps(array).astype("M8[D]")
    first, end = (np.datetime64(str(year), "D") for year in (YEARS.start, YEARS.stop))
    return None if ((days < first) | (days >= end)).any() else days


def date_order(texts: Iterable[str]) -> DateOrder | None:
    """The order shown by the first date with a day above 12."""
    for match in filter(None, map(NUMERIC_DATE.fullmatch, texts)):
        if (int(match[1]) > 12) != (int(match[3]) > 12):
            return "day-first" if int(match[1]) > 12 else "month-first"
    return None


def is_ambiguous(text: str) -> bool:
    match = NUMERIC_DATE.fullmatch(text)
    return match is not None and int(match[1]) != int(match[3])


@lru_cache(2**16)
def day(text: str, order: DateOrder | None, epoch: str | None) -> np.datetime64:
    if not text:
        return np.datetime64("NaT", "D")
    text = clock.local_text(whole(text))
    if epoch and re.fullmatch(r"\d{1,5}(\.\d+)?", text):
        return np.datetime64(epoch) + int(float(text))
    found = _calendar_day(text, order)
    if found.year not in YEARS:
        raise ValueError(text)
    return np.datetime64(found, "D")


def _calendar_day(text: str, order: DateOrder | None) -> date:
    if match := NUMERIC_DATE.fullmatch(text):
        first, _, second, year = match.groups()
        layout = "%d %m " if order == "day-first" else "%m %d "
        layout += "%Y" if len(year) == 4 else "%y"
        return datetime.strptime(f"{first} {second} {year}", layout).date()
    with suppress(ValueError):
        return datetime.fromisoformat(text).date()
    if re.fullmatch(r"[\d.,]{1,7}|\d{9,}|\d{4}-\d\d-\d\d", text):
        raise ValueError(text)  # dateutil would guess
    text = re.sub(r"(?<=[A-Za-z]{3}\d{4}):.*", "", text)  # SAS's 04JAN1996:00:00:00
    # dateutil fills what is absent from its default, so only a whole date reads alike under two.
    one, other = (parser.parse(text, default=datetime(n, n, n), ignoretz=True) for n in (1, 3))
    if one != other:
        raise ValueError(text)
    return one.date()
