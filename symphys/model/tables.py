"""The one reader of tables, however they were saved."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symphys.errors import DataError, suggestion
from symphys.model.cells import Row, decimal_mark, filled, is_number, parse_column
from symphys.model.headers import Header, find_header
from symphys.model.lines import Lines, columns_of, find_separator, rows_of
from symphys.model.sheets import load, naming
from symphys.model.workbooks import Sheet

_SUMMARY = re.compile(
    r"(grand |sub-?)?totals?:?|(sum|summe|gesamt|somme|mean|average|mittelwert|moyenne):?", re.I
)


def read_table(path: str | PathLike[str], sheet: str | None = None) -> pd.DataFrame:
    """Read a table from a text file or a workbook.

    The encoding, the separator, the decimal mark and the row of names are found from the file.
    Titles, empty rows and a row of units are passed over; the units are kept in
    ``attrs["units"]``.

    Parameters
    ----------
    path : str or path
        A text file with commas, semicolons, tabs or spaces, or an .xlsx, .xls, .xlsb or .ods file.
    sheet : str, optional
        The sheet to read, when a workbook has several that hold numbers.

    Returns
    -------
    pandas.DataFrame
        Numeric columns hold floats, with NaN for empty cells. A cell that is not a number stays
        text.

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
    with naming(path):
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
    def _mark(self) -> str:
        texts = (cells for cells in self.cells if not isinstance(cells, np.ndarray))
        return self.known_mark or decimal_mark(chain.from_iterable(zip(*texts, strict=True)))

    def column(self, position: int) -> NDArray[Any]:
        """Return a column as floats, or as objects if it holds text."""
        cells = self.cells[position]
        if isinstance(cells, np.ndarray):
            return cells
        return parse_column(self.names[position], cells, self._mark)


def grid(rows: Sequence[Row], header: Header | None = None, stop: int | None = None) -> Grid:
    """Return the table that rows of cells hold, down to row ``stop``."""
    header, stop = header or find_header(rows), len(rows) if stop is None else stop
    while stop > header.body and not filled(rows[stop - 1]):
        stop -= 1
    body = rows[header.body : stop]
    _refuse_summary(body[-3:])
    spaced = isinstance(rows, Lines) and rows.separator == " "
    first, *others = header.names or [""]
    # NumPy writes its header as a comment.
    if spaced and first == "#" and body and len(filled(others)) == len(filled(body[0])):
        header = header._replace(names=others, units=header.units[1:])
    elif first.startswith("# ") and not first.startswith("# of "):
        header = header._replace(names=[first[2:], *others])
    found = Grid(header, *columns_of(body, len(header.names)))
    if spaced:
        _refuse_gaps(found)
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


def _refuse_summary(last_rows: Sequence[Row]) -> None:
    for row in last_rows:
        label = next((cell for cell in row if cell != ""), "")
        if isinstance(label, str) and _SUMMARY.fullmatch(label) and any(map(is_number, row)):
            raise DataError(
                f"The table ends with a row labelled {label!r}, which would count as a "
                "measurement. Remove that row, or rename it if it is one."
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
    return table
