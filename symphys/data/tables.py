"""The one reader of tables, however they were saved."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symphys.data.cell_values import (
    Row,
    decimal_mark,
    filled,
    is_number,
    only_numbers,
    parse_column,
    refuse_thousands_points,
)
from symphys.data.headers import Header, find_header
from symphys.data.labels import as_written, loses_spelling, names_labels
from symphys.data.lines import Lines, columns_of, find_separator, rows_of
from symphys.data.sheets import File, file_name, load, naming
from symphys.data.summaries import refuse_closing_summary, refuse_computed_rows
from symphys.data.workbooks import Sheet
from symphys.errors import DataError, suggestion


def read_table(path: File, sheet: str | None = None) -> pd.DataFrame:
    """Read a table from a text file or a workbook.

    The encoding, the separator, the decimal mark and the row of names are found from the file.
    Titles, empty rows and a row of units are passed over; the units are kept in
    ``attrs["units"]``.

    Parameters
    ----------
    path : str, path or open file
        A text file with commas, semicolons, tabs or spaces, or an .xlsx, .xls, .xlsb or .ods file.
    sheet : str, optional
        The sheet to read, when a workbook has several that hold numbers.

    Returns
    -------
    pandas.DataFrame
        Numeric columns hold floats, with NaN for empty cells. A cell that is not a number stays
        text, and so do labels such as 007 in a column with a name such as ``sample``.

    Raises
    ------
    DataError
        If the file cannot be read, or can be read in more than one way.
    LimitError
        Past 256 MiB, 20 million cells or 20,000 columns.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "run.csv")
    ...     _ = path.write_text("Run 4\\n\\nrate; stress\\n0,5;2,25\\n", encoding="utf-16")
    ...     read_table(path)
       rate  stress
    0   0.5    2.25
    """
    with naming(file_name(path)):
        content = load(path)
        if isinstance(content, str):
            return _frame(grid(rows_of(content, find_separator(content))))
        return _frame(grid(_choose(content, sheet).rows))


@dataclass(frozen=True)
class Grid:
    """A header and the columns below it, each as stripped cells or already as floats."""

    header: Header
    cells: list[Any]
    known_mark: str = ""
    _parsed: dict[int, NDArray[Any]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def names(self) -> dict[int, str]:
        """The columns' names by position, leaving out those with neither a name nor a value."""
        names = {j: self.header.names[j] for j in filled(self.header.names)}
        last = max(names, default=-1)
        for j in sorted(set(range(len(self.cells))) - set(names)):
            value = next((cell for cell in self.cells[j] if cell != "" and cell == cell), None)
            if value is not None and j > last:
                row = self.header.body + list(self.cells[j]).index(value) + 1
                raise DataError(
                    f"Column {j + 1} has no name but is filled in row {row}. Name "
                    "it; or, if commas are both separator and decimal mark, save with semicolons."
                )
            if value is not None:
                names[j] = f"column {j + 1}"
        return dict(sorted(names.items()))

    @cached_property
    def mark(self) -> str:
        """The decimal mark, if some cell shows it."""
        texts = (cells for cells in self.cells if not isinstance(cells, np.ndarray))
        return self.known_mark or decimal_mark(chain.from_iterable(zip(*texts, strict=True)))

    def column(self, position: int) -> NDArray[Any]:
        """Return a column as floats, or as objects if it holds text."""
        cells = self.cells[position]
        if isinstance(cells, np.ndarray):
            return cells
        if position not in self._parsed:
            name = self.names[position]
            written = self.written(position) if names_labels(name) else None
            self._parsed[position] = (
                parse_column(name, cells, self.mark) if written is None else written
            )
        return self._parsed[position]

    def written(self, position: int) -> NDArray[Any] | None:
        """Return a column's own text, if it would lose something as a column of labels."""
        cells = self.cells[position]
        if isinstance(cells, np.ndarray) or not loses_spelling(self.names[position], set(cells)):
            return None
        return as_written(cells)


