"""Tables as booktabs LaTeX that fits the page. They need only booktabs and graphicx."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from skinns_cli.report.table import DAGGER, Cell, Header, ReportTable, Subtable

MOST_COLUMNS = 10
LINES_A_PAGE = 50
LETTERS_AN_EM = 1.8
NOTE_LETTERS_A_LINE = 90
HEADING_LETTERS = 12

_SYMBOLS = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    '"': "''",
    "`": "{`}",
    # A row that opens with either would be read as an argument of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{LESS-THAN OR EQUAL TO}": r"$\le$",
    "\N{GREATER-THAN OR EQUAL TO}": r"$\ge$",
    DAGGER: r"\dag{}",
    "\N{SUPERSCRIPT TWO}": "$^2$",
    "\N{LATIN SMALL LETTER SHARP S}": r"\ss{}",
    "\N{LATIN SMALL LETTER O WITH STROKE}": r"\o{}",
    **{chr(0x2080 + digit): f"$_{digit}$" for digit in range(10)},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escape(text: str) -> str:
    """`text` as pdfLaTeX prints it with no font package; an unknown script as code points."""
    return "".join(map(_letter, " ".join(unicodedata.normalize("NFC", text).split())))


def _letter(letter: str) -> str:
    if letter in _SYMBOLS or " " <= letter <= "~":
        return _SYMBOLS.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    greek = re.fullmatch(r"GREEK SMALL LETTER (\w+)", unicodedata.name(letter, ""))
    if greek and "\N{GREEK SMALL LETTER ALPHA}" <= letter <= "\N{GREEK SMALL LETTER OMEGA}":
        name = greek[1].lower().replace("lamda", "lambda")
        return "$o$" if name == "omicron" else f"$\\{name}$"
    return f"(U+{ord(letter):04X})"


def to_latex(table: ReportTable, name: str, title: str) -> str:
    """One float, or several if the table is longer than a page."""
    room = LINES_A_PAGE - len(title + table.note) // NOTE_LETTERS_A_LINE
    pages = _pages([part for panel in table.panels for part in _narrow(panel)], max(room, 20))
    floats = []
    for number, panels in enumerate(pages):
        if number == 0:
            caption = rf"\caption{{{escape(title)}}}\label{{tab:{name}}}"
        else:
            caption = rf"Table~\thetable, continued: {escape(title)}\par"
        lines = [
            r"\begin{table}[!htbp]\centering",
            caption,
            r"\smallskip\footnotesize\setlength{\tabcolsep}{3pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *_tabular(panels),
            r"\end{tabular}}",
            rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize\raggedright {escape(table.note)}}}",
            r"\end{table}",
        ]
        floats.append("\n".join(lines) + "\n")
    return "\n".join(floats)


def document(numbers: Mapping[str, str]) -> str:
    """A file that prints the tables beside it; `numbers` maps file names to table numbers."""
    lines = [
        r"\documentclass[a4paper]{article}",
        r"\usepackage[margin=25mm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\begin{document}",
        *(
            rf"\renewcommand{{\thetable}}{{{number}}}\input{{{name}}}\clearpage"
            for name, number in numbers.items()
        ),
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"


def _narrow(panel: Subtable) -> Iterator[Subtable]:
    """The panel, in equal parts if it has too many columns."""
    parts = -(-len(panel.columns) // MOST_COLUMNS)
    size = -(-len(panel.columns) // parts)
    for start in range(0, len(panel.columns), size):
        span = slice(start, start + size)
        rows = {label: cells[span] for label, cells in panel.rows.items()}
        part = replace(panel, columns=panel.columns[span], rows=rows)
        yield _continued(part) if start else part


def _continued(panel: Subtable) -> Subtable:
    return replace(panel, title=panel.title and f"{panel.title} (continued)")


def _height(panel: Subtable, cells: Sequence[Cell]) -> float:
    wrapped = [
        len(textwrap.wrap(cell.text, int(column.width * LETTERS_AN_EM))) + 0.5
        for column, cell in zip(panel.columns, cells, strict=True)
        if column.width
    ]
    return max([1 + any(cell.interval_text for cell in cells), *wrapped])


def _pages(panels: Sequence[Subtable], room: float) -> list[list[Subtable]]:
    """Breaks between panels where it can, and within one that is taller than a page."""
    pages: list[list[Subtable]] = [[]]
    used = 0.0
    for panel in panels:
        heading = max(len(_heading_lines(column)) for column in panel.columns)
        heading += 1 + bool(panel.title) + bool(panel.groups)
        heights = [_height(panel, row) for row in panel.rows.values()]
        if pages[-1] and used + heading + sum(heights) > room:
            pages.append([])
            used = 0
        used += heading
        part, rows = panel, dict[str, Sequence[Cell]]()
        for label, height in zip(panel.rows, heights, strict=True):
            if rows and used + height > room:
                pages[-1].append(replace(part, rows=rows))
                pages.append([])
                part, rows, used = _continued(panel), {}, heading
            rows[label] = panel.rows[label]
            used += height
        pages[-1].append(replace(part, rows=rows))
    return pages


def _heading_lines(column: Header) -> list[str]:
    if column.width:
        return [column.name]
    words = re.sub(r"(?<=\w)\+(?=\w)", "\n+", column.heading, count=1).split("\n")
    return [
        line
        for word in words
        for line in textwrap.wrap(
            word, HEADING_LETTERS, break_long_words=False, break_on_hyphens=False
        )
    ] or [""]


def _tabular(panels: Sequence[Subtable]) -> Iterator[str]:
    count = max(len(panel.columns) for panel in panels)
    marks = [cell.mark for panel in panels for cell in panel.cells]
    # Marks hang in a gap of fixed width, which keeps the digits in line.
    gap = max(0.7 + 0.45 * max(map(len, marks), default=0), 1.3)
    yield rf"\begin{{tabular}}{{@{{}}l*{{{count}}}{{r@{{\hspace{{{gap:.2f}em}}}}}}}}"
    for number, panel in enumerate(panels):
        yield r"\midrule" if number else r"\toprule"
        if panel.title:
            yield rf"\multicolumn{{{count + 1}}}{{@{{}}l}}{{\emph{{{escape(panel.title)}}}}} \\"
        yield from _group_headings(panel)
        yield _line(panel.corner, [_heading(column) for column in panel.columns])
        yield r"\midrule"
        for label, cells in panel.rows.items():
            yield _line(label, list(map(_cell, panel.columns, cells)))
    yield r"\bottomrule"


def _line(label: str, cells: Sequence[str]) -> str:
    # The braces keep a label that opens with a parenthesis or bracket out of \midrule's hands.
    return " & ".join([f"{{{escape(label)}}}", *cells]) + r" \\"


def _group_headings(panel: Subtable) -> Iterator[str]:
    if not panel.groups:
        return
    yield _line("", [rf"\multicolumn{{{span}}}{{c}}{{{escape(g)}}}" for g, span in panel.groups])
    first = 2
    for group, span in panel.groups:
        if group:
            yield rf"\cmidrule(lr){{{first}-{first + span - 1}}}"
        first += span


def _heading(column: Header) -> str:
    if column.width:
        return _paragraph(column.name, column.width)
    lines = [escape(line) for line in _heading_lines(column)]
    if len(lines) == 1:
        return lines[0]
    return r"\begin{tabular}[b]{@{}r@{}}" + r"\\".join(lines) + r"\end{tabular}"


def _paragraph(text: str, width: int) -> str:
    return rf"\parbox[t]{{{width}em}}{{\raggedright\strut {escape(text)}\strut}}"


def _cell(column: Header, cell: Cell) -> str:
    if column.width:
        return _paragraph(cell.text, column.width)
    text, interval = escape(cell.text), escape(cell.interval_text)
    if not cell.is_text:
        text, interval = (re.sub(r"-(?=\d)", "$-$", part) for part in (text, interval))
    if cell.is_best:
        text = rf"\textbf{{{text}}}"
    if interval:
        return (
            rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{text}\\{{\scriptsize {interval}}}\end{{tabular}}"
        )
    if not cell.mark:
        return text
    mark = "$^{" + cell.mark.replace(DAGGER, r"\dagger") + "}$"
    return f"{mark}{text}" if cell.mark_on_left else rf"{text}\rlap{{{mark}}}"
