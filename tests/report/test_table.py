import io

import pandas as pd
import pytest

from skinns_cli.report.latex import escape, to_latex
from skinns_cli.report.lineup import symbol
from skinns_cli.report.table import Cell, Header, ReportTable, Subtable, stars, to_csv


def test_stars():
    p_values = [0.009, 0.01, 0.049, 0.099, 0.1, float("nan")]
    assert [stars(p) for p in p_values] == ["***", "**", "**", "*", "", ""]


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("S&P_1 50%", r"S\&P\_1 50\%"),
        ("<b>", "$<$b$>$"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("Lévy λ\n\n模", r"L\'{e}vy $\lambda$ (U+6A21)"),
    ],
)
def test_text_stays_text_in_latex(text, latex):
    assert escape(text) == latex


def test_csv_has_plain_numbers_with_stars_beside_them():
    rows = {"=1+1": [Cell(-2.163456, mark="**", details={"p": 0.03}), Cell()]}
    table = ReportTable([Subtable("A", [Header("NN"), Header("=1+1")], rows)], "The note.")
    assert to_csv(table, "The caption.", "simulated").splitlines() == [
        "panel,row,NN,'=1+1,NN stars,NN p,caption,note,data",
        "A,'=1+1,-2.163456,,**,0.03,The caption.,The note.,simulated",
    ]


def test_a_wide_and_long_table_is_split_without_losing_a_cell():
    rows = {f"r{i}": [Cell(100 * i + j, "<{:.0f}>") for j in range(23)] for i in range(70)}
    table = ReportTable([Subtable("", [Header(f"c{j}") for j in range(23)], rows)], "")
    latex = to_latex(table, "big", "Title")
    assert latex.count(r"\caption") == 1 < latex.count(r"\begin{table}")
    assert all(latex.count(f"$<${cell.value}$>$") == 1 for cell in table.panels[0].cells)
    assert pd.read_csv(io.StringIO(to_csv(table, "Title", "market"))).shape == (70, 28)


def test_parameters_are_printed_as_symbols():
    names = ["v0", "eta1", "lambda", "theta", "code_1", "variance_01"]
    expected = ["v$_0$", r"$\eta$$_1$", r"$\lambda$", r"$\theta$", r"code\_1", r"variance\_01"]
    assert [escape(symbol(name)) for name in names] == expected
