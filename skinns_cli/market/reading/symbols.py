"""OCC option symbols, such as SPXW190501C01800000: root, expiry, side and strike."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skinns_cli.market.reading.tables import Table
from skinns_cli.market.reading.values import is_text
from skinns_cli.market.reading.vocabulary import COLUMNS, side_of
from skinns_cli.market.settings import Side

# The OCC pads the root to six characters and the strike to eight digits. Vendors drop the
# padding, and some put O: or a dot in front.
_STEM = r"^\s*(?:O:|[.-])?(?P<root>[A-Z0-9]{1,6}?)\s*(?P<expiry>\d\d[01]\d[0-3]\d)(?P<side>[CP])"
_SYMBOL = rf"(?i){_STEM}(?P<strike>\d+(?:\.\d+)?)\s*$"
_WITHOUT_STRIKE = re.compile(rf"(?i){_STEM}$")


@lru_cache(2**16)
def _parts(text: str) -> tuple[str, np.datetime64, Side | None]:
    """The root, expiry and side of a symbol that `find_symbols` has shortened; else blanks."""
    if match := _WITHOUT_STRIKE.match(text):
        with suppress(ValueError):
            expiry = np.datetime64(date.fromisoformat(f"20{match['expiry']}"))
            return match["root"].upper(), expiry, side_of(match["side"])
    return "", np.datetime64("NaT", "D"), None


def occ_root(text: str) -> str:
    return _parts(text)[0]


def expiry_in(text: str) -> np.datetime64:
    return _parts(text)[1]


def side_in(text: str) -> Side | None:
    return _parts(text)[2]


def other_root(text: str) -> str:
    """The first word of text that is no OCC symbol."""
    return "" if occ_root(text) else text.split(" ")[0].upper()


def root_of(text: str) -> str:
    return occ_root(text) or other_root(text)


def find_symbols(table: Table) -> None:
    """Read a column of OCC symbols, whatever its name, as `symbol`.

    Expiry, side and strike are taken from it where the table has no column for them.
    """
    found = table.holding(re.compile(_SYMBOL).match)
    if found:
        table.add("symbol", "name", found[0])
        for name in ("underlying", "contract"):  # a `ticker` or a `root` may hold the symbols
            if name in table and table.position(name) == found[0]:
                table.remove(name)
        for name in ("expiry", "side", "strike"):
            if name not in table:
                table.add(name, COLUMNS[name].kind, found[0], derive=partial(_part, name))
    if "symbol" in table:  # whose first rows may be older than these symbols
        table.add("symbol", "name", table.position("symbol"), derive=_without_strikes)


def _part(name: str, symbols: pa.Array) -> pa.Array:
    found = pc.struct_field(pc.extract_regex(symbols.cast(pa.string()), _SYMBOL), name)
    return pc.binary_join_element_wise("20", found, "") if name == "expiry" else found


def _without_strikes(texts: pa.Array) -> pa.Array:
    """Symbols less their strikes, so that few are distinct. Other text is unchanged."""
    if not is_text(texts):
        return texts
    stems = pc.dictionary_encode(pc.ascii_rtrim(texts, "0123456789. "))
    is_stem = [bool(_WITHOUT_STRIKE.match(stem)) for stem in stems.dictionary.to_pylist()]
    if all(is_stem):
        return stems
    return pc.if_else(pa.array(is_stem).take(stems.indices), stems.dictionary_decode(), texts)
