"""Pairs the rows of pandas Series by their index, never by their position."""

import sys
from typing import Any

import numpy as np

from symphys.errors import DataError


def _series(table: Any) -> dict[Any, Any]:
    # Nothing is a Series before pandas is imported, and importing it is slow.
    kind = getattr(sys.modules.get("pandas"), "Series", ())
    return {name: column for name, column in table.items() if isinstance(column, kind)}


def aligned_columns(table: dict[Any, Any]) -> dict[Any, Any]:
    """Return a dict of columns whose Series of equal length are in the order of the first."""
    first: dict[int, Any] = {}
    moved = {}
    for name, column in _series(table).items():
        index = first.setdefault(len(column), column.index)
        if not column.index.equals(index):
            plain = (v for v in table.values() if not hasattr(v, "iloc"))
            if any(np.shape(v) == column.shape for v in plain):
                raise _unpaired(name)
            moved[name] = _reindexed(column, index, name)
    return table | moved if moved else table


def aligned(column: Any, table: Any, name: str) -> Any:
    """Return a column that is given beside a table, such as weights, in the table's row order."""
    if not _series({name: column}):
        return column
    owners = [table] if hasattr(table, "iloc") else list(_series(table).values())
    return _reindexed(column, owners[0].index, name) if owners else column


def _reindexed(column: Any, index: Any, name: str) -> Any:
    if column.index.equals(index):
        return column
    if not (column.index.is_unique and index.isin(column.index).all()):
        raise _unpaired(name)
    return column.reindex(index)


def _unpaired(name: str) -> DataError:
    return DataError(
        f"The index of {name!r} differs from that of the other columns, so their rows cannot be "
        "paired. Give them one index, or pass .to_numpy() of each to pair them by position."
    )
