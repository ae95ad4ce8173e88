"""yfinance's downloads: three header rows, and a column for each field of each ticker."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

ReadColumns = Callable[[list[int]], Iterator[Sequence[pa.Array]]]


def header_rows(rows: Sequence[Sequence[str]]) -> list[int]:
    """Where the rows Price and Ticker, in either order, and then Date stand; empty if nowhere."""
    filled = [at for at, row in enumerate(rows) if "".join(row).strip()]
    for three in zip(filled, filled[1:], filled[2:], strict=False):
        *pair, last = (rows[at][0].strip().lower() for at in three)
        if set(pair) == {"price", "ticker"} and last in ("date", "datetime"):
            return list(three)
    return []


def stacked(header: Sequence[Sequence[str]], wide: ReadColumns) -> tuple[list[str], ReadColumns]:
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
