"""OCC option symbols, such as SPXW190501C01800000: root, expiry, side and strike."""

import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from skinns_cli.market.reading.tables import Table
from skinns_cli.market.reading.values import is_text
from skinns_cli.market.vocabulary import COLUMNS, side_of

# The OCC pads the root to six characters and the strike to eight digits. Vendors drop the
# padding, and some put O: or a dot in front.
_STEM = r"^\s*(?:O:|[.-])?(?P<root>[A-Z0-9]{1,6}?)\s*(?P<expiry>\d\d[01]\d[0-3]\d)(?P<side>[CP])"
_SYMBOL = rf"(?i){_STEM}(?P<strike>\d+(?:\.\d+)?)\s*$"
_WITHOUT_STRIKE = re.compile(rf"(?i){_STEM}$")


def root_of(text: str) -> str:
    """The root of a symbol that `find_symbols` has shortened. Other text gives its first word."""
    match = _WITHOUT_STRIKE.match(text)
    return (match["root"] if match else text.split(" ")[0]).upper()


def side_in(text: str) -> str | None:
    """The side of a symbol that `find_symbols` has shortened, or None for other text."""
    match = _WITHOUT_STRIKE.match(text)
    return side_of(match["side"]) if match else None


def find_symbols(table: Table) -> None:
    """Read a column of OCC symbols, whatever its name, as `symbol`.

    Expiry, side and strike are taken from it where the table has no column for them.
    """
    found = table.holding(re.compile(_SYMBOL).match)
    if found:
        table.add("symbol", "text", found[0])
        if "security" in table and table.position("security") == found[0]:
            table.remove("security")  # a `ticker` of the option, not of its underlying
        for name in ("expiry", "side", "strike"):
            if name not in table:
                table.add(name, COLUMNS[name].kind, found[0], derive=partial(_part, name))
    if "symbol" in table:  # whose first rows may be older than these symbols
        table.add("symbol", "text", table.position("symbol"), derive=_without_strikes)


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
