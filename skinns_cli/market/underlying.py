"""What an option is written on, as told by an id, a ticker or the root of its symbol."""

import re
from dataclasses import dataclass
from functools import lru_cache
from unicodedata import normalize

UNNAMED = "unnamed"  # in results, for quotes that name no underlying

# Indices whose options trade under several roots.
_INDEX_ROOTS = {
    root: index
    for index, roots in {
        "SPX": ("SPX", "SPXW", "SPXQ", "SPXPM"),
        "XSP": ("XSP", "XSPAM"),
        "NDX": ("NDX", "NDXP"),
        "XND": ("XND",),
        "RUT": ("RUT", "RUTW", "RUTQ"),
        "MRUT": ("MRUT",),
        "DJX": ("DJX", "DJXW"),
        "VIX": ("VIX", "VIXW"),
    }.items()
    for root in roots
}
_SYNONYMS = _INDEX_ROOTS | dict.fromkeys(("108105", "GSPC", "SP500", "INX"), "SPX")
_INDEX_MARKS = re.compile(r"^(?:I:|[\^$._])|\.X$")
_TICKER = re.compile(r"[A-Z][A-Z&]{0,9}(?:[./-][A-Z])?")
_EXCHANGE_SYMBOL = re.compile(r"[A-Z]{2,}(?=[-_]?\d\w{5})")  # NIFTY25JAN26150CE
_ADJUSTED = re.compile(r"\d?(?P<stem>[A-Z]{1,5})\d?")


@dataclass(frozen=True)
class Underlying:
    """`name` is as the quotes spell it, or empty. `names` are all of its names, in `canonical`."""

    name: str = ""
    names: frozenset[str] = frozenset()
    is_assumed: bool = False  # whether only `data.secid` names it

    @property
    def title(self) -> str:
        return "S&P 500" if "SPX" in self.names else self.name

    def is_called(self, name: str) -> bool:
        return bool(name) and canonical(name) in self.names

    def rules_out(self, name: str) -> bool:
        """Whether `name` is another's. An id cannot be compared with a ticker."""
        other = canonical(name)
        if not other or other in self.names:
            return False
        known = {*self.names, *(synonym for synonym in _SYNONYMS if self.is_called(synonym))}
        return any(own.isdigit() == other.isdigit() for own in known if own)


def plain_name(text: str) -> str:
    """A ticker in capitals, without the marks that vendors put on an index, as in ^SPX."""
    return _INDEX_MARKS.sub("", normalize("NFKC", text).strip().upper())


@lru_cache(2**14)
def canonical(name: str) -> str:
    """One spelling of the names that mean the same, such as BRK.B and BRKB, or 108105 and SPX."""
    bare = re.sub(r"[\W_]", "", plain_name(name))
    return _SYNONYMS.get(bare, bare)


def is_index_root(root: str) -> bool:
    return root in _INDEX_ROOTS


def is_adjusted(root: str) -> bool:
    """Whether the root bears a digit. The OCC so marks contracts on other terms than usual."""
    return bool(_ADJUSTED.fullmatch(root)) and not root.isalpha()


@lru_cache(2**14)
def underlying_of(root: str) -> str:
    """The ticker that a root stands for. It is empty if the text only numbers a contract."""
    name = plain_name(root)
    if match := _ADJUSTED.fullmatch(name):
        name = match["stem"]
    elif match := _EXCHANGE_SYMBOL.match(name):
        name = match[0]
    return _INDEX_ROOTS.get(name, name) if _TICKER.fullmatch(name) else ""