def grid(
    rows: Sequence[Row], header: Header | None = None, stop: int | None = None, by_hand: bool = True
) -> Grid:
    """Return the table that rows of cells hold, down to row ``stop``.

    An instrument's own layout is not made ``by_hand``, so no summary hides among its rows.
    """
    header, stop = header or find_header(rows), len(rows) if stop is None else stop
    while stop > header.body and not filled(rows[stop - 1]):
        stop -= 1
    body = rows[header.body : stop]
    refuse_closing_summary(body[-3:])
    separator = rows.separator if isinstance(rows, Lines) else ""
    spaced = separator == " "
    first, *others = header.names or [""]
    # NumPy writes its header as a comment.
    if spaced and first == "#" and body and len(filled(others)) == len(filled(body[0])):
        header = header._replace(names=others, units=header.units[1:])
    elif first.startswith("# ") and not first.startswith("# of "):
        header = header._replace(names=[first[2:], *others])
    found = Grid(header, *columns_of(body, header.names, by_hand))
    if spaced:
        _refuse_gaps(found)
    named = {j: header.names[j] for j in filled(header.names)}
    if not found.mark:
        texts = (j for j in named if not isinstance(found.cells[j], np.ndarray))
        measured = {named[j]: found.cells[j] for j in texts if not names_labels(named[j])}
        refuse_thousands_points(measured, separator)
    columns = []
    for position in named if by_hand else ():
        # A column that cannot be read is an error only for a caller that asks for it.
        with suppress(DataError):
            columns.append(found.column(position))
    refuse_computed_rows(columns, header.body + 1)
    return found


def _refuse_gaps(found: Grid) -> None:
    """Where spaces separate, a gap or a name of two words would shift the columns."""
    width = len(filled(found.header.names))
    counts = sum(
        cells == cells if isinstance(cells, np.ndarray) else np.array(cells, object) != ""
        for cells in found.cells
    )
    for index in np.flatnonzero((counts > 0) & (counts != width))[:1]:
        raise DataError(
            f"Row {found.header.body + index + 1} has {np.take(counts, index)} cells between "
            f"spaces, and the header has {width}. Separate them with commas, semicolons or tabs."
        )


def _choose(sheets: Sequence[Sheet], name: str | None) -> Sheet:
    by_name = {sheet.name: sheet for sheet in sheets}
    listed = ", ".join(map(repr, by_name))
    if name is not None:
        if name in by_name:
            return by_name[name]
        raise DataError(f"No filled sheet is named {name!r}: {listed}.{suggestion(name, by_name)}")
    numeric = [sheet for sheet in sheets if any(map(is_number, chain.from_iterable(sheet.rows)))]
    if len(numeric or sheets) > 1:
        raise DataError(
            f"Several sheets are filled ({listed}). Keep one in the file, or choose one with "
            "symphys.read_table(path, sheet=...)."
        )
    return (numeric or sheets)[0]


def refuse_repeats(names: Sequence[str]) -> None:
    """Raise if two columns have one name."""
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise DataError(f"Two columns are named {name!r}. Rename or remove one.")


def _frame(found: Grid) -> pd.DataFrame:
    refuse_repeats(list(found.names.values()))
    columns = {name: found.column(j) for j, name in found.names.items()}
    used = np.logical_or.reduce([column == column for column in columns.values()])
    if not used.any():
        raise DataError("There are column names but no rows of data. Export the table again.")
    if not used.all():
        columns = {name: column[used] for name, column in columns.items()}
    table = pd.DataFrame(columns)
    units = found.header.units
    table.attrs["any_case"] = True
    table.attrs["units"] = {found.names[j]: units[j] for j in filled(units) if j in found.names}
    table.attrs["remarks"] = list(filter(None, found.header.remarks))
    table.attrs["ranges"] = {
        name: [float(np.nanmin(values)), float(np.nanmax(values))]
        for name, column in columns.items()
        if np.isfinite(values := only_numbers(column)).any()
    }
    # Joined, since pandas copies attrs item by item at every operation.
    table.attrs["written"] = {
        name: [
            "\0".join(str(cell) if cell == cell else "" for cell in written[used]),
            "\0".join(map(str, columns[name].tolist())),
        ]
        for j, name in found.names.items()
        if name in table.attrs["ranges"] and (written := found.written(j)) is not None
    }
    return table
