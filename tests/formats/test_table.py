"""The shared reader, on tables as people and programs save them."""

import contextlib
import csv
import io
import zipfile
from unittest import mock

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import random_bank, read_options

from thetagrid.errors import InputError
from thetagrid.formats import limits
from thetagrid.formats.banks.reading import read_bank
from thetagrid.formats.banks.writing import bank_table
from thetagrid.formats.responses.abilities import read_abilities
from thetagrid.formats.responses.categories import read_responses
from thetagrid.formats.source import Source
from thetagrid.formats.tables.sheets import SparseColumn
from thetagrid.formats.tables.table import read_table

HABITS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from([",", ";", "\t", "decimal ;", "decimal \t", "decimal ,", "xlsx"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "header": st.sampled_from([str, str.upper, str.title, " {} ".format]),
        "titles": st.sampled_from([[], [["Pilot study"]], [["Étude; 2024, v2"], [], ["Subject", "Maths"]]]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        **dict.fromkeys(["padded", "empty_rows", "row_names", "extra"], st.booleans()),
    }
)
NAMES = st.text("abcXYZ019éüßñ€… ,;\"'_", min_size=1, max_size=8).map(lambda text: f"p{text}".strip())


def workbook(*sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def saved(frame, habits):
    header = [habits["header"](name) for name in frame]
    rows = [header, *frame.astype(object).where(frame.notna(), "").to_numpy().tolist()]
    if habits["row_names"]:
        rows = [[number or "", *row] for number, row in enumerate(rows)]
    if habits["extra"]:
        rows = [
            [*row, f"two{habits['newline']}lines, or so" if number else "remark"]
            for number, row in enumerate(rows)
        ]
    if habits["empty_rows"]:
        rows = [*rows[:2], [], *rows[2:], []]
    rows = habits["titles"] + rows
    if habits["padded"]:
        rows = [row + [""] * (max(map(len, rows)) + 1 - len(row)) for row in rows]
    if habits["kind"] == "xlsx":
        return Source("table.xlsx", workbook(rows))
    if habits["kind"].startswith("decimal"):
        rows = [
            [str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row] for row in rows
        ]
    text = io.StringIO()
    dialect = {
        "delimiter": habits["kind"][-1],
        "lineterminator": habits["newline"],
        "quoting": habits["quoting"],
    }
    csv.writer(text, **dialect).writerows(rows)
    return Source("table.csv", text.getvalue().encode(habits["encoding"]))


@settings(max_examples=80)
@given(st.integers(0, 10**6), st.lists(NAMES, min_size=2, max_size=6, unique=True), HABITS)
def test_a_bank_is_the_same_however_it_was_saved(seed, ids, habits):
    frame = bank_table(random_bank(seed, len(ids))).round(6).assign(id=ids)
    bank = read_bank(saved(frame, habits))
    assert (bank.ids, bank.digest) == (tuple(ids), read_bank(frame).digest)


@settings(max_examples=80)
@given(st.integers(0, 10**6), st.lists(NAMES, min_size=2, max_size=6, unique=True), st.booleans(), HABITS)
def test_responses_are_the_same_however_they_were_saved(seed, persons, long, habits):
    bank = random_bank(seed, 4)
    expected = np.random.default_rng(seed).integers(-1, bank.categories, (len(persons), 4))
    frame = pd.DataFrame(np.where(expected < 0, np.nan, expected), columns=bank.ids).assign(person=persons)
    if long:
        frame = frame.melt("person", var_name="item", value_name="response")
    found = read_responses(saved(frame, habits), bank)
    assert (found.persons.tolist(), found.categories.tolist()) == (persons, expected.tolist())


@settings(max_examples=80)
@given(st.lists(st.floats(-9, 9).map(lambda x: round(x, 4)), min_size=1, max_size=6), st.booleans(), HABITS)
def test_abilities_are_the_same_however_they_were_saved(theta, named, habits):
    frame = pd.DataFrame({"theta": [*theta, 0.5]})
    frame = frame.assign(person=frame.index + 1) if named else frame
    assert read_abilities(saved(frame, habits))[1].tolist() == [*theta, 0.5]


WORDS = (
    "id model a b c d D a0 a1 c0 c1 b1 b2 g u d1 ak0 par1 cats key options module person item response theta"
)
VALUES = "3PL GRM NRM 1PL I000 I001 0 1 2 -1 0.5 1,5 1e999 NA A|B é \" ' ²"
CELLS = st.sampled_from([*WORDS.split(), *VALUES.split(), "", " "])
ROWS = st.lists(st.lists(CELLS, max_size=8), max_size=5)
JUMBLES = st.builds(lambda rows, by: "\n".join(map(by.join, rows)).encode(), ROWS, st.sampled_from(",;\t "))
SMALL_WORKBOOK = workbook([["person", "theta"], ["ann", 0.5]])


@st.composite
def damaged(draw):
    data = draw(
        st.sampled_from(
            [
                b"id,model,a,b,c,b1,b2,key,options\nI000,3PL,1.2,0.5,0.2,,,A,A|B|C\nI001,GRM,1,,,0,1,,\n",
                b'"","a1","d1","d2","ak0","ak1","ak2","d0"\n"x",1,1,0,0,1,2,0\n',
                b"1\tx\t1\t1\t1\t2\t-1.4\t0.6\t1.2\n1\ty\t1\t1\t2\t3\t1.0\t-2.0\t1.1\n0\tG\t1\n",
                b"person,I000,I001\nann,0,1\nbob,1,\n",
                b"person;item;response\nann;I000;1\nbob;I001;0\n",
                SMALL_WORKBOOK,
            ]
        )
    )
    start = draw(st.integers(0, 10**4)) % len(data)
    patch = draw(st.binary(max_size=3) | CELLS.map(str.encode) | st.sampled_from([b",", b"\n", b"\t"]))
    return data[:start] + patch + data[start + draw(st.sampled_from([0, 1, 3, 10, 10**4])) :]


@settings(max_examples=150)
@example(b"\x0b")
@given(st.binary(max_size=60) | JUMBLES | damaged())
def test_any_bytes_give_a_result_or_a_message(data):
    bank = random_bank(0, 2)
    for read in (read_bank, read_options, read_abilities, lambda source: read_responses(source, bank)):
        try:
            result = read(Source("file.csv", data))
        except InputError as error:
            assert str(error).startswith("file.csv")
        else:
            assert read is not read_bank or np.allclose(result.probabilities([-3, 3]).sum(axis=1), 1)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["José", "Müller ß", "…s €", "Åsa", "Ñ"])
def test_one_accent_in_a_long_file_is_decoded_rightly(encoding, name):
    text = "person,theta\n" + "".join(f"p{row},0.5\n" for row in range(3000)) + f"{name},1\n"
    assert read_abilities(Source("file", text.encode(encoding)))[0][-1] == name


@given(st.text(st.characters(categories=["L", "S"]), min_size=1, max_size=4), st.integers(1, 400))
def test_utf8_is_never_taken_for_windows_1252(name, rows):
    text = "person,theta\n" + "".join(f"p{name}{row},−1.885\n" for row in range(rows))
    persons, theta = read_abilities(Source("file", text.encode()))[:2]
    assert (persons[0], theta[0]) == (f"p{name}0", -1.885)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\na;1,234\nb;987\n", [1.234, 987]),
        ("x\ty\na\t1,234\nb\t0,5\n", [1.234, 0.5]),
        ("x;y\na;1.234\nb;−.5\n", [1.234, -0.5]),
        ('x, y\n"a, b", +1E2\n "c, d",NA\n', [100, np.nan]),
        ('x,y\na,"1,234"\nb,987\n', None),
        ("x;y\na;1.234\nb;987,5\n", None),
    ],
)
def test_thousands_are_never_taken_for_decimals(text, expected):
    table = read_table(Source("file", text.encode()))
    refusal = pytest.raises(InputError, match=r"row 2, column 'y': .* could be a decimal or thousands")
    with contextlib.nullcontext() if expected else refusal:
        np.testing.assert_array_equal(table.numbers(table.require("Y")), expected)


