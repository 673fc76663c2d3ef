"""The one reader of tables, however they were saved."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from os import PathLike
from typing import Any

import pandas as pd

from symphys.errors import DataError, suggestion
from symphys.model.cells import Row, decimal_mark, parse_columns
from symphys.model.sheets import (
    HEAD_ROWS,
    Header,
    Sheet,
    filled,
    find_header,
    find_separator,
    load,
    split,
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
        The sheet to read, when a workbook has several that are filled.

    Returns
    -------
    pandas.DataFrame
        Numeric columns hold floats, with NaN for empty cells. A cell that is not a number stays
        text.

    Raises
    ------
    DataError
        If the file cannot be read, or can be read in more than one way.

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
    content = load(path)
    with naming(path):
        if isinstance(content, str):
            return _from_text(content)
        return from_rows(_choose(content, sheet).rows)


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name in front of any error about its contents."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{source}: {error}") from None


def from_rows(rows: Sequence[Row]) -> pd.DataFrame:
    """Return the table that rows of cells hold."""
    header = find_header(rows)
    body = pd.DataFrame(list(rows[header.body :]), dtype=object)
    return _assemble(header, body.where(body.notna(), ""), "")


def _choose(sheets: Sequence[Sheet], name: str | None) -> Sheet:
    by_name = {sheet.name: sheet for sheet in sheets}
    listed = ", ".join(map(repr, by_name))
    if name is None and len(sheets) > 1:
        raise DataError(
            f"Several sheets are filled ({listed}). Keep one in the file, or choose one with "
            "symphys.read_table(path, sheet=...)."
        )
    if name is not None and name not in by_name:
        raise DataError(f"No filled sheet is named {name!r}: {listed}.{suggestion(name, by_name)}")
    return sheets[0] if name is None else by_name[name]


def _from_text(text: str) -> pd.DataFrame:
    separator = find_separator(text)
    head, ends = split(text, separator, HEAD_ROWS)
    header = find_header(head)
    skipped = ends[header.body - 1]
    body = "".join(text.split("\n", skipped)[skipped:])
    # Where commas may be decimal marks, 1.234 may be a thousand: pandas must not decide that.
    undecided = separator != "," and "," in body
    mark = decimal_mark([cell for row in head[header.body :] for cell in row])
    try:
        cells = pd.read_csv(
            BytesIO(b"\n" * skipped + body.encode()),  # so that errors give the file's line
            sep=separator,
            names=range(max(map(len, head[header.body - 1 :] + [list(header.names)]))),
            dtype=object if undecided or mark == "," else None,
            keep_default_na=False,
            skipinitialspace=True,
            float_precision="round_trip",
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise DataError(f"{cause}. Look there for a stray separator or quote.") from None
    return _assemble(header, cells, mark)


def _assemble(header: Header, cells: pd.DataFrame, mark: str) -> pd.DataFrame:
    names = _column_names(header, cells)
    cells = cells.reindex(columns=list(names), fill_value="")
    textual = [j for j in names if not pd.api.types.is_numeric_dtype(cells[j])]
    parsed = parse_columns({names[j]: cells[j].tolist() for j in textual}, mark)
    columns: dict[str, Any] = {
        name: parsed[name] if name in parsed else cells[j].to_numpy(float)
        for j, name in names.items()
    }
    table = pd.DataFrame(columns).dropna(how="all").reset_index(drop=True)
    if table.empty:
        raise DataError("There are column names but no rows of data. Export the table again.")
    table.attrs["units"] = {
        names[j]: header.units[j] for j in filled([*header.units]) if j in names
    }
    return table


def _column_names(header: Header, cells: pd.DataFrame) -> dict[int, str]:
    """Name the columns by position, leaving out those with neither a name nor a value."""
    names = {j: header.names[j].replace("\n", " ") for j in filled([*header.names])}
    last = max(names)
    for j in sorted(set(range(cells.shape[1])) - set(names)):
        values = cells[j][cells[j].astype(str).str.strip() != ""]
        if len(values) and j > last:
            raise DataError(
                f"Column {j + 1} has no name but holds {str(values.iloc[0])!r}. Name it; or, if "
                "commas are both separator and decimal mark, save the table with semicolons."
            )
        if len(values):
            names[j] = f"column {j + 1}"
    listed = list(names.values())
    if len(set(listed)) < len(listed):
        twice = next(name for name in listed if listed.count(name) > 1)
        raise DataError(f"Two columns are named {twice!r}. Rename or remove one.")
    return dict(sorted(names.items()))
