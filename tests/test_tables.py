import json
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thetagrid import InputError
from thetagrid.tables import render

TABLE = pd.DataFrame(
    {
        "rule": ["max_info", "模型"],
        "se": [0.2, 0.25],
        "mean": [1 / 3, -21.0],
        "p": [1e-9, np.nan],
        "n": [9, 10],
    }
)


def test_people_get_aligned_rounded_columns():
    assert render(TABLE).splitlines() == [
        "rule        se     mean       p   n",
        "--------  ----  -------  ------  --",
        "max_info  0.20    0.333  <0.001   9",
        "模型      0.25  -21.000          10",
    ]


def test_markdown_and_latex():
    assert render(TABLE[["rule", "mean"]], "markdown", title="T").splitlines()[:5] == [
        "**T**",
        "",
        "| rule     |    mean |",
        "| -------- | ------: |",
        "| max_info |   0.333 |",
    ]
    latex = render(TABLE[["rule", "mean"]], "latex").splitlines()
    assert latex[0] == r"\begin{tabular}{lr}"
    assert latex[4] == r"max\_info &     0.333 \\"
    assert latex[5].endswith(r"$-$21.000 \\")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_data_formats_keep_every_digit(numbers):
    table = pd.DataFrame({"x": numbers})
    assert [float(line) for line in render(table, "csv").split()[1:]] == numbers
    assert [row["x"] for row in json.loads(render(table, "json"))] == numbers


def test_json_is_strict():
    table = pd.DataFrame({"x": [np.nan, np.inf], "n": pd.array([None, 2], "Int64"), "ok": [True, False]})
    expected = [{"x": None, "n": None, "ok": True}, {"x": "inf", "n": 2, "ok": False}]
    assert json.loads(render(table, "json")) == expected


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_stay_text_in_spreadsheets(dtype):
    table = pd.DataFrame({"=a": pd.Series(["=1+1", "@x", "-2+3", " +a", "-2.5", "a,b"], dtype=dtype)})
    read = pd.read_csv(StringIO(render(table, "csv")), dtype=str)
    assert read["'=a"].tolist() == ["'=1+1", "'@x", "'-2+3", "' +a", "-2.5", "a,b"]
    assert table["=a"][0] == "=1+1"


def test_markup_stays_text():
    table = pd.DataFrame({"x": ["[a] 5% & \\b{c} $_$", "<b>|_x_\n\x1b[2J"]})
    assert r"{[}a{]} 5\% \& \textbackslash{}b\{c\} \$\_\$" in render(table, "latex")
    assert r"\<b\>\|\_x\_ " in render(table, "markdown")
    assert render(table).splitlines()[3] == r"<b>|_x_ \x1b[2J"


@pytest.mark.parametrize("format", ["table", "csv", "markdown", "latex"])
def test_an_empty_table_keeps_its_header(format):
    assert "rule" in render(TABLE[:0], format)


def test_an_unknown_format_lists_the_others():
    with pytest.raises(InputError, match="latex"):
        render(TABLE, "tex")