def test_the_sheet_with_the_table_is_found_and_rows_are_numbered_as_in_excel():
    data = workbook([["Read me"]], [[], [None, "Id", "Theta"], [None, 7, 0.5], [None, "007", "x"]])
    with pytest.raises(InputError, match="row 4, column 'Theta': 'x' is not a number"):
        read_abilities(Source("book", data))
    assert read_table(Source("book", data), ["id"]).text(0).tolist() == ["7", "007"]


def test_limits_are_refused_by_name(file, monkeypatch):
    assert len(read_bank(file("id,model,b\nx,1PL,0\n" + ",,\n" * 300_000))) == 1
    with pytest.raises(InputError, match="rows, and the limit is 100,000"):
        read_bank(file("id,model,b\n" + "x,1PL,0\n" * 300_000))
    with pytest.raises(InputError, match="101 categories, and the limit is 100"):
        read_bank(np.arange(1.0, 102)[None], model="GPCM")
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(data)
    with pytest.raises(InputError, match="cells up to the last one used, and the limit is"):
        read_table(file(data.getvalue()))
    monkeypatch.setattr(limits, "MOST_RESPONSES", 5)
    with pytest.raises(InputError, match="6 examinees × items, and the limit is 5"):
        read_responses(np.zeros((3, 2)), random_bank(0, 2))
    monkeypatch.setattr(limits, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="1,001 bytes, and the limit is 1,000"):
        Source.read(file("x" * 1001))
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", "x" * 2000)
    with pytest.raises(InputError, match="2,000 bytes when unpacked"):
        read_table(file(data.getvalue()))
    monkeypatch.setattr(limits, "free_memory", lambda: 100)
    monkeypatch.setattr(limits, "BYTES_ALWAYS_FREE", 0)
    with pytest.raises(InputError, match="MB of memory"):
        read_table(file("x\n" * 20))


