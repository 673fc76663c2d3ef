"""A text as rows of cells, which are cut out only when they are asked for."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from io import BytesIO, StringIO
from itertools import chain, repeat, zip_longest
from typing import Any, overload

import numpy as np
import pandas as pd

from symphys.data.cell_values import Row, decimal_mark, is_number
from symphys.data.labels import MOST_LABELS, loses_spelling, names_labels
from symphys.data.limits import MOST_CELLS, check_extent
from symphys.errors import DataError

_BULK_ROWS = 500
_HEAD_ROWS = 10
_SAMPLES = 8
_SAMPLE_CHARACTERS = 2000
_HEAD_CHARACTERS = 1 << 16
# Before 3.1 the default converter drops digits.
_EXACT: dict[str, Any] = (
    {"float_precision": "round_trip"}
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
    else {}
)
_SEPARATING_COMMA = re.compile(r",(?:(?<!\d,)|(?!\d))")


class Lines(Sequence[Row]):
    """Rows of which each is one line of text."""

    def __init__(self, lines: list[str], separator: str) -> None:
        self.lines, self.separator = lines, separator

    def __len__(self) -> int:
        return len(self.lines)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Lines: ...
    def __getitem__(self, index: int | slice) -> Row | Lines:
        if isinstance(index, slice):
            return Lines(self.lines[index], self.separator)
        line = self.lines[index]
        if '"' in line or self.separator == " ":
            return _parsed(line, self.separator)[0]
        return list(map(str.strip, line.split(self.separator)))


def rows_of(text: str, separator: str) -> Sequence[Row]:
    """Return a text's rows of stripped cells."""
    if len(text) > MOST_CELLS:
        height = text.count("\n") + 1
        check_extent(height, 1 if separator == " " else 1 + round(text.count(separator) / height))
    lines = text.split("\n")
    check_extent(1, 1 if separator == " " else 1 + max(lines, key=len).count(separator))
    if separator != " " and (dittos := f'"{separator}"') in text:
        for line in (line for line in lines if dittos in line):
            if f"{separator}{dittos}{separator}" in f"{separator}{line}{separator}":
                _refuse_dittos(line, separator)
    if '"' in text and any(count % 2 for count in map(str.count, lines, repeat('"'))):
        return _parsed(text, separator)
    return Lines(lines, separator)


def _refuse_dittos(line: str, separator: str) -> None:
    """Two ditto marks side by side read as one quoted separator, which shifts the next cells."""
    if _numbers(line, separator):
        raise DataError(f"The row {line!r:.60} has quotes for cells. Write their values out.")


def _parsed(text: str, separator: str) -> list[Row]:
    # The added line stays a row of its own unless a quote is still open.
    reader = csv.reader(StringIO(text + "\n-"), delimiter=separator, skipinitialspace=True)
    try:
        rows = list(reader)
    except csv.Error:
        raise DataError("A cell is too long. Look for a quote that is never closed.") from None
    if reader.line_num > len(rows):
        for index, row in enumerate(rows):
            if (index == len(rows) - 1 and row != ["-"]) or _swallows_rows(row, separator):
                start = separator.join(row).partition("\n")[0]
                raise DataError(
                    f"The row {start!r:.60} opens a quote that it never closes. Remove the quote, "
                    "or write the value out if it is a ditto mark."
                )
    return [list(map(str.strip, row)) for row in rows[:-1]]


def _swallows_rows(row: list[str], separator: str) -> bool:
    for cell in (cell for cell in row if "\n" in cell):
        between_dittos = {cell.strip(" ")[0], cell.strip(" ")[-1]} <= {separator, "\n"}
        if between_dittos and separator in cell:
            return True
        if cell.count(separator) >= len(row) - 1 and _numbers(cell, separator):
            return True
    return False


def _numbers(text: str, separator: str) -> int:
    cells = text.replace("\n", separator).split(separator)
    return sum(is_number(cell.strip(' "')) for cell in cells)


def find_separator(text: str) -> str:
    """Return the separator that sets the most numbers apart."""
    sample = _sample(text)
    # Commas that all stand between digits are decimal marks.
    marks = "\t;," if _SEPARATING_COMMA.search(text, 0, _HEAD_CHARACTERS) else "\t;"
    candidates = [mark for mark in marks if mark in sample] or [";"]
    separated = [any(map(line.__contains__, marks)) for line in sample.split("\n")]
    if 2 * sum(separated) < len(separated):
        candidates.append(" ")
    if len(candidates) == 1:
        return candidates[0]
    numbers = {mark: _numbers(sample, mark) for mark in candidates}
    best = max(numbers, key=numbers.__getitem__)
    return best if numbers[best] else max(marks, key=sample.count)


