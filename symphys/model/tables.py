"""The one reader of tables, however they were saved."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import chain, zip_longest
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symphys.errors import DataError, suggestion
from symphys.model.cells import Row, decimal_mark, filled, is_number, parse_column
from symphys.model.headers import Header, find_header
from symphys.model.sheets import find_separator, load, naming, split
from symphys.model.table_limits import check_extent
from symphys.model.workbooks import Sheet

_BULK_CHARACTERS = 20_000
_BULK_HEAD = 60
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
            return _frame(text_grid(content, find_separator(content)))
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
    header = header or find_header(rows)
    body = rows[header.body : stop]
    check_extent(len(body), max(len(header.names), max(map(len, body), default=0)))
    _refuse_summary(body[-3:])
    cells: list[Any] = list(zip_longest(*body, fillvalue=""))
    return Grid(header, cells + [("",) * len(body)] * (len(header.names) - len(cells)))


def text_grid(text: str, separator: str) -> Grid:
    """Return the table that a text holds."""
    if len(text) > _BULK_CHARACTERS and (found := _in_bulk(text, separator)):
        return found
    rows = split(text, separator)
    header = _text_header(rows, separator)
    if separator == " ":
        _refuse_ragged(rows, header)
    return grid(rows, header)


def _text_header(rows: list[Row], separator: str) -> Header:
    header = find_header(rows)
    first, *others = header.names
    # NumPy writes its header as a comment.
    if separator == " " and first == "#" and len(filled(others)) == len(filled(rows[header.body])):
        return header._replace(names=others, units=header.units[1:])
    return header._replace(names=[re.sub(r"^# (?!of )", "", first), *others])


def _in_bulk(text: str, separator: str) -> Grid | None:
    """Convert a long and regular table with pandas. Any other is left to the careful way."""
    *lines, _ = text.split("\n", _BULK_HEAD)
    try:
        head = split("\n".join(lines), separator)
        header = _text_header(head, separator)
        body = head[header.body :]
        mark = decimal_mark(chain.from_iterable(body))
        width = max([len(header.names), *map(len, body)])
        height = text.count("\n") + (not text.endswith("\n")) - header.body
        check_extent(height, width)
        # With no mark yet seen, a comma further down may show that 1.234 was a thousand.
        undecided = not mark and separator != "," and text.find(",", sum(map(len, lines))) >= 0
        if len(head) != len(lines) or len(body) < 10 or undecided or mark == separator:
            return None
        table = pd.read_csv(
            BytesIO(text[sum(len(line) + 1 for line in lines[: header.body]) :].encode()),
            sep=separator,
            decimal=mark or ".",
            names=range(width),
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except (DataError, pd.errors.ParserError, OverflowError):
        return None
    if len(table) != height:
        return None
    columns = [_cells(table[j]) for j in table]
    if separator == " " and any(map(_has_gap, columns[: len(filled(header.names))])):
        return None
    _refuse_summary(split("\n".join(text[-4000:].rstrip().split("\n")[1:][-3:]), separator))
    return Grid(header, columns, mark)


def _cells(column: pd.Series) -> Any:
    if column.dtype.kind in "fiub":
        return column.to_numpy(float)
    return list(map(str.strip, map(str, column.fillna("").tolist())))


def _has_gap(cells: Any) -> bool:
    return bool(np.isnan(cells).any()) if isinstance(cells, np.ndarray) else "" in cells


def _refuse_ragged(rows: Sequence[Row], header: Header) -> None:
    """Where spaces separate, a gap or a name of two words would shift the columns."""
    width = len(filled(header.names))
    for index, row in enumerate(rows[header.body :], header.body + 1):
        if len(filled(row)) not in (0, width):
            raise DataError(
                f"Row {index} has {len(filled(row))} cells between spaces, and the header has "
                f"{width}. Separate the columns with commas, semicolons or tabs."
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
    table.attrs["units"] = {found.names[j]: units[j] for j in filled(units) if j in found.names}
    return table
