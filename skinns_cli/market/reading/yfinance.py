"""yfinance's downloads: three header rows, and a column for each field of each ticker."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

HEADER_ROWS = 3  # Price and Ticker in either order, then Date

Batches = Callable[[list[int]], Iterator[Sequence[pa.Array]]]


def header_start(rows: Sequence[Sequence[str]]) -> int | None:
    """The first of the three header rows, if there are such."""
    corners = [row[0].strip().lower() if row else "" for row in rows]
    for at in range(len(rows) - HEADER_ROWS + 1):
        is_pair = {*corners[at : at + 2]} == {"price", "ticker"}
        if is_pair and corners[at + 2] in ("date", "datetime"):
            return at
    return None


def stacked(header: Sequence[Sequence[str]], wide: Batches) -> tuple[list[str], Batches]:
    """The header and batches of the same prices with a row for each date and ticker."""
    fields, tickers = sorted(header[:2], key=lambda row: row[0].strip().lower())
    places: dict[str, dict[str, int]] = {}
    for at, (field, ticker) in enumerate(zip(fields, tickers, strict=False)):
        if at and ticker.strip():
            places.setdefault(ticker.strip(), {"date": 0})[field.strip().lower()] = at
    for own in places.values():
        if "close" in own:  # yfinance leaves Adj Close out when it has adjusted the close itself
            own.setdefault("adj close", own["close"])
    names = ["ticker", *dict.fromkeys(name for own in places.values() for name in own)]

    def batches(positions: list[int]) -> Iterator[Sequence[pa.Array]]:
        wanted = [names[position] for position in positions]
        read = sorted({0, *(own[n] for own in places.values() for n in wanted if n in own)})
        for arrays in wide(read):
            cells, rows = dict(zip(read, arrays, strict=True)), len(arrays[0])
            yield [
                pa.concat_arrays(
                    [
                        cells[own[name]]
                        if name in own
                        else pa.repeat(pa.scalar(ticker if name == "ticker" else ""), rows)
                        for ticker, own in places.items()
                    ]
                )
                for name in wanted
            ]

    return [name.title() for name in names], batches