def test_a_file_of_many_blocks_keeps_its_order_and_row_numbers():
    rows = [f"p{row},{(row // 70_000 + 1) % 2}\n" for row in range(200_000)]
    persons, categories = read_responses(
        Source("file", "".join(["id,I000\n", *rows]).encode()), random_bank(0, 1)
    )
    assert [f"{person},{category}\n" for person, (category,) in zip(persons, categories, strict=True)] == rows
    with pytest.raises(InputError, match=r"row 200002, .* 'p150000' is also in row 150002"):
        read_abilities(Source("file", "".join(["id,theta\n", *rows, "p150000,0"]).encode()))


def test_a_failed_formula_is_not_an_empty_cell():
    data = workbook([["id", "model", "a", "b1", "b2"], ["x", "GRM", 1, 0, "#DIV/0!"]])
    with pytest.raises(InputError, match="row 2, column 'b2': '#DIV/0!' is not a number"):
        read_bank(Source("book", data))


@given(
    st.integers(0, 10**6),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "Title\n\n"]),
    st.sampled_from(["1", " ", "é", '"{0}"', '"a""b"', '""', 'a"b', '"two\nlines"', "{0}", "\r"]),
)
def test_skipping_empty_cells_changes_nothing(seed, separator, newline, title, odd):
    rng = np.random.default_rng(seed)
    cells = rng.choice(["", "0", "1"], (150, 60), p=[0.96, 0.02, 0.02]).astype(object)
    cells[:, 0], cells[120], cells[rng.integers(150), rng.integers(1, 60)] = (
        range(150),
        "",
        odd.format(separator),
    )
    lines = [separator.join(map(str, row)) for row in [["person", *(f"Q{k}" for k in range(59))], *cells]]
    source = Source("file", (title + newline.join(lines) + newline * (seed % 2)).encode())

    def read(large):
        with mock.patch("thetagrid.formats.tables.table._LARGE", large):
            try:
                table = read_table(source, ["person"])
            except InputError as error:
                return str(error)
        assert odd != "1" or isinstance(table.sheet.columns[1], SparseColumn) == (large == 0)
        return (
            table.header,
            table.row_numbers.tolist(),
            [table.text(at).tolist() for at in range(len(table.header))],
        )

    assert read(0) == read(10**9)


@pytest.mark.parametrize("odd", ["0.25", "NA", "", " 0.25", "abc", "inf"])
def test_a_long_column_of_numbers_is_read_as_a_short_one_is(tmp_path, odd):
    def read(rows):
        cells = [*(f"{np.sin(row):.15f}" for row in range(1, rows)), odd]
        (tmp_path / "t.csv").write_text("id,x\n" + "".join(f"P,{cell}\n" for cell in cells))
        table = read_table(tmp_path / "t.csv").take(np.array([0, 1, rows - 1]))
        try:
            return table.text(1).tolist(), str(table.numbers(1))
        except InputError as error:
            return str(error).split(", ", 2)[2]

    assert read(25_000) == read(5)
