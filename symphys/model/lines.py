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

from symphys.errors import DataError
from symphys.model.cells import Row, decimal_mark, is_number
from symphys.model.table_limits import MOST_CELLS, check_extent

_BULK_ROWS = 500
_HEAD_ROWS = 10
_SAMPLES = 8
_SAMPLE_CHARACTERS = 2000
_HEAD_CHARACTERS = 1 << 16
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
    if '"' in text and any(count % 2 for count in map(str.count, lines, repeat('"'))):
        return _parsed(text, separator)
    return Lines(lines, separator)


def _parsed(text: str, separator: str) -> list[Row]:
    # The added line stays a row of its own unless a quote is still open.
    reader = csv.reader(StringIO(text + "\n-"), delimiter=separator, skipinitialspace=True)
    try:
        rows: list[Row] = [list(map(str.strip, row)) for row in reader]
    except csv.Error:
        raise DataError("A cell is too long. Look for a quote that is never closed.") from None
    if reader.line_num > len(rows):
        for index, row in enumerate(rows):
            if (index == len(rows) - 1 and row != ["-"]) or _swallows_rows(row, separator):
                start = separator.join(map(str, row)).partition("\n")[0]
                raise DataError(f"The row {start!r:.60} opens a quote that it never closes.")
    return rows[:-1]


def _swallows_rows(row: Row, separator: str) -> bool:
    cells = (cell for cell in map(str, row) if "\n" in cell)
    return any(c.count(separator) >= len(row) - 1 and _numbers(c, separator) for c in cells)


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


def columns_of(rows: Sequence[Row], named: int) -> tuple[list[Any], str]:
    """Return at least ``named`` columns, each as stripped cells or already as floats.

    The second result is the decimal mark, if converting the floats relied on one.
    """
    check_extent(len(rows), named)
    columns, mark = None, ""
    if isinstance(rows, Lines):
        text = "\n".join(rows.lines)
        if len(rows) > _BULK_ROWS:
            head = list(rows[:_HEAD_ROWS])
            mark = decimal_mark(chain.from_iterable(head))
            columns = _in_bulk(text, rows, _transposed(head, named), mark)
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


def _in_bulk(text: str, rows: Lines, head: list[Any], mark: str) -> list[Any] | None:
    """Convert a long table with pandas, unless it strays from what its first rows show."""
    separator = rows.separator
    # With no mark yet seen, a comma further down may show that 1.234 was a thousand.
    if mark == separator or (not mark and separator != "," and "," in text):
        return None
    check_extent(len(rows), len(head))
    try:
        table = pd.read_csv(
            BytesIO(text.encode()),
            sep=separator,
            decimal=mark or ".",
            names=range(len(head)),
            dtype={
                j: float if all(map(is_number, filter(None, cells))) and any(cells) else object
                for j, cells in enumerate(head)
            },
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=separator == " " or '"' in text,
            skip_blank_lines=False,
        )
    except ValueError:
        return None
    return [_cells(column) for _, column in table.items()] if len(table) == len(rows) else None


def _cells(column: pd.Series) -> Any:
    if column.dtype == float:
        return column.to_numpy()
    codes, levels = column.factorize()
    return np.array([*(level.strip() for level in levels.tolist()), ""], object)[codes].tolist()
