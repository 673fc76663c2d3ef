"""Takes checked columns, by name, from a DataFrame, a dict or a file."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symphys.data.alignment import aligned_columns
from symphys.data.names import fold, matching
from symphys.errors import DataError, suggestion
from symphys.symbolic.atoms import Array

Label = str | float
Data = Any
"""A pandas or Polars DataFrame, a dict of columns or numbers, or a table's path or open file."""
_FLOATS, _DOUBLE = {float, np.float64}, np.dtype(float)


def is_file(data: Data) -> bool:
    """Tell whether data are a path or an open file."""
    return isinstance(data, str | os.PathLike) or callable(getattr(data, "read", None))


def as_table(data: Data, sheet: str | None = None) -> Any:
    """Return something indexed by column name, reading a file if given one."""
    if isinstance(data, dict):
        return aligned_columns(data)
    if is_file(data):
        from symphys.data.sheets import file_name
        from symphys.data.tables import read_table

        table = read_table(data, sheet)
        table.attrs["file"] = file_name(data)
        return table
    if callable(getattr(data, "get_columns", None)):  # Polars
        return {column.name: column.to_numpy() for column in data.get_columns()}
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if not hasattr(data, "keys"):
        raise DataError(
            "Data is a DataFrame, a dict of columns or the path of a table, "
            f"not {type(data).__name__}. Columns are matched by name."
        )
    return data


def find_column(table: Any, name: str, others: Sequence[str] = ()) -> Any:
    """Return the key of a column, or None. ``others`` are names that own their exact matches.

    In a file, letter case does not matter. In memory it does, since ``T`` may well not be ``t``.
    """
    if name in table:
        return name
    in_file = "any_case" in getattr(table, "attrs", ())
    matches = matching(name, [key for key in list(table.keys()) if key not in others], in_file)
    if len(matches) > 1:
        raise DataError(f"The columns {matches} could each be {name!r}. Rename all but one.")
    rivals = {k for k in others if fold(k, in_file) == fold(name, in_file) and k not in table}
    return matches[0] if matches and len(rivals) < 2 else None


def raw_column(table: Any, name: str, others: Sequence[str] = ()) -> Any:
    """Return a column as it is stored."""
    key = find_column(table, name, others)
    if key is None:
        present = list(map(str, table.keys()))
        listed = ", ".join(present[:30]) + (", ..." if len(present) > 30 else "")
        raise DataError(
            f"The data have no column {name!r}.{suggestion(name, present)} "
            f"The columns are: {listed or 'none'}."
        )
    return table[key]


def row_name(table: Any, position: int) -> str:
    """Name a row as its owner sees it."""
    if not hasattr(table, "columns"):
        return f"row {position}"
    if "file" in table.attrs:
        return f"data row {position + 1} of {os.path.basename(table.attrs['file'])}"
    return f"row {table.index[position]}"


def numbers(table: Any, name: str, others: Sequence[str] = ()) -> Array:
    """Return one column as finite floats; a single number comes back with no axis."""
    return finite(table, name, floats(table, name, others))


def floats(table: Any, name: str, others: Sequence[str] = ()) -> Array:
    """Return one column as floats, which have yet to be found `finite`."""
    column = table[name] if name in table else raw_column(table, name, others)
    try:
        values = column if type(column) is np.ndarray else _as_array(column)
        if values.dtype.kind in "cmM":
            raise DataError(f"Column {name!r} holds {values.dtype} values, not real numbers.")
        values = values.astype(float, copy=False)
    except DataError:
        raise
    except (TypeError, ValueError, OverflowError):
        raise _bad_cell(table, name, column) from None
    if values.ndim > 1:
        raise DataError(
            f"Column {name!r} has shape {values.shape}. It must be one flat column, named once."
        )
    return values


def finite(table: Any, name: str, values: Array) -> Array:
    """Return a column's floats, or say which is not finite."""
    if math.isfinite(values.item()) if values.size == 1 else all_true(np.isfinite(values)):
        return values
    raise _bad_cell(table, name, values)


def all_true(mask: Any) -> bool:
    """Several times quicker than ``mask.all()`` on short arrays, and as quick on long ones."""
    return 0 not in mask.tobytes()


def _as_array(column: Any) -> np.ndarray:
    if hasattr(column, "to_numpy"):
        return column.to_numpy()
    if hasattr(column, "filled"):
        return column.astype(float).filled(np.nan)
    return np.asarray(column)