def _sample(text: str) -> str:
    """Return lines from all over a text. Most of them are data."""
    stop, lines = len(text), {}
    for part in range(_SAMPLES, 0, -1):
        start = text.rfind("\n", 0, stop * part // _SAMPLES) + 1
        lines[start] = text[start : start + _SAMPLE_CHARACTERS].partition("\n")[0]
    return "\n".join(lines.values())


def columns_of(rows: Sequence[Row], names: Sequence[str], by_hand: bool) -> tuple[list[Any], str]:
    """Return a column for each name, and any more, each as stripped cells or already as floats.

    The second result is the decimal mark, if converting the floats relied on one. Only in a table
    made ``by_hand`` may a column of numbers under any name hold labels.
    """
    check_extent(len(rows), named := len(names))
    columns, mark = None, ""
    if isinstance(rows, Lines):
        text = "\n".join(rows.lines)
        if len(rows) > _BULK_ROWS:
            head = list(rows[:_HEAD_ROWS])
            mark = decimal_mark(chain(*head, *rows[:: len(rows) // _HEAD_ROWS + 1]))
            columns = _in_bulk(text, rows, names, _transposed(head, named), mark, by_hand)
        columns = columns or _regular(text, rows)
        rows = rows if columns else _parsed(text, rows.separator)[: len(rows)]
    columns = columns or _transposed(rows, named)
    return columns + [("",) * len(rows)] * (named - len(columns)), mark


def _transposed(rows: Sequence[Row], named: int) -> list[Any]:
    check_extent(len(rows), max(map(len, rows), default=0))
    return [column[1:] for column in zip_longest([""] * named, *rows, fillvalue="")]


def _regular(text: str, rows: Lines) -> list[Any] | None:
    """Cut lines that have equally many cells and no quotes all at once."""
    separator = rows.separator
    counts = set(map(str.count, rows.lines, repeat(separator)))
    if len(counts) != 1 or separator == " " or '"' in text:
        return None
    check_extent(len(rows), width := counts.pop() + 1)
    cells = text.replace("\n", separator).split(separator)
    if " " in text or (separator != "\t" and "\t" in text) or not text.isascii():
        cells = list(map(str.strip, cells))
    return [cells[position::width] for position in range(width)]


def _in_bulk(
    text: str, rows: Lines, names: Sequence[str], head: list[Any], mark: str, by_hand: bool
) -> list[Any] | None:
    """Convert a long table with pandas, unless it strays from what its first rows show."""
    separator = rows.separator
    # With no mark yet seen, 1.234 may be a thousand.
    if mark == separator or (not mark and any(m in text for m in ".," if m != separator)):
        return None
    check_extent(len(rows), len(head))
    labelled = {j for j, name in enumerate(names) if names_labels(name)}
    numeric = {
        j for j, cells in enumerate(head) if any(cells) and all(map(is_number, filter(None, cells)))
    } - labelled

    def read(**options: Any) -> pd.DataFrame:
        return pd.read_csv(
            BytesIO(text.encode()),
            sep=separator,
            decimal=mark or ".",
            names=range(len(head)),
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=separator == " " or '"' in text,
            skip_blank_lines=False,
            **options,
        )

    try:
        table = read(
            dtype={j: float if j in numeric else object for j in range(len(head))}, **_EXACT
        )
        # A column of few values may hold labels, and only its text can tell.
        few = [j for j in numeric if by_hand and _has_few_values(table[j].to_numpy())]
        for j, column in read(dtype=object, usecols=few).items() if few else ():
            if loses_spelling("", {level.strip() for level in column.dropna().unique()}):
                table[j] = column
    except ValueError:
        return None
    # Given more cells than names, pandas makes an index of the first.
    whole = len(table) == len(rows) and isinstance(table.index, pd.RangeIndex)
    return [_cells(column) for _, column in table.items()] if whole else None


def _has_few_values(values: Any) -> bool:
    return all(len(pd.unique(part)) <= MOST_LABELS for part in (values[: 2 * MOST_LABELS], values))


def _cells(column: pd.Series) -> Any:
    if column.dtype == float:
        return column.to_numpy()
    codes, levels = column.factorize()
    return np.array([*(level.strip() for level in levels.tolist()), ""], object)[codes].tolist()
