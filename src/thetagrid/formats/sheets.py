"""Text files, workbooks and Python objects as a header and columns."""

import csv
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from thetagrid.errors import InputError
from thetagrid.formats import limits
from thetagrid.formats.header import ROWS_SEARCHED, Expected, filled, find_start
from thetagrid.formats.source import Source

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Of two that fit equally well, the earlier is the less likely to be part of a cell.
_SEPARATORS = "\t;,| "
_DECIMAL_COMMA = re.compile(r"[+−-]?\d+(,\d+)?([eE][+-]?\d+)?")


class Sheet(NamedTuple):
    header: list[str] | None
    columns: list[pa.Array | pa.ChunkedArray]
    first_row: int  # the number by which the user knows the first row of data
    separator: str = ""


def from_source(source: Source, expected: Expected) -> Sheet:
    if source.data.startswith(_WORKBOOK_SIGNATURES):
        return _from_workbook(source, expected)
    try:
        return _from_text(source, expected)
    except csv.Error as error:
        raise InputError(f"{source.name}: not a table, or a quotation mark is left open ({error}).") from None


def from_python(data: pd.DataFrame | np.ndarray, name: str) -> Sheet:
    if isinstance(data, np.ndarray) and data.ndim not in (1, 2):
        raise InputError(f"{name}: a table has one or two dimensions, not {data.ndim}.")
    frame = pd.DataFrame(data)
    columns = [_arrow(values) for _, values in frame.items()]
    if frame.columns.equals(pd.RangeIndex(len(columns))):
        header = None
    else:
        header = [str(column) for column in frame.columns]
    # Unnamed whole numbers are row positions, perhaps filtered. Any other index identifies the rows.
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        levels = [level for level in levels if level.name not in frame.columns]
        header = [str(level.name or "") for level in levels] + (header or list(map(str, frame.columns)))
        columns = [_arrow(level) for level in levels] + columns
    return Sheet(header, columns, 1)


def _arrow(values: pd.Series | pd.Index) -> pa.Array:
    if values.dtype.kind in "biuf":
        return pa.array(values, from_pandas=True)
    return pa.array(["" if pd.isna(value) is True else _cell_text(value) for value in values], pa.string())


def _cell_text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _from_workbook(source: Source, expected: Expected) -> Sheet:
    """The sheet with the most expected names; the first of several such."""
    import python_calamine

    try:
        if source.data.startswith(b"PK"):
            unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(source.data)).infolist())
            limits.require_within(source.name, unpacked, limits.MOST_WORKBOOK_BYTES, "bytes when unpacked")
        workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(source.data))
        tops = {}
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name)
            top = [list(map(_cell_text, row)) for row in sheet.to_python(False, ROWS_SEARCHED)]
            if any(map(filled, top)):
                tops[sheet] = top
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{source.name}: cannot be read as a workbook ({error}).") from None
    if not tops:
        raise InputError(f"{source.name}: the workbook is empty.")
    sheet = max(tops, key=lambda sheet: max(map(expected.matches, tops[sheet])))
    start = find_start(tops[sheet], expected)
    header = None if expected.is_data(tops[sheet][start]) else tops[sheet][start]
    first = start + (header is not None)
    rows = (list(map(_cell_text, row)) for row in sheet.to_python(False)[first:])
    return Sheet(header, _transposed(rows), first + 1)


def _transposed(rows: Iterable[Sequence[str]]) -> list[pa.Array]:
    return [pa.array(column, pa.string()) for column in itertools.zip_longest(*rows, fillvalue="")]


def _from_text(source: Source, expected: Expected) -> Sheet:
    match = charset_normalizer.from_bytes(
        source.data, cp_isolation=["ascii", "utf_8", "utf_16", "utf_16_le", "cp1252"], threshold=10
    ).best()
    text = str(match or "")
    if match is None or "\0" in text:
        raise InputError(f"{source.name}: not a CSV, TSV or xlsx file. Save the table as one of those.")
    data = text.encode()
    lines = list(itertools.islice(_lines(data), ROWS_SEARCHED))
    if not any(line.strip(_SEPARATORS + '\r\n"') for line in lines):
        raise InputError(f"{source.name}: the file is empty.")
    separator = _separator(lines, expected)
    top = list(_rows(lines, separator))
    start = find_start(top, expected)
    if expected.is_data(top[start]):
        rows = itertools.islice(_rows(_lines(data), separator), start, None)
        return Sheet(None, _transposed(rows), start + 1, separator)
    header = top[start]
    if _lacks_first_name(header, top[start + 1 :], separator, lines[-1]):
        header = ["", *header]
    limits.require_within(source.name, len(header), limits.MOST_COLUMNS, "columns")
    columns = _regular_columns(data, separator, start + 1, len(header))
    if columns is None:
        numbered = itertools.islice(enumerate(_rows(_lines(data), separator), 1), start + 1, None)
        columns = _transposed(_fitted(numbered, len(header), source.name, expected.short_rows))
    return Sheet(header, columns, start + 2, separator)


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(lines: list[str], expected: Expected) -> str:
    """The one that finds the most expected names, and then the most rows as wide as the header."""

    def fit(separator: str) -> tuple[int, int]:
        rows = list(_rows(lines, separator))
        start = find_start(rows, expected) if any(map(filled, rows)) else 0
        widths = Counter(len(row) for row in rows[start:] if len(row) > 1)
        if len(rows[start]) < 2 or (separator == " " and widths.total() < 2):
            return (0, 0)
        return expected.matches(rows[start]), widths[len(rows[start])] + widths[len(rows[start]) + 1]

    # One column of numbers with decimal commas would pass for two columns.
    words = [line for line in lines if line.strip() and not _DECIMAL_COMMA.fullmatch(line.strip())]
    if words and not any(separator in words[-1].strip() for separator in _SEPARATORS[:-1]):
        return " " if fit(" ")[1] > len(words) / 2 else "\t"
    return max(_SEPARATORS, key=fit)


def _lacks_first_name(header: list[str], rows: list[list[str]], separator: str, last_line: str) -> bool:
    """R's write.table gives its row names no place in the header."""
    rows = [row for row in rows if filled(row)]
    # Unquoted, one cell too many between commas is as likely to be a decimal comma.
    return (
        bool(rows)
        and (separator != "," or last_line.startswith('"'))
        and all(len(row) == len(header) + 1 for row in rows)
        and all(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


def _regular_columns(data: bytes, separator: str, skipped: int, width: int) -> list[pa.ChunkedArray] | None:
    """Arrow's fast reading, for files whose every row is as wide as the header."""
    lines = _lines(data)
    read: list[str] = []
    for _ in itertools.islice(_rows((read.append(line) or line for line in lines), separator), skipped):  # type: ignore[func-returns-value]
        pass
    body = pa.py_buffer(data)[len("".join(read).encode()) :]
    if f'{separator} "'.encode() in data:
        return None
    names = [str(column) for column in range(width)]
    try:
        return pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 22),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        ).columns
    except pa.ArrowInvalid:
        return None


def _fitted(
    rows: Iterable[tuple[int, list[str]]], width: int, name: str, short_rows: bool
) -> Iterator[list[str]]:
    for number, row in rows:
        if filled(row[width:]) or (len(row) < width and filled(row) and not short_rows):
            raise InputError(
                f"{name}, row {number}: {len(row)} cells under a header of {width}. "
                "Check the row's separators and quotation marks."
            )
        yield row[:width]