def _bad_cell(table: Any, name: str, column: Any) -> DataError:
    for position, value in enumerate(np.atleast_1d(np.asarray(column, object))):
        try:
            if math.isfinite(float(value)):
                continue
            found = "is empty or NaN" if math.isnan(float(value)) else "is infinite"
        except (TypeError, ValueError, OverflowError):
            found = f"holds {value!r:.60}, not a number,"
        return DataError(
            f"Column {name!r} {found} at {row_name(table, position)}. "
            "Correct the cell or drop the row."
        )
    return DataError(f"Column {name!r} is not a column of numbers.")


def row_count(found: Mapping[str, Any]) -> int:
    """Return the columns' common length. A single number stands for a column of any length."""
    lengths = {len(values) for values in found.values() if values.ndim}
    if len(lengths) > 1:
        listed = ", ".join(f"{name} has {len(v)}" for name, v in found.items() if v.ndim)
        raise DataError(f"The columns differ in length: {listed}.")
    return lengths.pop() if lengths else 1


def columns(data: Data, names: Sequence[str]) -> dict[str, Array]:
    """Return the named columns as 1-D arrays of finite floats, all of one length."""
    table = as_table(data)
    found = {name: numbers(table, name, names) for name in names}
    rows = row_count(found)
    return {name: v if v.ndim else np.full(rows, v) for name, v in found.items()}


def matrix(data: Data, names: Sequence[str]) -> tuple[Any, Array, bool]:
    """Return the table, a copy of the named columns as rows, and whether any is not one number."""
    if (plain := plain_columns(data, names)) is not None:
        points = np.array(plain)
        if all_true(np.isfinite(points)):
            return (data, points, True) if points.ndim > 1 else (data, points[:, None], False)
    table = as_table(data)
    found = {name: numbers(table, name, names) for name in names}
    points = np.empty((len(found), row_count(found)))
    for row, column in enumerate(found.values()):
        points[row] = column
    return table, points, any(column.ndim for column in found.values())


def plain_columns(data: Data, names: Sequence[str]) -> list[Any] | None:
    """Return columns that need no converting: all floats, or all flat float arrays of one length.

    Their values are not checked.
    """
    if type(data) is not dict or not names:
        return None
    found = [*map(data.get, names)]
    if type(first := found[0]) is not np.ndarray:
        return found if _FLOATS.issuperset(map(type, found)) else None
    shape = first.shape
    for column in found:
        if type(column) is not np.ndarray or column.dtype is not _DOUBLE or column.shape != shape:
            return None
    return found if len(shape) == 1 else None


def as_label(value: Any) -> Label:
    """Return a group's label as text, or as a number if it is one."""
    if isinstance(value, int | float | np.number) and not isinstance(value, bool):
        return int(value) if float(value).is_integer() else float(value)
    return str(value)


def _as_written(table: Any, name: str, column: np.ndarray) -> np.ndarray:
    """Return the file's own text for numbers such as 007, which `read_table` keeps by row."""
    written = getattr(table, "attrs", {}).get("written", {}).get(find_column(table, name))
    if written is None or all(isinstance(cell, str) for cell in column):
        return column
    texts, values = (np.array(part.split("\0"), object) for part in written)
    held, rows = list(map(str, column)), table.index
    if rows.isin(range(len(texts))).all() and held == values[rows].tolist():
        return np.where(texts[rows] == "", np.nan, texts[rows])
    # The rows have been renumbered or changed, so only the values say which text each had.
    spellings: dict[str, set[str]] = {}
    for value, text in zip(values, texts, strict=True):
        spellings.setdefault(value, set()).add(text)
    if not spellings.keys() >= set(held):
        return column
    for merged in (sorted(spellings[v]) for v in held if len(spellings[v]) > 1):
        raise DataError(
            f"The labels {merged} of column {name!r} are one number, and the rows have been "
            "renumbered since they were read. Keep the index, or name the column 'label'."
        )
    return np.array([min(spellings[value]) or np.nan for value in held], object)


def labels(table: Any, name: str) -> tuple[list[Label], np.ndarray]:
    """Return a column's distinct labels, in order of appearance, and each row's place in them."""
    import pandas as pd

    column = np.asarray(raw_column(table, name), object)
    if column.ndim > 1:
        raise DataError(f"Column {name!r} must be one flat column of labels, named once.")
    codes, distinct = pd.factorize(_as_written(table, name, column).reshape(-1))
    if (codes < 0).any():
        raise DataError(f"Column {name!r} is empty at {row_name(table, int(codes.argmin()))}.")
    return list(map(as_label, distinct)), codes.reshape(column.shape)
