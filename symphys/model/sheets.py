"""A file as rows of cells: text in any encoding with any separator, or a workbook."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO, StringIO
from itertools import islice
from os import PathLike
from pathlib import Path

from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineWorkbook

from symphys.errors import DataError
from symphys.model.cells import Cell, Row, is_number, is_unit

HEAD_ROWS = 1000
_HEAD_CHARACTERS = 1 << 22
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# A table is mostly digits, which is too little evidence to tell one legacy code page from another.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


@dataclass(frozen=True)
class Sheet:
    """One sheet of a workbook, or a whole text file, whose name is then empty."""

    name: str
    rows: list[Row]


@dataclass(frozen=True)
class Header:
    """The names and units of a table, and the index of the first row below them."""

    names: list[str]
    units: list[str]
    body: int


def read_sheets(path: str | PathLike[str]) -> list[Sheet]:
    """Return the filled sheets of a file. A cell is a float or stripped text."""
    content = load(path)
    if isinstance(content, str):
        return [Sheet("", split(content, find_separator(content))[0])]
    return content


def load(path: str | PathLike[str]) -> str | list[Sheet]:
    """Return the text of a file, or the filled sheets of a workbook."""
    try:
        raw = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    content = _workbook(raw, path) if raw.startswith(_WORKBOOK_SIGNATURES) else _text(raw, path)
    if not content or (isinstance(content, str) and content.isspace()):
        raise DataError(f"{path} is empty. Save or export the table again.")
    return content


def _text(raw: bytes, path: str | PathLike[str]) -> str:
    match = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None or "\0" in (text := str(match)):
        raise DataError(f"{path} is neither text nor a workbook. Export it as UTF-8 CSV or .xlsx.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _workbook(raw: bytes, path: str | PathLike[str]) -> list[Sheet]:
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(raw))
        grids = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise DataError(
            f"Cannot open the workbook {path}: {error}. Save it again, without a password."
        ) from None
    sheets = [Sheet(name, [list(map(_cell, row)) for row in grid]) for name, grid in grids.items()]
    return [sheet for sheet in sheets if any(map(filled, sheet.rows))]


def _cell(value: object) -> Cell:
    return float(value) if isinstance(value, int | float) else str(value).strip()


def split(text: str, separator: str, limit: int | None = None) -> tuple[list[Row], list[int]]:
    """Return the first rows of a text, and the number of the line on which each ends."""
    lines = StringIO(text if limit is None else text[:_HEAD_CHARACTERS])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    ends = []
    try:
        for row in islice(reader, limit):
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num)
    except csv.Error as error:
        raise DataError(
            f"Cannot read line {len(rows) + 1}: {error}. Look for a quote that is never closed."
        ) from None
    return rows, ends


def find_separator(text: str) -> str:
    """Return the separator that puts the most numbers under names."""

    def merit(separator: str) -> tuple[int, int]:
        try:
            rows = split(text, separator, HEAD_ROWS)[0]
        except DataError:
            return -1, 0
        counts = [sum(map(is_number, row)) for row in rows]
        widths = [max(filled(row), default=-1) + 1 for row in rows]
        named = max((w for w, n in zip(widths, counts, strict=True) if not n), default=None)
        fitting = sum(n for w, n in zip(widths, counts, strict=True) if named is None or w <= named)
        return fitting, sum(len(row) > 1 for row in rows)

    merits = {separator: merit(separator) for separator in "\t;,"}
    best = max(merits, key=merits.__getitem__)
    if merits[best][0] == 0 and merits[best][1] <= 1 and merit(" ")[0] > 0:
        return " "
    return best


def filled(row: Row) -> list[int]:
    """Return the positions of the cells that hold something."""
    return [position for position, cell in enumerate(row) if cell != ""]


def find_header(rows: Sequence[Row]) -> Header:
    """Find the row of names among titles, export details, group names and units."""
    used = [index for index, row in enumerate(rows[:HEAD_ROWS]) if filled(row)]
    if not used:
        raise DataError(f"Its first {HEAD_ROWS} rows are empty. Put the column names at the top.")
    numbers = {i: {j for j, cell in enumerate(rows[i]) if is_number(cell)} for i in used}
    tally = Counter(j for positions in numbers.values() for j in positions)
    numeric = {j for j, count in tally.items() if 2 * count > max(tally.values())}
    first_data = next((i for i in used if 2 * len(numbers[i] & numeric) > len(numeric)), None)
    if first_data is None:
        widest = max(used, key=lambda i: len(filled(rows[i])))
        return _header(rows[widest], [], widest + 1)

    above = [i for i in used if i < first_data and not numbers[i]]
    if not above:
        raise DataError(
            f"Row {first_data + 1} holds numbers and no row above it holds only names. "
            "Add a row of column names, none of which is a number."
        )
    last = above[-1]
    units: Row = []
    if len(above) > 1 and _are_units(rows[last]) and _cover(rows[above[-2]], rows[last], above):
        units, above = rows[last], above[:-1]
    names = max(reversed(above), key=lambda i: len(numeric.intersection(filled(rows[i]))))
    return _header(rows[names], units, (last if units else names) + 1)


def _are_units(row: Row) -> bool:
    return 2 * sum(map(is_unit, row)) >= len(filled(row))


def _cover(names: Row, units: Row, above: Sequence[int]) -> bool:
    # RheoCompass may put a row of remarks between its names and its bracketed units.
    bracketed = all(str(units[j]).startswith("[") for j in filled(units))
    adjacent = above[-1] - above[-2] == 1
    return bracketed or (adjacent and set(filled(units)) <= set(filled(names)))


def _header(names: Row, units: Row, body: int) -> Header:
    padded = [*units, *[""] * len(names)][: len(names)]
    return Header([str(name) for name in names], [str(unit) for unit in padded], body)
