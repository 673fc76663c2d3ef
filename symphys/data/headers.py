"""Finds a table's row of names among titles, export details, group names and units."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, count, islice
from typing import NamedTuple

from symphys.data.cell_values import Cell, Row, filled, is_number, is_placeholder, is_unit
from symphys.errors import DataError

HEAD_ROWS = 1000
_SAMPLES = 5
_DECIMAL_IN_TEXT = re.compile(r"\b\d+[.,．]\d")


class Header(NamedTuple):
    """The names and units of a table, the index of the names' row and that of the first data.

    ``remarks`` are the lines of text above and below the table.
    """

    names: list[str]
    units: list[str]
    row: int
    body: int
    remarks: tuple[str, ...] = ()


def header_at(rows: Sequence[Row], names: int, units: int | None = None) -> Header:
    """Return the header whose names and units are in these rows."""
    below = [] if units is None else list(map(str, rows[units]))
    listed = [str(name).replace("\n", " ") for name in rows[names]]
    padded = [*below, *[""] * len(listed)][: len(listed)]
    return Header(listed, padded, names, (names if units is None else units) + 1)


def find_header(rows: Sequence[Row]) -> Header:
    """Return the header above the first row whose numbers stand where most rows have theirs."""
    numeric = _numeric_columns(rows)
    used, above, first_data = [], [], None
    for index, row in enumerate(islice(rows, HEAD_ROWS)):
        numbers = _numbers(row)
        if 2 * len(numbers & numeric) > len(numeric):
            first_data = index
            break
        if filled(row):
            used.append(index)
            above += [] if numbers else [index]
    if first_data is None and (numeric or not used):
        raise DataError(f"No table starts in the first {HEAD_ROWS} rows. Move it to the top.")
    if first_data is None:
        return header_at(rows, max(used, key=lambda index: len(filled(rows[index]))))
    if not above:
        raise DataError(
            f"Row {first_data + 1} holds numbers and no row above it holds only names. "
            "Add a row of column names, none of which is a number."
        )

    def merit(index: int) -> tuple[int, int]:
        cells = [cell for j, cell in enumerate(rows[index]) if j in numeric and cell != ""]
        return len(cells), sum(map(_reads_as_name, cells))

    has_units = len(above) > 1 and _are_units(rows, above[-1], above[-2])
    units = above.pop() if has_units else None
    names = max(reversed(above), key=merit)
    header = header_at(rows, names, units)
    if units is None:
        # Units may also stand above the names, or above a row of comments.
        near = [i for i in above if i > names] + [i for i in above if i == names - 1]
        for index in (i for i in near if _only_units(rows[i], numeric)):
            body = max(names, index) + 1
            header = header_at(rows, names, index)._replace(body=body)
            break
    closing = [row for row in rows[max(first_data, len(rows) - _SAMPLES) :] if not _numbers(row)]
    lines = [rows[index] for index in used if index < names] + closing
    return header._replace(remarks=tuple("\t".join(map(str, row)).strip() for row in lines))


def _only_units(row: Row, numeric: set[int]) -> bool:
    cells = [row[j] for j in filled(row) if j in numeric]
    return bool(cells) and all(map(is_unit, cells))


def _numbers(row: Row) -> set[int]:
    return set(compress(count(), map(is_number, row)))


def _numeric_columns(rows: Sequence[Row]) -> set[int]:
    """Return the columns that mostly hold numbers, judging by rows from all over the table."""
    spread = [*rows[: -3 : max(1, len(rows) // _SAMPLES)], *rows[-3:]]
    found = [numbers for numbers in map(_numbers, spread) if numbers]
    found = found or list(islice(filter(None, map(_numbers, rows[:HEAD_ROWS])), _SAMPLES))
    # An export detail is a key and one value.
    tally = Counter(j for numbers in [n for n in found if n != {1}] or found for j in numbers)
    most = max(tally.values(), default=0)
    return {j for j, times in tally.items() if 2 * times > most}


def _reads_as_name(cell: Cell) -> bool:
    return not is_placeholder(cell) and not _DECIMAL_IN_TEXT.search(str(cell))


def _are_units(rows: Sequence[Row], index: int, previous: int) -> bool:
    row, positions = rows[index], filled(rows[index])
    if 2 * sum(map(is_unit, row)) < len(positions):
        return False
    # Remarks may stand between names and bracketed units.
    if all(str(row[j]).startswith("[") for j in positions):
        return True
    return index - previous == 1 and set(positions) <= set(filled(rows[previous]))
